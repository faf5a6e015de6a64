// A loop with a branch inside: the number of Collatz steps that take n down to 1.
//
//   asyncrt run bef_examples/loop.mlir
//   asyncrt run bef_examples/loop.mlir --function collatz --input n=97

// The body of a tfrt.while returns its next arguments, and then whether to go round again.
func.func @step(%n: i32, %count: i32) -> (i32, i32, i1) {
  %one = tfrt.constant.i32 1
  %two = tfrt.constant.i32 2
  %half, %rest = tfrt.div.i32 %n, %two
  %is_odd = tfrt.equal.i32 %rest, %one

  // A region sees only the values that are passed to it, and only the chosen one runs.
  %next = tfrt.if %is_odd, %n, %half, %one : (i32, i32, i32) -> (i32) {
    %three = tfrt.constant.i32 3
    %tripled = tfrt.mul.i32 %n, %three
    %grown = tfrt.add.i32 %tripled, %one
    tfrt.return %grown : i32
  } else {
    tfrt.return %half : i32
  }

  %counted = tfrt.add.i32 %count, %one
  %again = tfrt.lessequal.i32 %two, %next
  tfrt.return %next, %counted, %again : i32, i32, i1
}

func.func @collatz(%n: i32) -> i32 {
  %zero = tfrt.constant.i32 0
  %two = tfrt.constant.i32 2
  %begin = tfrt.lessequal.i32 %two, %n
  %last, %count = tfrt.while %begin @step(%n, %zero) parallel_iterations(1)
    : (i32, i32) -> (i32, i32)
  tfrt.return %count : i32
}

func.func @steps_from_27() -> i32 {
  %n = tfrt.constant.i32 27
  %count = tfrt.call @collatz(%n) : (i32) -> i32
  tfrt.return %count : i32
}
// CHECK: 'steps_from_27' returned 111
