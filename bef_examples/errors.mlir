// An error is a value. The kernels that depend on it are skipped, and all the others go on.
// The failure is reported on stderr with its line, and the exit status is 1.
//
//   asyncrt run bef_examples/errors.mlir

func.func @two_branches() -> (i32, i32) {
  %zero = tfrt.constant.i32 0
  %six = tfrt.constant.i32 6
  %seven = tfrt.constant.i32 7

  // This branch fails, so its addition never runs.
  %quotient, %remainder = tfrt.div.i32 %seven, %zero
  %lost = tfrt.add.i32 %quotient, %six

  // This one shares its operands with the other, but not its fate.
  %product = tfrt.mul.i32 %six, %seven

  tfrt.return %lost, %product : i32, i32
}
// CHECK: 'two_branches' returned <<error: Divide by zero>>,42
