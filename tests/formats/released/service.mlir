func.func @_batchfunction_0(%arg0: !tfrt.chain, %arg1: !tfrt_fallback.tf_tensor) -> (!tfrt.chain, !tfrt_fallback.tf_tensor, !tfrt_fallback.tf_tensor) {
  %0 = tfrt_fallback_async.const_tensor_proto "\08\01\12\08\12\02\08\02\12\02\08\02\22\10R\B8^?)\5C\8F\BE)\5C\0F>\ECQ\B8\BE"
  %1 = "tfrt_fallback_async.executeop"(%arg1, %0) {_tfrt_cost = 1 : i64, device = "/device:CPU:0", op_attrs = [["T", f32]], op_func_attrs = [], op_key = 0 : i64, op_name = "tf.MatMul"} : (!tfrt_fallback.tf_tensor, !tfrt_fallback.tf_tensor) -> !tfrt_fallback.tf_tensor loc("matmul")
  %2 = "tfrt_fallback_async.executeop"(%arg1) {_tfrt_cost = 1 : i64, device = "/device:CPU:0", op_attrs = [["T", f32]], op_func_attrs = [], op_key = 1 : i64, op_name = "tf.Shape"} : (!tfrt_fallback.tf_tensor) -> !tfrt_fallback.tf_tensor loc("Shape")
  %3 = tfrt_fallback_async.const_tensor_proto "\08\03\12\04\12\02\08\01:\01\00"
  %4 = tfrt_fallback_async.const_tensor_proto "\08\03\12\04\12\02\08\01:\01\01"
  %5 = "tfrt_fallback_async.executeop"(%2, %3, %4, %4) {_tfrt_cost = 1 : i64, device = "/device:CPU:0", op_attrs = [["Index", i32], ["T", i32], ["begin_mask", 1]], op_func_attrs = [], op_key = 2 : i64, op_name = "tf.StridedSlice"} : (!tfrt_fallback.tf_tensor, !tfrt_fallback.tf_tensor, !tfrt_fallback.tf_tensor, !tfrt_fallback.tf_tensor) -> !tfrt_fallback.tf_tensor loc("strided_slice")
  %6 = "tfrt_fallback_async.executeop"(%2, %3, %4, %4) {_tfrt_cost = 1 : i64, device = "/device:CPU:0", op_attrs = [["Index", i32], ["T", i32], ["shrink_axis_mask", 1]], op_func_attrs = [], op_key = 3 : i64, op_name = "tf.StridedSlice"} : (!tfrt_fallback.tf_tensor, !tfrt_fallback.tf_tensor, !tfrt_fallback.tf_tensor, !tfrt_fallback.tf_tensor) -> !tfrt_fallback.tf_tensor loc("strided_slice_1")
  %7 = "tfrt_fallback_async.executeop"(%5, %6) {_tfrt_cost = 1 : i64, device = "/device:CPU:0", op_attrs = [["T", i32]], op_func_attrs = [], op_key = 4 : i64, op_name = "tf.Fill"} : (!tfrt_fallback.tf_tensor, !tfrt_fallback.tf_tensor) -> !tfrt_fallback.tf_tensor loc("Fill")
  tfrt.return %arg0, %1, %7 : !tfrt.chain, !tfrt_fallback.tf_tensor, !tfrt_fallback.tf_tensor
}

func.func @batched(%arg0: !tfrt.chain, %arg1: !tfrt_fallback.tf_tensor) -> (!tfrt.chain, !tfrt_fallback.tf_tensor, !tfrt_fallback.tf_tensor) attributes {asyncrt.inputs = [["x", f32, #corert.shape<?x2>]], asyncrt.outputs = [["batch_size", i32, #corert.shape<*>], ["y", f32, #corert.shape<*>]]} {
  %0, %1 = "tfrt_fallback_async.batch_function"(%arg1) {device = "/device:CPU:0", f = @_batchfunction_0, op_attrs = [["Tcaptured", []], ["Tin", [f32]], ["Tout", [f32, i32]], ["batch_timeout_micros", 50000], ["enable_large_batch_splitting", true], ["max_batch_size", 4], ["num_batch_threads", 1], ["shared_name", "batch/"]]} : (!tfrt_fallback.tf_tensor) -> (!tfrt_fallback.tf_tensor, !tfrt_fallback.tf_tensor) loc("batch/BatchFunction")
  tfrt.return %arg0, %1, %0 : !tfrt.chain, !tfrt_fallback.tf_tensor, !tfrt_fallback.tf_tensor
}

func.func @find(%arg0: !tfrt.chain, %arg1: !tfrt_fallback.tf_tensor) -> (!tfrt.chain, !tfrt_fallback.tf_tensor, !tfrt_fallback.tf_tensor, !tfrt_fallback.tf_tensor) attributes {asyncrt.inputs = [["words", !corert.string, #corert.shape<?>]], asyncrt.outputs = [["ids", i64, #corert.shape<?>], ["menu", !corert.string, #corert.shape<>], ["prices", f32, #corert.shape<?>]]} {
  %0 = "tfrt_fallback_async.executeop"() {_tfrt_cost = 1 : i64, device = "/device:CPU:0", op_attrs = [["key_dtype", !corert.string], ["shared_name", "hash_table_words.txt_-2_-1_string_int64"], ["value_dtype", i64]], op_func_attrs = [], op_key = 5 : i64, op_name = "tf.HashTableV2"} : () -> !tfrt_fallback.tf_tensor loc("hash_table_1")
  %1 = tfrt_fallback_async.const_tensor_proto "\08\09\12\00R\0A\FF\FF\FF\FF\FF\FF\FF\FF\FF\01"
  %2, %3 = "tfrt_fallback_async.executeop.seq"(%arg0, %0, %arg1, %1) {_tfrt_cost = 1 : i64, device = "/device:CPU:0", op_attrs = [["Tin", !corert.string], ["Tout", i64]], op_func_attrs = [], op_key = 6 : i64, op_name = "tf.LookupTableFindV2"} : (!tfrt.chain, !tfrt_fallback.tf_tensor, !tfrt_fallback.tf_tensor, !tfrt_fallback.tf_tensor) -> (!tfrt.chain, !tfrt_fallback.tf_tensor) loc("None_Lookup/LookupTableFindV2")
  %4 = "tfrt_fallback_async.executeop"() {_tfrt_cost = 1 : i64, device = "/device:CPU:0", op_attrs = [["key_dtype", !corert.string], ["shared_name", "946"], ["value_dtype", f32]], op_func_attrs = [], op_key = 7 : i64, op_name = "tf.HashTableV2"} : () -> !tfrt_fallback.tf_tensor loc("hash_table")
  %5 = tfrt_fallback_async.const_tensor_proto "\08\01\12\00*\04\00\00\00\00"
  %6, %7 = "tfrt_fallback_async.executeop.seq"(%arg0, %4, %arg1, %5) {_tfrt_cost = 1 : i64, device = "/device:CPU:0", op_attrs = [["Tin", !corert.string], ["Tout", f32]], op_func_attrs = [], op_key = 8 : i64, op_name = "tf.LookupTableFindV2"} : (!tfrt.chain, !tfrt_fallback.tf_tensor, !tfrt_fallback.tf_tensor, !tfrt_fallback.tf_tensor) -> (!tfrt.chain, !tfrt_fallback.tf_tensor) loc("None_Lookup_1/LookupTableFindV2")
  %8 = tfrt_fallback_async.const_tensor_proto "\08\07\12\00B\10coffee\0Atea\0Amilk\0A"
  %9 = tfrt.merge.chains %2, %6 : !tfrt.chain, !tfrt.chain
  tfrt.return %9, %3, %8, %7 : !tfrt.chain, !tfrt_fallback.tf_tensor, !tfrt_fallback.tf_tensor, !tfrt_fallback.tf_tensor
}

func.func @rare(%arg0: !tfrt.chain, %arg1: !tfrt_fallback.tf_tensor) -> (!tfrt.chain, !tfrt_fallback.tf_tensor) attributes {asyncrt.inputs = [["x", f32, #corert.shape<>]], asyncrt.outputs = [["y", f32, #corert.shape<>]]} {
  %0 = tfrt_fallback_async.const_tensor_proto "\08\01\12\00*\04\00\00\80?"
  %1 = "tfrt_fallback_async.executeop"(%arg1, %0) {_tfrt_cost = 1 : i64, device = "/device:CPU:0", op_attrs = [["T", f32]], op_func_attrs = [], op_key = 9 : i64, op_name = "tf.Zeta"} : (!tfrt_fallback.tf_tensor, !tfrt_fallback.tf_tensor) -> !tfrt_fallback.tf_tensor loc("Zeta")
  %2 = "tfrt_fallback_async.executeop"(%arg1) {_tfrt_cost = 1 : i64, device = "/device:CPU:0", op_attrs = [["T", f32]], op_func_attrs = [], op_key = 10 : i64, op_name = "tf.Digamma"} : (!tfrt_fallback.tf_tensor) -> !tfrt_fallback.tf_tensor loc("Digamma")
  %3 = "tfrt_fallback_async.executeop"(%1, %2) {_tfrt_cost = 1 : i64, device = "/device:CPU:0", op_attrs = [["T", f32]], op_func_attrs = [], op_key = 11 : i64, op_name = "tf.AddV2"} : (!tfrt_fallback.tf_tensor, !tfrt_fallback.tf_tensor) -> !tfrt_fallback.tf_tensor loc("add")
  tfrt.return %arg0, %3 : !tfrt.chain, !tfrt_fallback.tf_tensor
}

func.func @_tfrt_resource_init(%arg0: !tfrt.chain) -> !tfrt.chain {
  %0 = "tfrt_fallback_async.executeop"() {_tfrt_cost = 1 : i64, device = "/device:CPU:0", op_attrs = [["key_dtype", !corert.string], ["shared_name", "hash_table_words.txt_-2_-1_string_int64"], ["value_dtype", i64]], op_func_attrs = [], op_key = 12 : i64, op_name = "tf.HashTableV2"} : () -> !tfrt_fallback.tf_tensor loc("hash_table_1")
  %1 = tfrt_fallback_async.const_tensor_proto "\08\07\12\00B\00"
  %2 = "tfrt_fallback_async.executeop.seq"(%arg0, %0, %1) {_tfrt_cost = 1 : i64, device = "/device:CPU:0", op_attrs = [["contents", "coffee\0Atea\0Amilk\0A"], ["key_index", -2], ["value_index", -1]], op_func_attrs = [], op_key = 13 : i64, op_name = "tf.InitializeTableFromTextFileV2"} : (!tfrt.chain, !tfrt_fallback.tf_tensor, !tfrt_fallback.tf_tensor) -> !tfrt.chain loc("text_file_init/InitializeTableFromTextFileV2")
  %3 = "tfrt_fallback_async.executeop"() {_tfrt_cost = 1 : i64, device = "/device:CPU:0", op_attrs = [["key_dtype", !corert.string], ["shared_name", "946"], ["value_dtype", f32]], op_func_attrs = [], op_key = 14 : i64, op_name = "tf.HashTableV2"} : () -> !tfrt_fallback.tf_tensor loc("hash_table")
  %4 = tfrt_fallback_async.const_tensor_proto "\08\07\12\04\12\02\08\01B\03tea"
  %5 = tfrt_fallback_async.const_tensor_proto "\08\01\12\04\12\02\08\01*\04\00\00 @"
  %6 = "tfrt_fallback_async.executeop.seq"(%2, %3, %4, %5) {_tfrt_cost = 1 : i64, device = "/device:CPU:0", op_attrs = [["Tin", !corert.string], ["Tout", f32]], op_func_attrs = [], op_key = 15 : i64, op_name = "tf.LookupTableImportV2"} : (!tfrt.chain, !tfrt_fallback.tf_tensor, !tfrt_fallback.tf_tensor, !tfrt_fallback.tf_tensor) -> !tfrt.chain loc("key_value_init945/LookupTableImportV2")
  tfrt.return %6 : !tfrt.chain
}
