// Sparse host tensors.

// CHECK-LABEL: --- Running 'square'
func.func @square() {
  %ch0 = tfrt.new.chain
  %dense = tfrt_dht.create_uninitialized_tensor.f32.2 [2, 2]
  %ch1 = tfrt_dht.set_tensor_with_constant_values.f32 %dense, %ch0
      [0.0 : f32, 1.5 : f32, -2.0 : f32, 0.0 : f32]
  %sparse, %ch2 = coo.convert_dht_to_coo.f32.2 %dense, %ch1
  // CHECK-NEXT: CooHostTensor dtype = f32, shape = [2, 2], indices = [0, 1, 1, 0], values = [1.500000e+00, -2.000000e+00]
  %ch3 = tfrt_dht.print_tensor %sparse, %ch2
  tfrt.return
}

// TFRT counts the indices through the reversed shape. The way back must undo that.
// CHECK-LABEL: --- Running 'oblong_round_trip'
func.func @oblong_round_trip() -> (i1, i1) {
  %ch0 = tfrt.new.chain
  %dense = tfrt_dht.create_uninitialized_tensor.i32.2 [2, 3]
  %ch1 = tfrt_dht.set_tensor_with_constant_values.i32 %dense, %ch0
      [0 : i32, 0 : i32, 7 : i32, 0 : i32, 0 : i32, 9 : i32]
  %sparse, %ch2 = coo.convert_dht_to_coo.i32.2 %dense, %ch1
  // CHECK-NEXT: CooHostTensor dtype = i32, shape = [2, 3], indices = [1, 0, 2, 1], values = [7, 9]
  %ch3 = tfrt_dht.print_tensor %sparse, %ch2
  %back, %ch4 = coo.convert_coo_to_dht.i32.2 %sparse, %ch3
  // CHECK: DenseHostTensor dtype = i32, shape = [2, 3], values = [0, 0, 7, 0, 0, 9]
  %ch5 = tfrt_dht.print_tensor %back, %ch4
  %same:2 = coo.convert_dht_to_coo.i32.2 %back, %ch5
  %ch6 = tfrt_dht.fill_tensor_with_constant.i32 %back, %same#1 0 : i32
  %empty:2 = coo.convert_dht_to_coo.i32.2 %back, %ch6
  %yes:2 = coo.tensor_equal.i32.2 %sparse, %same#0, %ch6
  %no:2 = coo.tensor_equal.i32.2 %sparse, %empty#0, %ch6
  // CHECK-NEXT: returned 1,0
  tfrt.return %yes#0, %no#0 : i1, i1
}

// CHECK-LABEL: --- Running 'rank_zero'
func.func @rank_zero() -> (!tfrt.chain, !tfrt.chain) {
  %ch0 = tfrt.new.chain
  %dense = tfrt_dht.create_uninitialized_tensor.i32.0 []
  %zero, %ch1 = coo.convert_dht_to_coo.i32.0 %dense, %ch0
  %ch2 = tfrt_dht.fill_tensor_with_constant.i32 %dense, %ch1 5 : i32
  %five, %ch3 = coo.convert_dht_to_coo.i32.0 %dense, %ch2
  %a, %ch4 = coo.convert_coo_to_dht.i32.0 %zero, %ch3
  %b, %ch5 = coo.convert_coo_to_dht.i32.0 %five, %ch4
  // CHECK-NEXT: shape = [], values = [0]
  %ch6 = tfrt_dht.print_tensor %a, %ch5
  // CHECK-NEXT: shape = [], values = [5]
  %ch7 = tfrt_dht.print_tensor %b, %ch6
  %c:2 = coo.convert_coo_to_dht.i32.0 %dense, %ch7
  %d:2 = coo.convert_dht_to_coo.i32.1 %dense, %ch7
  // CHECK-NEXT: returned <<error: expected a sparse tensor>>,<<error: expected a tensor of rank 1, not []>>
  tfrt.return %c#1, %d#1 : !tfrt.chain, !tfrt.chain
}
