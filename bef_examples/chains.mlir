// A kernel runs as soon as its operands are ready, not in the order in which it is written.
// A chain is a value with no content. Passing one along is the only way to order two effects.
//
//   asyncrt run bef_examples/chains.mlir

// The 1 comes from a task, so it is late. The 2 is ready at once, but its print waits for the chain.
func.func @chained() -> !tfrt.chain {
  %one = "tfrt_test.async_constant.i32"() {value = 1 : i32} : () -> i32
  %two = tfrt.constant.i32 2

  %start = tfrt.new.chain
  %first = tfrt.print.i32 %one, %start
  %second = tfrt.print.i32 %two, %first
  tfrt.return %second : !tfrt.chain
}
// CHECK-LABEL: --- Running 'chained':
// CHECK-NEXT: int32 = 1
// CHECK-NEXT: int32 = 2

// Here both prints hang on the first chain, so the 2 does not wait. Merging waits for both.
func.func @unchained() -> !tfrt.chain {
  %one = "tfrt_test.async_constant.i32"() {value = 1 : i32} : () -> i32
  %two = tfrt.constant.i32 2

  %start = tfrt.new.chain
  %first = tfrt.print.i32 %one, %start
  %second = tfrt.print.i32 %two, %start
  %both = tfrt.merge.chains %first, %second : !tfrt.chain, !tfrt.chain
  tfrt.return %both : !tfrt.chain
}
// CHECK-LABEL: --- Running 'unchained':
// CHECK-NEXT: int32 = 2
// CHECK-NEXT: int32 = 1
