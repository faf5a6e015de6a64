// Every construct of the syntax once, with an accent or two: é, ñ. It also seeds the fuzzers.
!pair = tuple<i32, f32>
#sizes = [1, 2 : i32]
#early = loc("model.py":3:4)

module @tour attributes {tfrt.cost_threshold = 10 : i64} {
  module @inner attributes {tfrt.compiled} {
    func.func @main(%m: memref<?x4xf32, strided<[4, 1]>>) {
      func.return
    }
  }

  func.func private @host(i32, !pair) -> i32 attributes {tfrt.native}

  func @"step one"(%i: i32 {demo.name = "i"} loc("i")) -> (i32, i1) attributes {tfrt.sync} {
    %one = tfrt.constant.i32 1 loc(#late)
    %r:2 = tfrt.div.i32 %i, %one loc(callsite("inner" at #early))
    %go = "tfrt.lessequal.i32"(%r#0, %r#1) : (i32, i32) -> i1 loc(fused["p", "q"])
    return %r, %go : i32, i1
  }

  "func.func"() <{function_type = (i32) -> i32, sym_name = "same"}> ({
  ^bb0(%x: i32):
    "tfrt.return"(%x) : (i32) -> ()
  }) : () -> ()

  func.func @main() -> (i32, !tfrt.chain) {
    %ch = tfrt.new.chain
    %yes = tfrt.constant.i1 true
    %n = tfrt.constant.i32 0x3
    %z = tfrt.constant.complex64 1.5, -2.0e-1
    %a = tfrt.call @same(%n) : (i32) -> i32
    %b = tfrt.cond %yes @same @same (%a) : (i32) -> (i32)
    %c = tfrt.case %n [@same, @same] (%b) : (i32) -> (i32)
    %d = tfrt.while %yes @"step one"(%c) parallel_iterations(1) : (i32) -> (i32)
    %e = tfrt.once @same(%d) : (i32) -> (i32)
    %f = tfrt.if %yes, %e : (i32) -> i32 {
      %g = tfrt.repeat.i32 %e, %e : i32 {
        tfrt.return %e : i32
      }
      tfrt.return %g : i32
    } else {
      tfrt.return %e : i32
    }
    %done = tfrt.parallel_for.i32 %a to %b fixed %n, %ch : !tfrt.chain {
      %printed = tfrt.print.i32 %a, %ch {_tfrt_cost = 50 : i64}
      tfrt.return %printed : !tfrt.chain
    }
    %all = tfrt.merge.chains %done, %z : !tfrt.chain, complex<f32>
    "demo.everything"(%f) <{flag, into = @inner::@main}> ({ tfrt.return }) {
      bits = 0x7FC00000 : f32, half = 0.1 : bf16, text = "café\00\"\n", sizes = #sizes,
      kinds = [f32, !corert.string, tensor<*xi8>, (i1) -> ()], table = {"a b" = unit},
      shape = #corert.shape<?x3>, typed = array<i32: 1, -2>, other = #demo.thing<"a>", [1]>,
      listed = dense<[[1, 2], [3, 4]]> : tensor<2x2xi16>, hex = dense<"0x0000803F"> : tensor<3xf32>,
      pairs = dense<(1.0, 2.0)> : tensor<complex<f64>>, none = dense<> : tensor<0xi1>
    } : (i32) -> ()
    tfrt.return %f, %all : i32, !tfrt.chain
  }
}
#late = loc("dense/add"(#early))
