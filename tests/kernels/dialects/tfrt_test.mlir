// The scalar kernels of tfrt_test and tfrt_tutorial.
// FLAGS: --print_error_code

// CHECK-LABEL: --- Running 'integers_wrap'
func.func @integers_wrap() -> (i32, i32, i32, i32, i32, i64) {
  %top = tfrt.constant.i32 2147483646
  %a, %b, %c = tfrt_test.count3.i32 %top
  %late = "tfrt_test.async_add.i32"(%a, %a) : (i32, i32) -> i32
  %sum = "tfrt_test.sum"(%a, %a, %a) : (i32, i32, i32) -> i32
  %wide = tfrt.constant.i64 2147483646
  %d:3 = tfrt_test.count3.i64 %wide
  // CHECK-NEXT: returned 2147483647,-2147483648,-2147483647,-2,2147483645,2147483649
  tfrt.return %a, %b, %c, %late, %sum, %d#2 : i32, i32, i32, i32, i32, i64
}

// CHECK-LABEL: --- Running 'late_copies'
func.func @late_copies() -> (i32, i64, i1) {
  %a = "tfrt_test.async_constant.i32"() {value = -5 : i32} : () -> i32
  %b = "tfrt_test.async_copy.i32"(%a) : (i32) -> i32
  %c = "tfrt_test.async_copy_2.i32"(%b) : (i32) -> i32
  %d = "tfrt_test.async_copy.with_delay.i32"(%c) : (i32) -> i32
  %wide = tfrt.constant.i64 8589934592
  %e = "tfrt_test.copy.with_delay.i64"(%wide) : (i64) -> i64
  %yes = "tfrt_test.async_constant.i1"() {value = true} : () -> i1
  // CHECK-NEXT: returned -5,8589934592,1
  tfrt.return %d, %e, %yes : i32, i64, i1
}

// CHECK-LABEL: --- Running 'passing_on'
func.func @passing_on() -> (i32, f32, i32, i32, !tfrt.chain) {
  %ch = tfrt.new.chain
  %n = tfrt.constant.i32 6
  %x = tfrt.constant.f32 0.5
  %n1, %x1 = "tfrt_test.identity"(%ch, %n, %x) : (!tfrt.chain, i32, f32) -> (i32, f32)
  %n2 = "tfrt_test.multi_arg_result"(%n1) : (i32) -> i32
  %done = "tfrt_test.as_chain"(%n2, %x1) : (i32, f32) -> !tfrt.chain
  // CHECK-NEXT: id: 12
  %zero = tfrt_test.test_cost %n2, %done {id = 12, _tfrt_cost = 5000} : i32, !tfrt.chain
  // CHECK-NEXT: returned 6,5.000000e-01,6,0,!tfrt.chain value
  tfrt.return %n1, %x1, %n2, %zero, %done : i32, f32, i32, i32, !tfrt.chain
}

// CHECK-LABEL: --- Running 'strings'
func.func @strings() -> (i64, f64) {
  %ch0 = tfrt.new.chain
  %left = tfrt_test.get_string {value = "na\C3\AFve "}
  %n, %right, %x = "tfrt_test.flat"() {value = [[3], [["caf\C3\A9"], [0.25]]]}
      : () -> (i64, !tfrt.string, f64)
  %both = "tfrt_test.append_string"(%left, %right) : (!tfrt.string, !tfrt.string) -> !tfrt.string
  // CHECK-NEXT: string = naïve café
  %ch1 = "tfrt_test.print_string"(%both, %ch0) : (!tfrt.string, !tfrt.chain) -> !tfrt.chain
  %same = "tfrt_test.string_equal"(%both, %both) : (!tfrt.string, !tfrt.string) -> i1
  %other = "tfrt_test.string_equal"(%both, %left) : (!tfrt.string, !tfrt.string) -> i1
  // CHECK-NEXT: true
  %ch2 = "tfrt_test.print_bool"(%ch1, %same) : (!tfrt.chain, i1) -> !tfrt.chain
  // CHECK-NEXT: false
  %ch3 = "tfrt_test.print_bool"(%ch2, %other) : (!tfrt.chain, i1) -> !tfrt.chain
  // CHECK-NEXT: returned 3,2.500000e-01
  tfrt.return %n, %x : i64, f64
}

// CHECK-LABEL: --- Running 'failures'
func.func @failures() -> (i32, i32, i32, i32, i32, !tfrt.chain) {
  %ch = tfrt.new.chain
  %zero = tfrt.constant.i32 0
  %one, %bad = "tfrt_test.partial_fail"() : () -> (i32, i32)
  %fine = "tfrt_test.report_error_concrete_async"(%zero) : (i32) -> i32
  %late = "tfrt_test.report_error_indirect_async"(%one) : (i32) -> i32
  %now = "tfrt_test.fail"() : () -> i32
  %broken = "tfrt_test.error_chain"(%ch) : (!tfrt.chain) -> !tfrt.chain
  // CHECK-NEXT: returned 1,<<error: something bad happened, code: INTERNAL>>,0,
  // CHECK-SAME: <<error: something bad happened asynchronously, code: INTERNAL>>,
  // CHECK-SAME: <<error: something bad happened, code: INTERNAL>>,
  // CHECK-SAME: <<error: error chain, code: INTERNAL>>
  tfrt.return %one, %bad, %fine, %late, %now, %broken : i32, i32, i32, i32, i32, !tfrt.chain
}

// CHECK-LABEL: --- Running 'counters'
func.func @counters() -> i32 {
  %ch0 = tfrt.new.chain
  %count = tfrt.constant.i32 50
  %counter = "tfrt_test.atomic.create.i32"() : () -> !test.atomic.i32
  %loop:2 = tfrt.repeat.i32 %count, %ch0, %counter : !tfrt.chain, !test.atomic.i32 {
    %ch1 = "tfrt_test.atomic.inc.i32"(%counter, %ch0) {_tfrt_cost = 5000}
        : (!test.atomic.i32, !tfrt.chain) -> !tfrt.chain
    tfrt.return %ch1, %counter : !tfrt.chain, !test.atomic.i32
  }
  %ch2 = "tfrt_test.atomic.add.i32"(%counter, %count, %loop#0)
      : (!test.atomic.i32, i32, !tfrt.chain) -> !tfrt.chain
  %total, %ch3 = "tfrt_test.atomic.get.i32"(%counter, %ch2)
      : (!test.atomic.i32, !tfrt.chain) -> (i32, !tfrt.chain)
  // CHECK-NEXT: returned 100
  tfrt.return %total : i32
}

// CHECK-LABEL: --- Running 'sleeping'
func.func @sleeping() -> !tfrt.chain {
  %short = tfrt.constant.i32 30
  // CHECK-NEXT: Slept for 30 microseconds
  %ch = "tfrt_test.blocking.usleep"(%short) : (i32) -> !tfrt.chain
  // CHECK-NEXT: returned !tfrt.chain value
  tfrt.return %ch : !tfrt.chain
}

// CHECK-LABEL: --- Running 'resource_ends_once'
func.func @resource_ends_once() -> !tfrt.chain {
  %ch0 = tfrt.new.chain
  // CHECK-NEXT: Allocated TestResource
  %r, %ch1 = "tfrt_test.allocate_resource"(%ch0) : (!tfrt.chain) -> (!tfrt.test.resource, !tfrt.chain)
  // CHECK-NEXT: Destroyed TestResource
  // CHECK-NEXT: tfrt_test.deallocate_resource done
  %ch2 = "tfrt_test.deallocate_resource"(%r, %ch1) : (!tfrt.test.resource, !tfrt.chain) -> !tfrt.chain
  // CHECK-NEXT: returned !tfrt.chain value
  tfrt.return %ch2 : !tfrt.chain
}

// CHECK-LABEL: --- Running 'cancelling_releases_a_resource'
func.func @cancelling_releases_a_resource() -> !tfrt.chain {
  %ch0 = tfrt.new.chain
  // CHECK-NEXT: Allocated TestResource
  %r, %ch1 = "tfrt_test.allocate_resource"(%ch0) : (!tfrt.chain) -> (!tfrt.test.resource, !tfrt.chain)
  %late = "tfrt_test.async_constant.i32"(%ch1) {value = 0 : i32} : (!tfrt.chain) -> i32
  %later = tfrt_test.as_chain %late
  %zero, %ch2 = "tfrt_test.cancel"(%later) : (!tfrt.chain) -> (i32, !tfrt.chain)
  // CHECK-NEXT: Destroyed TestResource
  %ch3 = "tfrt_test.deallocate_resource"(%r, %ch2) : (!tfrt.test.resource, !tfrt.chain) -> !tfrt.chain
  // CHECK-NEXT: returned <<error: Cancelled, code: CANCELLED>>
  tfrt.return %ch3 : !tfrt.chain
}

// CHECK-LABEL: --- Running 'debug_info'
func.func @debug_info() -> !tfrt.chain {
  %ch0 = "tfrt_test.unique_loc"() {name = "first"} : () -> !tfrt.chain
  // CHECK-NEXT: {{^}}layer/dense{{$}}
  %ch1 = "tfrt_test.print_debug_info"(%ch0) : (!tfrt.chain) -> !tfrt.chain loc("layer/dense")
  // CHECK-NEXT: {{^}}onetwo{{$}}
  %ch2 = "tfrt_test.print_debug_info"(%ch1) : (!tfrt.chain) -> !tfrt.chain
      loc(fused["one", "model.py":3:1, "two"])
  // CHECK-NEXT: {{^}}inner{{$}}
  %ch3 = "tfrt_test.print_debug_info"(%ch2) : (!tfrt.chain) -> !tfrt.chain
      loc(callsite("inner" at "outer"))
  // CHECK-NEXT: Kernel has no debug info
  %ch4 = "tfrt_test.print_debug_info"(%ch3) : (!tfrt.chain) -> !tfrt.chain
  %name, %ch5 = "tfrt_test.use_sample_shared_context"(%ch4) : (!tfrt.chain) -> (!tfrt.string, !tfrt.chain)
  // CHECK-NEXT: string = sample_shared_context0
  %ch6 = "tfrt_test.print_string"(%name, %ch5) : (!tfrt.string, !tfrt.chain) -> !tfrt.chain
  tfrt.return %ch6 : !tfrt.chain
}

// CHECK-LABEL: --- Running 'benchmark_leaves_warm_up_runs_out'
func.func @benchmark_leaves_warm_up_runs_out() -> i32 {
  %counter = "tfrt_test.atomic.create.i32"() : () -> !test.atomic.i32
  // CHECK-NEXT: BM:count:Duration(ns): {{[0-9]+$}}
  // CHECK-NEXT: BM:count:Count: 7
  // CHECK-NEXT: BM:count:Time Min(ns): {{[0-9]+$}}
  // CHECK: BM:count:CPU 99%(ns): {{[0-9]+$}}
  // CHECK-NEXT: BM:count:CPU utilization(percent): {{[0-9]\.[0-9]+e[-+][0-9]+$}}
  %done = tfrt_test.benchmark "count"(%counter : !test.atomic.i32)
      duration_secs = 600, max_count = 7, num_warmup_runs = 3 {
    %ch = "tfrt_test.atomic.inc.i32"(%counter) : (!test.atomic.i32) -> !tfrt.chain
    tfrt.return %ch : !tfrt.chain
  }
  %runs, %ch1 = "tfrt_test.atomic.get.i32"(%counter, %done)
      : (!test.atomic.i32, !tfrt.chain) -> (i32, !tfrt.chain)
  // CHECK-NEXT: returned 10
  tfrt.return %runs : i32
}

// CHECK-LABEL: --- Running 'benchmark_ends_when_its_time_is_up'
func.func @benchmark_ends_when_its_time_is_up() -> !tfrt.chain {
  // CHECK: BM:once:Count: 1{{$}}
  %done = tfrt_test.benchmark "once"() max_count = 1000, duration_secs = 0 {
    %ch = tfrt.new.chain
    tfrt.return %ch : !tfrt.chain
  }
  tfrt.return %done : !tfrt.chain
}

// CHECK-LABEL: --- Running 'benchmark_waits_for_work_that_its_result_does_not_need'
func.func @benchmark_waits_for_work_that_its_result_does_not_need() -> !tfrt.chain {
  %count = tfrt.constant.i32 5000
  // CHECK-NEXT: int32 = 10000
  // CHECK-NEXT: BM:unused:Duration
  %done = tfrt_test.benchmark "unused"(%count : i32)
      duration_secs = 1, max_count = 1, num_warmup_runs = 0 {
    %end = tfrt.repeat.i32 %count, %count : i32 {
      %one = tfrt.constant.i32 1
      %next = tfrt.add.i32 %count, %one
      tfrt.return %next : i32
    }
    %ch = tfrt.print.i32 %end
    tfrt.return %count : i32
  }
  tfrt.return %done : !tfrt.chain
}

// CHECK-LABEL: --- Running 'benchmark_of_a_failure'
func.func @benchmark_of_a_failure() -> !tfrt.chain {
  %done = tfrt_test.benchmark "bad"() duration_secs = 1, max_count = 1000 {
    %bad = "tfrt_test.report_error_async"() : () -> i32
    tfrt.return %bad : i32
  }
  // CHECK-NEXT: returned <<error: something bad happened asynchronously
  tfrt.return %done : !tfrt.chain
}

// CHECK-LABEL: --- Running 'tutorial'
func.func @tutorial() {
  %x = tfrt.constant.i32 -3
  %y = tfrt.constant.i32 9
  %point = "tfrt_tutorial.create_coordinate"(%x, %y) : (i32, i32) -> !my.coordinate
  // CHECK-NEXT: (-3, 9)
  %ch = "tfrt_tutorial.print_coordinate"(%point) : (!my.coordinate) -> !tfrt.chain
  tfrt.return
}
