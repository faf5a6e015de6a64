// One of everything that BEF holds. pinned.bef pins the format: never write it anew.
module @pinned attributes {tfrt.cost_threshold = 50 : i64, note = {by = "café", draft}} {
  module @unit attributes {tfrt.compiled} {
    func.func @scale(%buffer: memref<?xf32>) {
      func.return
    }
  }
  module @unused attributes {tfrt.compiled} {
  }

  func.func private @lookup(i64) -> f32 attributes {tfrt.native, owner = "host"}

  func.func @double(%x: i32) -> i32 attributes {tfrt.sync} {
    %y = "demo.double"(%x) : (i32) -> i32 loc("double"("model.py":300:7))
    tfrt.return %y : i32
  }

  func.func @attributes() attributes {asyncrt.inputs = [["x", f32, #corert.shape<?x3>]]} {
    "demo.scalars"() {a = true, B = -2 : i8, c = 7 : ui64, d = 0.5 : bf16, e = 2.5, f = 1 : si32} : () -> ()
    "demo.lists"() {a = [], b = [1, 2], c = [f16, !corert.string], d = ["a\00b", [0.5 : f16]]} : () -> ()
    "demo.shapes"() {a = #corert.shape<*>, b = #corert.shape<2x?>} : () -> () loc(unknown)
    "demo.dense"() {a = dense<3> : tensor<2x2xi16>, b = dense<[true, false]> : tensor<2xi1>} : () -> ()
    "demo.refer"() {all = [@lookup, @double], one = @main, unit = @unit::@scale} : () -> ()
    tfrt.return
  }

  func.func @main() -> (i32, i32) attributes {tfrt.cost_threshold = 5 : i64} {
    %one = tfrt.constant.i32 1 loc(fused["one", callsite("inner" at "train.py":5:20)])
    %two = "tfrt.add.i32"(%one, %one) {_tfrt_cost = 900 : i64} : (i32, i32) -> i32
    %sum = tfrt.repeat.i32 %two, %two : i32 {
      %next = tfrt.add.i32 %two, %two
      tfrt.return %next : i32
    }
    %same = tfrt.call @identity(%sum) : (i32) -> i32
    tfrt.return %same, %one : i32, i32
  }

  func.func @identity(%x: i32) -> i32 {
    tfrt.return %x : i32
  }
}
