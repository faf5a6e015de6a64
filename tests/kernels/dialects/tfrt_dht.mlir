// Dense host tensors, their buffers, and the tfrt_test kernels on them.

// CHECK-LABEL: --- Running 'each_dtype_prints_in_its_own_way'
func.func @each_dtype_prints_in_its_own_way() {
  %ch0 = tfrt.new.chain
  %a = tfrt_dht.create_uninitialized_tensor.f32.2 [2, 2]
  %ch1 = tfrt_dht.set_tensor_with_constant_values.f32 %a, %ch0
      [0.1 : f32, -2.5e20 : f32, 0xFF800000 : f32, 0x7FC00000 : f32]
  // CHECK-NEXT: DenseHostTensor dtype = f32, shape = [2, 2], values = [1.000000e-01, -2.500000e+20, -INF, nan]
  %ch2 = tfrt_dht.print_tensor %a, %ch1
  %b = tfrt_dht.create_uninitialized_tensor.ui8.0 []
  %ch3 = tfrt_dht.fill_tensor_with_constant.ui8 %b, %ch2 200 : ui8
  // CHECK-NEXT: DenseHostTensor dtype = u8, shape = [], values = [200]
  %ch4 = tfrt_dht.print_tensor %b, %ch3
  %c = tfrt_dht.create_uninitialized_tensor.bool.1 [2]
  %ch5 = tfrt_dht.set_tensor_with_constant_values.bool %c, %ch4 [true, false]
  // CHECK-NEXT: DenseHostTensor dtype = i1, shape = [2], values = [1, 0]
  %ch6 = tfrt_dht.print_tensor %c, %ch5
  %d = tfrt_dht.create_uninitialized_tensor.complex64.1 [1]
  %ch7 = tfrt_dht.set_tensor_with_constant_values.complex64 %d, %ch6 [1.0 : f32, -2.0 : f32]
  // CHECK-NEXT: DenseHostTensor dtype = complex64, shape = [1], values = [(1.000000e+00,-2.000000e+00)]
  %ch8 = tfrt_dht.print_tensor %d, %ch7
  %e = tfrt_dht.create_uninitialized_tensor.f16.1 [1]
  %ch9 = tfrt_dht.fill_tensor_with_constant.f16 %e, %ch8 1.0 : f16
  // CHECK-NEXT: DenseHostTensor dtype = f16, shape = [1], values = [fp16(15360)]
  %ch10 = tfrt_dht.print_tensor %e, %ch9
  %f = tfrt_dht.create_uninitialized_tensor.i64.2 [3, 0]
  // CHECK-NEXT: DenseHostTensor dtype = i64, shape = [3, 0], values = []
  %ch11 = tfrt_dht.print_tensor %f, %ch10
  tfrt.return
}

// CHECK-LABEL: --- Running 'sixteen_elements_are_shown'
func.func @sixteen_elements_are_shown() -> i64 {
  %ch0 = tfrt.new.chain
  %a = tfrt_dht.create_uninitialized_tensor.i8.2 [4, 4]
  // CHECK-NEXT: values = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]
  %ch1 = tfrt_dht.print_tensor %a, %ch0
  %b = tfrt_dht.create_uninitialized_tensor.i8.1 [17]
  // CHECK-NEXT: values = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, ... ]
  %ch2 = tfrt_dht.print_tensor %b, %ch1
  // CHECK-NEXT: {{^}}[4, 4]
  %ch3 = "tfrt_dht.print_tensor_shape"(%a, %ch2) : (!tfrt_tensor.tensor, !tfrt.chain) -> !tfrt.chain
  %ch4 = "tfrt_dht.no_op_ht"(%a) : (!tfrt_tensor.tensor) -> !tfrt.chain
  %shape = tfrt_dht.get_tensor_shape %b
  %count = ts.get_num_elements %shape
  // CHECK-NEXT: returned 17
  tfrt.return %count : i64
}

// CHECK-LABEL: --- Running 'comparisons'
func.func @comparisons() -> (i1, i1, i1, i1, i1) {
  %ch0 = tfrt.new.chain
  %one = tfrt_dht.create_uninitialized_tensor.f32.1 [2]
  %near = tfrt_dht.create_uninitialized_tensor.f32.1 [2]
  %far = tfrt_dht.create_uninitialized_tensor.f32.1 [2]
  %longer = tfrt_dht.create_uninitialized_tensor.f32.2 [1, 2]
  %ch1 = tfrt_dht.fill_tensor_with_constant.f32 %one, %ch0 1.0 : f32
  %ch2 = tfrt_dht.fill_tensor_with_constant.f32 %near, %ch1 0x3F800004 : f32
  %ch3 = tfrt_dht.fill_tensor_with_constant.f32 %far, %ch2 0x3F800005 : f32
  %ch4 = tfrt_dht.fill_tensor_with_constant.f32 %longer, %ch3 1.0 : f32
  %a:2 = tfrt_dht.tensor_equal.f32 %one, %near, %ch4
  %b:2 = tfrt_dht.tensor_allclose.f32 %one, %near, %ch4
  %c:2 = tfrt_dht.tensor_allclose.f32 %one, %far, %ch4
  %d:2 = tfrt_dht.tensor_allclose.3ulp.f32 %one, %far, %ch4
  %e:2 = tfrt_dht.tensor_allclose.f32 %one, %longer, %ch4
  // CHECK-NEXT: returned 0,1,0,1,0
  tfrt.return %a#0, %b#0, %c#0, %d#0, %e#0 : i1, i1, i1, i1, i1
}

// CHECK-LABEL: --- Running 'wrong_contents'
func.func @wrong_contents() -> (!tfrt.chain, !tfrt.chain, !tfrt.chain) {
  %ch0 = tfrt.new.chain
  %a = tfrt_dht.create_uninitialized_tensor.i32.1 [3]
  %z = tfrt_dht.create_uninitialized_tensor.complex128.1 [1]
  %ch1 = tfrt_dht.set_tensor_with_constant_values.i32 %a, %ch0 [1 : i32]
  %ch2 = tfrt_dht.fill_tensor_with_constant.f32 %a, %ch0 1.0 : f32
  %ch3 = tfrt_dht.set_tensor_with_constant_values.complex128 %z, %ch0 [1.0]
  // CHECK-NEXT: returned <<error: Incorrect number of values for the tensor: 1, but expected 3>>,
  // CHECK-SAME: <<error: expected a tensor of float32, not of int32>>,
  // CHECK-SAME: <<error: Incorrect number of real and imaginary values for the complex tensor: 1, but expected 2>>
  tfrt.return %ch1, %ch2, %ch3 : !tfrt.chain, !tfrt.chain, !tfrt.chain
}

// CHECK-LABEL: --- Running 'buffers_share_memory'
func.func @buffers_share_memory() -> (!tfrt_tensor.tensor, !ht.host_buffer) {
  %ch0 = tfrt.new.chain
  %size = tfrt.constant.i64 12
  %alignment = tfrt.constant.i64 256
  %four = tfrt.constant.i64 4
  %eight = tfrt.constant.i64 8
  %buffer = tfrt_dht.allocate_buffer %size, %alignment
  // CHECK-NEXT: HostBuffer<pointer=0x{{[0-9a-f]+}}00, size=12>
  %ch1 = tfrt_dht.print_buffer %buffer, %ch0
  %three = ts.build_shape [3]
  %two = ts.build_shape [2]
  %whole, %ch2 = tfrt_dht.make_tensor.i32 %buffer, %three, %ch1
  %again, %ch3 = tfrt_dht.get_buffer %whole, %ch2
  %tail = tfrt_dht.get_buffer_slice %again, %four, %eight
  %part, %ch4 = tfrt_dht.make_tensor.i32 %tail, %two, %ch3
  %x = tfrt.constant.i32 7
  %y = tfrt.constant.i32 -8
  %ch5 = "tfrt_dht.set_tensor_with_values.i32"(%part, %ch4, %x, %y)
      : (!tfrt_tensor.tensor, !tfrt.chain, i32, i32) -> !tfrt.chain
  // CHECK-NEXT: DenseHostTensor dtype = i32, shape = [3], values = [0, 7, -8]
  %ch6 = tfrt_dht.print_tensor %whole, %ch5
  %misfit, %ch7 = tfrt_dht.make_tensor.i32 %buffer, %two, %ch6
  %beyond = tfrt_dht.get_buffer_slice %buffer, %eight, %eight
  // CHECK-NEXT: returned <<error: dht.make_tensor failed: buffer_size (12) is not equal to the number of elements in shape ([2]) times element size (4)>>,
  // CHECK-SAME: <<error: a buffer of 12 bytes has no 8 bytes at offset 8>>
  tfrt.return %misfit, %beyond : !tfrt_tensor.tensor, !ht.host_buffer
}

// CHECK-LABEL: --- Running 'pooling_and_flattening'
func.func @pooling_and_flattening() -> (!tfrt.chain, !tfrt.chain, !tfrt.chain) {
  %ch0 = tfrt.new.chain
  %image = tfrt_dht.create_uninitialized_tensor.f32.4 [1, 2, 3, 1]
  %ch1 = tfrt_dht.set_tensor_with_constant_values.f32 %image, %ch0
      [1.0 : f32, 4.0 : f32, -3.0 : f32, 2.0 : f32, 0.0 : f32, -5.0 : f32]
  %pooled = tfrt_dht.create_uninitialized_tensor.f32.4 [1, 1, 2, 1]
  %ch2 = "tfrt_test.max_pooling_2d.f32"(%image, %pooled, %ch1)
      {padding = "same", pool_size = [2 : i32, 2 : i32], strides = [2 : i32, 2 : i32]}
      : (!tfrt_tensor.tensor, !tfrt_tensor.tensor, !tfrt.chain) -> !tfrt.chain
  %flat = tfrt_dht.create_uninitialized_tensor.f32.2 [1, 2]
  %ch3 = tfrt_test.flatten.f32 %pooled, %flat, %ch2
  // CHECK-NEXT: shape = [1, 2], values = [4.000000e+00, -3.000000e+00]
  %ch4 = tfrt_dht.print_tensor %flat, %ch3
  %small = "tfrt_test.max_pooling_2d.f32"(%image, %pooled, %ch4)
      {padding = "valid", pool_size = [2 : i32, 2 : i32], strides = [2 : i32, 2 : i32]}
      : (!tfrt_tensor.tensor, !tfrt_tensor.tensor, !tfrt.chain) -> !tfrt.chain
  %still = "tfrt_test.max_pooling_2d.f32"(%image, %pooled, %ch4)
      {padding = "valid", pool_size = [2 : i32, 2 : i32], strides = [0 : i32, 2 : i32]}
      : (!tfrt_tensor.tensor, !tfrt_tensor.tensor, !tfrt.chain) -> !tfrt.chain
  %misfit = tfrt_test.flatten.f32 %image, %flat, %ch4
  // CHECK-NEXT: returned <<error: MaxPool2D output shape [1, 1, 2, 1] does not match the expected output shape [1, 1, 1, 1]>>,
  // CHECK-SAME: <<error: MaxPool2D expects strides to be positive>>,
  // CHECK-SAME: <<error: Flatten output shape [1, 2] does not match the input shape [1, 2, 3, 1]>>
  tfrt.return %small, %still, %misfit : !tfrt.chain, !tfrt.chain, !tfrt.chain
}
