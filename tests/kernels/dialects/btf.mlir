// Reads sample.btf, which the test writes into the working folder from btf_files.SAMPLE.

// CHECK-LABEL: --- Running 'reading'
func.func @reading() {
  %ch0 = tfrt.new.chain
  %path = tfrt_test.get_string {value = "sample.btf"}
  %0 = tfrt.constant.i32 0
  %1 = tfrt.constant.i32 1
  %2 = tfrt.constant.i32 2
  %bytes = btf.read_dense_tensor.i8.1 %path, %0
  // CHECK-NEXT: DenseHostTensor dtype = i8, shape = [3], values = [-1, 0, 1]
  %ch1 = tfrt_dht.print_tensor %bytes, %ch0
  %matrix = btf.read_dense_tensor.f32.2 %path, %1
  // CHECK-NEXT: DenseHostTensor dtype = f32, shape = [1, 2], values = [5.000000e-01, 2.000000e+00]
  %ch2 = tfrt_dht.print_tensor %matrix, %ch1
  %ch3 = tfrt_dht.fill_tensor_with_constant.f32 %matrix, %ch2 3.0 : f32
  // CHECK-NEXT: values = [3.000000e+00, 3.000000e+00]
  %ch4 = tfrt_dht.print_tensor %matrix, %ch3
  %sparse = btf.read_coo_tensor.i32.2 %path, %2
  %dense, %ch5 = coo.convert_coo_to_dht.i32.2 %sparse, %ch4
  // CHECK-NEXT: DenseHostTensor dtype = i32, shape = [2, 3], values = [0, 0, 4, 6, 0, 0]
  %ch6 = tfrt_dht.print_tensor %dense, %ch5
  tfrt.return
}

// CHECK-LABEL: --- Running 'failures'
func.func @failures() -> (!tfrt_tensor.tensor, !tfrt_tensor.tensor, !tfrt_tensor.tensor) {
  %path = tfrt_test.get_string {value = "sample.btf"}
  %absent = tfrt_test.get_string {value = "absent.btf"}
  %folder = tfrt_test.get_string {value = "."}
  %0 = tfrt.constant.i32 0
  %a = btf.read_dense_tensor.i8.1 %absent, %0
  %b = btf.read_dense_tensor.i8.1 %folder, %0
  %c = btf.read_dense_tensor.f64.1 %path, %0
  // CHECK-NEXT: returned <<error: failed to open file absent.btf for reading>>,
  // CHECK-SAME: <<error: failed to open file . for reading>>,
  // CHECK-SAME: <<error: sample.btf: unexpected tensor dtype i8. Expected dtype is f64>>
  tfrt.return %a, %b, %c : !tfrt_tensor.tensor, !tfrt_tensor.tensor, !tfrt_tensor.tensor
}
