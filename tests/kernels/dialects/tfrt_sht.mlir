// Host tensors of strings.

// CHECK-LABEL: --- Running 'strings'
func.func @strings() -> !tfrt.chain {
  %ch0 = tfrt.new.chain
  %words = "tfrt_sht.create_tensor"() {shape = [3, 1], values = ["fj\C3\B6rd", "", "a, b"]}
      : () -> !tfrt_tensor.tensor
  // CHECK-NEXT: StringHostTensor shape = [3, 1], values = ["fjörd", "", "a, b"]
  %ch1 = tfrt_dht.print_tensor %words, %ch0
  %none = "tfrt_sht.create_tensor"() {shape = [0], values = []} : () -> !tfrt_tensor.tensor
  // CHECK-NEXT: StringHostTensor shape = [0], values = []
  %ch2 = tfrt_dht.print_tensor %none, %ch1
  %ch3 = tfrt_dht.fill_tensor_with_constant.i32 %words, %ch2 0 : i32
  // CHECK-NEXT: returned <<error: expected a tensor of int32, not of string>>
  tfrt.return %ch3 : !tfrt.chain
}
