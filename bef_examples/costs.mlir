// Cost decides where a kernel runs: inline on the event loop up to the threshold, and on a worker
// thread above it. Here the two branches go to threads and overlap, and their join stays inline.
//
//   asyncrt run bef_examples/costs.mlir --trace trace.json
//   asyncrt show bef_examples/costs.mlir

module attributes {tfrt.cost_threshold = 100 : i64} {
  // The total cost counts both branches, and the critical path only the costlier one.
  func.func @sum_of_squares(%a: i32, %b: i32) -> i32 {
    // _tfrt_cost overrides the cost that a kernel declares, which for a product is 1.
    %left = "tfrt.mul.i32"(%a, %a) {_tfrt_cost = 5000 : i64} : (i32, i32) -> i32
    %right = "tfrt.mul.i32"(%b, %b) {_tfrt_cost = 3000 : i64} : (i32, i32) -> i32
    %sum = tfrt.add.i32 %left, %right
    tfrt.return %sum : i32
  }

  func.func @main() -> i32 {
    %three = tfrt.constant.i32 3
    %four = tfrt.constant.i32 4
    %sum = tfrt.call @sum_of_squares(%three, %four) : (i32, i32) -> i32
    tfrt.return %sum : i32
  }
}
// CHECK: 'main' returned 25
