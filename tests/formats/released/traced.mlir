func.func @traced(%_chain: !tfrt.chain, %x: !py.object, %row: !py.object, %log: !py.object) -> (!tfrt.chain, !py.object) {
  %0, %1 = "released.append"(%_chain, %log, %x) : (!tfrt.chain, !py.object, !py.object) -> (!tfrt.chain, !py.object) loc("app.py":19:1)
  %2 = "py.constant"() {value = 0 : i64} : () -> !py.object loc("app.py":20:1)
  %3, %4 = "released.append"(%0, %log, %2) : (!tfrt.chain, !py.object, !py.object) -> (!tfrt.chain, !py.object) loc("app.py":20:1)
  %5 = "py.repair"(%0, %3) {on = ["tuple", ["error", "ZeroDivisionError"]]} : (!tfrt.chain, !tfrt.chain) -> !tfrt.chain loc("app.py":20:1)
  %6 = "py.constant"() {value = "why"} : () -> !py.object loc("app.py":20:1)
  %7 = "py.constant"() {value = 1.5 : f64} : () -> !py.object loc("app.py":20:1)
  %8 = "py.constant"() {value = ["bytes", "\FF"]} : () -> !py.object loc("app.py":20:1)
  %9 = "py.tuple"(%7, %8) : (!py.object, !py.object) -> !py.object loc("app.py":20:1)
  %10 = "py.dict"(%6, %9) : (!py.object, !py.object) -> !py.object loc("app.py":20:1)
  %11 = "py.recover"(%4, %10) {on = ["tuple", ["error", "ZeroDivisionError"]]} : (!py.object, !py.object) -> !py.object loc("app.py":20:1)
  %12 = "py.constant"() {value = 6 : i64} : () -> !py.object loc("app.py":21:1)
  %13, %14 = "released.append"(%5, %log, %12) : (!tfrt.chain, !py.object, !py.object) -> (!tfrt.chain, !py.object) loc("app.py":21:1)
  %15 = "py.constant"() {value = "limit"} : () -> !py.object loc("app.py":22:1)
  %16 = "py.getitem"(%row, %15) : (!py.object, !py.object) -> !py.object loc("app.py":22:1)
  %17 = "released.less"(%x, %16) : (!py.object, !py.object) -> !py.object loc("app.py":22:1)
  %18 = "py.truth"(%17) : (!py.object) -> i1 loc("app.py":22:1)
  %19, %20 = tfrt.while %18 @while.1(%x, %row) parallel_iterations(1) : (!py.object, !py.object) -> (!py.object, !py.object) loc("app.py":22:1)
  %21, %22 = "released.split"(%19) : (!py.object) -> (!py.object, !py.object) loc("app.py":23:1)
  %23 = "py.constant"() {value = "absent"} : () -> !py.object loc("app.py":24:1)
  %24 = "py.getitem"(%row, %23) : (!py.object, !py.object) -> !py.object loc("app.py":24:1)
  %25 = "py.handle"(%24, %x) ({
  ^bb0(%arg0: !py.object, %arg1: !py.object):
    %26 = "py.getattr"(%arg1) {name = "real"} : (!py.object) -> !py.object loc("app.py":24:1)
    %27 = "py.constant"() {value = ["none"]} : () -> !py.object loc("app.py":24:1)
    %28 = "py.list"(%26, %27) : (!py.object, !py.object) -> !py.object loc("app.py":24:1)
    tfrt.return %28 : !py.object
  }) {on = ["tuple", ["error", "Exception"]]} : (!py.object, !py.object) -> !py.object loc("app.py":24:1)
  %29 = "py.constant"() {value = ["int", "0x400000000000000000"]} : () -> !py.object loc("app.py":26:1)
  %30 = "py.list"(%21, %22, %29) : (!py.object, !py.object, !py.object) -> !py.object loc("app.py":26:1)
  %31 = "py.map"(%30) ({
  ^bb0(%arg2: !py.object):
    %32 = "released.scale"(%arg2) {by = 5 : i64} : (!py.object) -> !py.object loc("app.py":26:1)
    tfrt.return %32 : !py.object
  }) {limit = 2 : i64} : (!py.object) -> !py.object loc("app.py":26:1)
  %33 = "py.constant"() {value = 100 : i64} : () -> !py.object loc("app.py":15:1)
  %34 = "released.less"(%x, %33) : (!py.object, !py.object) -> !py.object loc("app.py":15:1)
  %35 = "py.truth"(%34) : (!py.object) -> i1 loc("app.py":15:1)
  %36 = "tfrt.if"(%35, %x) ({
  ^bb0(%arg3: !py.object):
    %37 = "released.scale"(%arg3) : (!py.object) -> !py.object loc("app.py":15:1)
    %38 = "py.constant"() {value = 100 : i64} : () -> !py.object loc("app.py":15:1)
    %39 = tfrt.call @power.2(%37, %38) : (!py.object, !py.object) -> !py.object loc("app.py":15:1)
    tfrt.return %39 : !py.object
  }, {
  ^bb0(%arg4: !py.object):
    tfrt.return %arg4 : !py.object
  }) : (i1, !py.object) -> !py.object loc("app.py":15:1)
  %40 = "py.constant"() {value = "mapped"} : () -> !py.object loc("save.py":35:1)
  %41 = "py.constant"() {value = "power"} : () -> !py.object loc("save.py":35:1)
  %42 = "py.constant"() {value = "recovered"} : () -> !py.object loc("save.py":35:1)
  %43 = "py.tuple"(%11, %25) : (!py.object, !py.object) -> !py.object loc("save.py":35:1)
  %44 = "py.constant"() {value = "array"} : () -> !py.object loc("save.py":35:1)
  %45 = "py.constant"() {value = dense<[[1, 2]]> : tensor<1x2xi16>} : () -> !py.object loc("save.py":35:1)
  %46 = "py.dict"(%40, %31, %41, %36, %42, %43, %44, %45) : (!py.object, !py.object, !py.object, !py.object, !py.object, !py.object, !py.object, !py.object) -> !py.object loc("save.py":35:1)
  tfrt.return %13, %46 : !tfrt.chain, !py.object
}

func.func @while.1(%arg0: !py.object, %arg1: !py.object) -> (!py.object, !py.object, i1) {
  %0 = "released.scale"(%arg0) : (!py.object) -> !py.object loc("app.py":22:1)
  %1 = "py.constant"() {value = "limit"} : () -> !py.object loc("app.py":22:1)
  %2 = "py.getitem"(%arg1, %1) : (!py.object, !py.object) -> !py.object loc("app.py":22:1)
  %3 = "released.less"(%0, %2) : (!py.object, !py.object) -> !py.object loc("app.py":22:1)
  %4 = "py.truth"(%3) : (!py.object) -> i1 loc("app.py":22:1)
  tfrt.return %0, %arg1, %4 : !py.object, !py.object, i1
}

func.func @power.2(%x: !py.object, %limit: !py.object) -> !py.object {
  %0 = "released.less"(%x, %limit) : (!py.object, !py.object) -> !py.object loc("app.py":15:1)
  %1 = "py.truth"(%0) : (!py.object) -> i1 loc("app.py":15:1)
  %2 = "tfrt.if"(%1, %x, %limit) ({
  ^bb0(%arg0: !py.object, %arg1: !py.object):
    %3 = "released.scale"(%arg0) : (!py.object) -> !py.object loc("app.py":15:1)
    %4 = tfrt.call @power.2(%3, %arg1) : (!py.object, !py.object) -> !py.object loc("app.py":15:1)
    tfrt.return %4 : !py.object
  }, {
  ^bb0(%arg2: !py.object, %arg3: !py.object):
    tfrt.return %arg2 : !py.object
  }) : (i1, !py.object, !py.object) -> !py.object loc("app.py":15:1)
  tfrt.return %2 : !py.object
}
