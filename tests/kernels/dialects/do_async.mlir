// Only the single-threaded queue fixes the order of kernels that no chain orders.
// FLAGS: --work_queue_type=s

// CHECK-LABEL: --- Running 'region_runs_later_and_its_results_fail_apart'
func.func @region_runs_later_and_its_results_fail_apart() -> (i32, i32) {
  %ch = tfrt.new.chain
  %n = tfrt.constant.i32 20
  %twice, %bad = tfrt_test.do.async %n, %ch : (i32, !tfrt.chain) -> (i32, i32) {
    %ch1 = tfrt.print.i32 %n, %ch
    %sum = tfrt.add.i32 %n, %n
    %failed = "tfrt_test.fail"() : () -> i32
    tfrt.return %sum, %failed : i32, i32
  }
  // CHECK-NEXT: hello host executor!
  // CHECK-NEXT: int32 = 20
  %ch2 = "tfrt_test.print_hello"(%ch) : (!tfrt.chain) -> !tfrt.chain
  // CHECK-NEXT: returned 40,<<error: something bad happened
  tfrt.return %twice, %bad : i32, i32
}
