// Op handlers, ops on tensor handles, control flow, and conversions.
// FLAGS: --test_init_function=set_up

// CHECK-LABEL: --- Running 'set_up'
func.func @set_up() -> !tfrt.chain {
  %null = "corert.create_null_op_handler"() : () -> !corert.ophandler
  %cpu = "corert.create_cpu_op_handler"(%null) : (!corert.ophandler) -> !corert.ophandler
  %ch0 = corert.register_op_handler %null "nothing"
  %ch1 = corert.register_op_handler %cpu "host"
  tfrt.return %ch1 : !tfrt.chain
}

// CHECK-LABEL: --- Running 'constants'
func.func @constants() {
  %ch0 = tfrt.new.chain
  %a = corert.const_dense_tensor dense<[[1.5], [2.0]]> : tensor<2x1xf64>
  // CHECK-NEXT: DenseHostTensor dtype = f64, shape = [2, 1], values = [1.500000e+00, 2.000000e+00]
  %ch1 = corert.print_tensorhandle %a, %ch0
  %b = corert.create_dense_tensor.ui64 {shape = [1], value = [18446744073709551615 : ui64]}
  // CHECK-NEXT: DenseHostTensor dtype = u64, shape = [1], values = [18446744073709551615]
  %ch2 = corert.print_tensorhandle %b, %ch1
  %c = corert.create_dense_tensor.bf16 {shape = [2], value = [1.0 : bf16, -2.0 : bf16]}
  // CHECK-NEXT: DenseHostTensor dtype = bf16, shape = [2], values = [bf16(16256), bf16(49152)]
  %ch3 = corert.print_tensorhandle %c, %ch2
  %d = corert.const_string_tensor {shape = [33], value = ["z"]}
  // CHECK-NEXT: StringHostTensor shape = [33], values = [{{("z", ){16}\.\.\. }}]
  %ch4 = corert.print_tensorhandle %d, %ch3
  tfrt.return
}

// CHECK-LABEL: --- Running 'test_ops'
func.func @test_ops() {
  %ch0 = tfrt.new.chain
  %cpu = corert.get_op_handler %ch0 "host"
  %a = corert.executeop(%cpu) "tfrt_test.create_dense_tensor"()
      {shape = [2, 2], values = [-7 : i32, 3 : i32, 0 : i32, -2 : i32]} : 1
  %threes = corert.executeop(%cpu) "tfrt_test.create_from_scalar"() {shape = [2, 2], value = 3 : i32} : 1
  %late = corert.executeop(%cpu) "tfrt_test.async.noop"(%threes) : 1
  %sixes = corert.executeop(%cpu) "tfrt_test.add"(%late, %threes) : 1
  // CHECK-NEXT: ScalarHostTensor dtype = i32, shape = [2, 2], value = 6
  %ch1 = corert.executeop.seq(%cpu, %ch0) "tfrt_test.print"(%sixes) : 0
  %sum = corert.executeop(%cpu) "tfrt_test.add"(%a, %sixes) : 1
  // CHECK-NEXT: DenseHostTensor dtype = i32, shape = [2, 2], values = [-1, 9, 6, 4]
  %ch2 = corert.print_tensorhandle %sum, %ch1
  %equal = corert.executeop(%cpu) "tfrt_test.equal"(%a, %threes) : 1
  // CHECK-NEXT: dtype = i32, shape = [2, 2], values = [0, 1, 0, 0]
  %ch3 = corert.print_tensorhandle %equal, %ch2
  %mean = corert.executeop(%cpu) "tfrt_test.reduce_mean"(%a) {axis = 0 : i32} : 1
  // CHECK-NEXT: dtype = i32, shape = [2], values = [-3, 0]
  %ch4 = corert.print_tensorhandle %mean, %ch3
  %odd = corert.executeop(%cpu) "tfrt_test.odd_collector"(%mean) : 1
  // CHECK-NEXT: dtype = i32, shape = [1], values = [-3]
  %ch5 = corert.print_tensorhandle %odd, %ch4
  %best = corert.executeop(%cpu) "tfrt_test.argmax"(%a) {axis = 1 : i32} : 1
  // CHECK-NEXT: dtype = i32, shape = [2], values = [1, 0]
  %ch6 = corert.print_tensorhandle %best, %ch5
  %half = corert.executeop(%cpu) "tfrt_test.cast"(%a) {type = "f16"} : 1
  %ch7, %positive = corert.executeop.seq(%cpu, %ch6) "tfrt_test.relu"(%half) : 1
  // CHECK-NEXT: dtype = f16, shape = [2, 2], values = [fp16(0), fp16(16896), fp16(0), fp16(0)]
  %ch8 = corert.print_tensorhandle %positive, %ch7
  %dense = corert.executeop(%cpu) "tfrt_test.identity"(%threes) : 1
  // CHECK-NEXT: DenseHostTensor dtype = i32, shape = [2, 2], values = [3, 3, 3, 3]
  %ch9 = corert.print_tensorhandle %dense, %ch8
  tfrt.return
}

// CHECK-LABEL: --- Running 'tensorflow_ops'
func.func @tensorflow_ops() {
  %ch0 = tfrt.new.chain
  %cpu = corert.get_op_handler %ch0 "host"
  %row = corert.executeop(%cpu) "tf.Const"() {dtype = f32, value = dense<[[1.0, 2.0]]> : tensor<1x2xf32>} : 1
  %ones = corert.executeop(%cpu) "tfrt_test.create_from_scalar"() {shape = [3, 2], value = 1.0 : f32} : 1
  %product = corert.executeop(%cpu) "tf.MatMul"(%row, %ones) {T = f32, transpose_b = true} : 1
  // CHECK-NEXT: dtype = f32, shape = [1, 3], values = [3.000000e+00, 3.000000e+00, 3.000000e+00]
  %ch1 = corert.print_tensorhandle %product, %ch0
  %axes = corert.const_dense_tensor dense<[0, 1]> : tensor<2xi32>
  %total = corert.executeop(%cpu) "tf.Sum"(%product, %axes) : 1
  // CHECK-NEXT: dtype = f32, shape = [], values = [9.000000e+00]
  %ch2 = corert.print_tensorhandle %total, %ch1
  tfrt.return
}

// CHECK-LABEL: --- Running 'failures'
func.func @failures() -> (!corert.ophandler, !corert.tensorhandle, !tfrt.chain, !corert.tensorhandle, !corert.tensorhandle, i32) {
  %ch = tfrt.new.chain
  %cpu = corert.get_op_handler %ch "host"
  %null = corert.get_op_handler %ch "nothing"
  %gpu = corert.get_op_handler %ch "gpu"
  %pair = corert.const_dense_tensor dense<[1, 2]> : tensor<2xi32>
  %one = corert.const_dense_tensor dense<1> : tensor<1xi32>
  %a = corert.executeop(%null) "tfrt_test.async.noop"(%pair) : 1
  %b = corert.executeop.seq(%cpu, %ch) "tf.NoSuchOp"(%pair)
  %c = corert.executeop(%cpu) "tfrt_test.add"(%pair, %one) : 1
  %d = corert.executeop(%cpu) "tfrt_test.error.tensor"(%pair) : 1
  %e = corert.tensorhandle_to_int32 %pair
  // CHECK-NEXT: returned <<error: op_handler not found: gpu>>,
  // CHECK-SAME: <<error: tfrt_test.async.noop was not supported by NullOpHandler.>>,
  // CHECK-SAME: <<error: tf.NoSuchOp was not supported by NullOpHandler.>>,
  // CHECK-SAME: <<error: arguments of test.add must have same shape>>,
  // CHECK-SAME: <<error: error from test.error.tensor implementation>>,
  // CHECK-SAME: <<error: The tensor should have only one element, which is the index.>>
  tfrt.return %gpu, %a, %b, %c, %d, %e : !corert.ophandler, !corert.tensorhandle, !tfrt.chain, !corert.tensorhandle, !corert.tensorhandle, i32
}

func.func @keep(%ch: !tfrt.chain, %n: !corert.tensorhandle) -> (!tfrt.chain, !corert.tensorhandle) {
  tfrt.return %ch, %n : !tfrt.chain, !corert.tensorhandle
}

func.func @decrement(%ch: !tfrt.chain, %n: !corert.tensorhandle) -> (!tfrt.chain, !corert.tensorhandle) {
  %cpu = corert.get_op_handler %ch "host"
  %step = corert.const_dense_tensor dense<-1> : tensor<i32>
  %less = corert.executeop(%cpu) "tfrt_test.add"(%n, %step) : 1
  %late = corert.executeop(%cpu) "tfrt_test.async.noop_no_md"(%less) : 1
  tfrt.return %ch, %late : !tfrt.chain, !corert.tensorhandle
}

func.func @break(%ch: !tfrt.chain, %n: !corert.tensorhandle) -> (!tfrt.chain, !corert.tensorhandle) {
  %bad = "tfrt_test.error_tensorhandle"() : () -> !corert.tensorhandle
  tfrt.return %ch, %bad : !tfrt.chain, !corert.tensorhandle
}

// CHECK-LABEL: --- Running 'conditions'
func.func @conditions() -> (i32, i32, !tfrt.chain) {
  %ch = tfrt.new.chain
  %n = corert.const_dense_tensor dense<5> : tensor<i32>
  %empty = corert.const_string_tensor {shape = [], value = [""]}
  %pair = corert.const_dense_tensor dense<true> : tensor<2xi1>
  %a:2 = corert.cond %n @keep @decrement (%ch, %n) : (!corert.tensorhandle) -> (!corert.tensorhandle)
  %b:2 = corert.cond %empty @keep @decrement (%ch, %n) : (!corert.tensorhandle) -> (!corert.tensorhandle)
  %c:2 = corert.cond %pair @keep @decrement (%ch, %n) : (!corert.tensorhandle) -> (!corert.tensorhandle)
  %kept = corert.tensorhandle_to_int32 %a#1
  %less = corert.tensorhandle_to_int32 %b#1
  // CHECK-NEXT: returned 5,4,<<error: a predicate must be one integer or bool, not a tensor of bool and shape [2]>>
  tfrt.return %kept, %less, %c#0 : i32, i32, !tfrt.chain
}

// More iterations than Python's stack has frames.
// CHECK-LABEL: --- Running 'loops'
func.func @loops() -> (i32, !tfrt.chain) {
  %ch = tfrt.new.chain
  %n = corert.const_dense_tensor dense<1100> : tensor<i32>
  %a:2 = corert.while @keep @decrement (%ch, %n) : (!corert.tensorhandle) -> (!corert.tensorhandle)
  %b:2 = corert.while @keep @break (%ch, %n) : (!corert.tensorhandle) -> (!corert.tensorhandle)
  %end = corert.tensorhandle_to_int32 %a#1
  // CHECK-NEXT: returned 0,<<error: invalid tensorhandle>>
  tfrt.return %end, %b#0 : i32, !tfrt.chain
}

// CHECK-LABEL: --- Running 'composite_op'
func.func @composite_op() -> (i32, !corert.tensorhandle) {
  %n = corert.const_dense_tensor dense<8> : tensor<i32>
  %op = "corert.make_composite_op"() {fn = @decrement} : () -> !corert.op
  %less = "corert.execute_crt_op"(%op, %n) {op_attrs = [], op_func_attrs = []}
      : (!corert.op, !corert.tensorhandle) -> !corert.tensorhandle
  %misused = "corert.execute_crt_op"(%op) {op_attrs = [], op_func_attrs = []}
      : (!corert.op) -> !corert.tensorhandle
  %seven = corert.tensorhandle_to_int32 %less
  // CHECK-NEXT: returned 7,<<error: @decrement takes 1 tensors and gives 1, not 0 and 1>>
  tfrt.return %seven, %misused : i32, !corert.tensorhandle
}

// CHECK-LABEL: --- Running 'writing_to_a_host_tensor_spares_the_constant'
func.func @writing_to_a_host_tensor_spares_the_constant() {
  %ch0 = tfrt.new.chain
  %constant = corert.const_dense_tensor dense<[1, 2]> : tensor<2xi32>
  %host = "corert.tensorhandle_to_ht"(%constant) : (!corert.tensorhandle) -> !tfrt_tensor.tensor
  %ch1 = tfrt_dht.fill_tensor_with_constant.i32 %host, %ch0 9 : i32
  %filled = corert.ht_to_tensorhandle %host, %ch1
  // CHECK-NEXT: values = [9, 9]
  %ch2 = corert.print_tensorhandle %filled, %ch1
  // CHECK-NEXT: values = [1, 2]
  %ch3 = corert.print_tensorhandle %constant, %ch2
  %shape = corert.tensorhandle_to_shape %filled
  // CHECK-NEXT: shape = [2]
  %ch4 = ts.print_shape %shape, %ch3
  tfrt.return
}

// CHECK-LABEL: --- Running 'fallback_tensors'
func.func @fallback_tensors() {
  %ch0 = tfrt.new.chain
  %cpu = corert.get_op_handler %ch0 "host"
  %twos = corert.executeop(%cpu) "tfrt_test.create_from_scalar"() {shape = [2], value = 2 : i32} : 1
  %word = corert.const_string_tensor {shape = [], value = ["hi"]}
  %t:2 = tfrt_fallback_async.corert_tensorhandle_to_fallback_tensor %twos, %word {device = "/CPU:0"}
      : (!corert.tensorhandle, !corert.tensorhandle) -> (!tfrt_fallback.tf_tensor, !tfrt_fallback.tf_tensor)
  %negated = tfrt_fallback_async.executeop key(0) cost(1) device("/CPU:0") "tf.Neg"(%t#0) {T = i32} : 1
  %h:2 = tfrt_fallback_async.fallback_tensor_to_corert_tensorhandle %negated, %t#1 {device = "/CPU:0"}
      : (!tfrt_fallback.tf_tensor, !tfrt_fallback.tf_tensor) -> (!corert.tensorhandle, !corert.tensorhandle)
  // CHECK-NEXT: DenseHostTensor dtype = i32, shape = [2], values = [-2, -2]
  %ch1 = corert.print_tensorhandle %h#0, %ch0
  // CHECK-NEXT: StringHostTensor shape = [], values = ["hi"]
  %ch2 = corert.print_tensorhandle %h#1, %ch1
  tfrt.return
}
