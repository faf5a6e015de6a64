// A trained network that reads digits from smudged pictures of 5 by 3 pixels.
// train_classifier.py writes its weights into this file, as serialized TensorProtos.
//
//   asyncrt run bef_examples/classifier.mlir
//   asyncrt run bef_examples/classifier.mlir --function classify \
//     --input '[[[0,1,0], [1,1,0], [0,1,0], [0,1,0], [1,1,1]]]'

// Prints the digits that the network sees in three pictures.
func.func @main() -> !tfrt.chain {
  %pictures = tfrt_fallback_async.const_dense_tensor dense<[
    [[0.9, 0.2, 1.0],
     [0.7, 0.0, 0.8],
     [1.0, 0.9, 0.9],
     [0.1, 0.3, 1.0],
     [0.0, 0.1, 0.7]],

    [[0.8, 1.0, 0.9],
     [0.2, 0.0, 1.0],
     [0.9, 0.7, 0.8],
     [1.0, 0.3, 0.1],
     [0.9, 1.0, 0.6]],

    [[1.0, 0.8, 0.9],
     [0.1, 0.2, 0.9],
     [0.0, 0.3, 0.7],
     [0.2, 0.0, 1.0],
     [0.1, 0.1, 0.8]]]> : tensor<3x5x3xf32>
  %digits, %probabilities = tfrt.call @classify(%pictures)
    : (!tfrt_fallback.tf_tensor) -> (!tfrt_fallback.tf_tensor, !tfrt_fallback.tf_tensor)

  %lead = tfrt_fallback_async.const_string_tensor {shape = [], value = ["The pictures show"]}
  %words = tfrt_fallback_async.executeop key(0) cost(1) device("/device:CPU:0")
    "tf.AsString"(%digits) {T = i64} : 1
  %word:3 = tfrt_fallback_async.executeop key(1) cost(1) device("/device:CPU:0")
    "tf.Unpack"(%words) {T = !corert.string, num = 3, axis = 0} : 3
  %line = tfrt_fallback_async.executeop key(2) cost(1) device("/device:CPU:0")
    "tf.StringJoin"(%lead, %word#0, %word#1, %word#2) {N = 4, separator = " "} : 1

  // An op with an effect takes a chain and gives one.
  %start = tfrt.new.chain
  %printed = tfrt_fallback_async.executeop.seq(%start) key(3) cost(1) device("/device:CPU:0")
    "tf.PrintV2"(%line) {output_stream = "stdout"} : 0
  tfrt.return %printed : !tfrt.chain
}
// CHECK: The pictures show 4 2 7

// From float32 pictures of shape [n, 5, 3] to n digits, and the probabilities of all ten.
func.func @classify(%pictures: !tfrt_fallback.tf_tensor)
    -> (!tfrt_fallback.tf_tensor, !tfrt_fallback.tf_tensor) {
  %rows = tfrt_fallback_async.const_dense_tensor dense<[-1, 15]> : tensor<2xi32>
  %pixels = tfrt_fallback_async.executeop key(4) cost(1) device("/device:CPU:0")
    "tf.Reshape"(%pictures, %rows) {T = f32, Tshape = i32} : 1

  // A hidden layer of 12 units.
  %w1 = tfrt_fallback_async.const_tensor_proto "\08\01\12\08\12\02\08\0F\12\02\08\0C\22\D0\05\30\63\55\3F\1B\F8\8E\BD\6A\04\67\3D\14\06\51\3C\A5\5C\32\3F\58\CA\C3\3E\97\A0\40\3F\07\8B\A3\3C\DC\BE\6F\BE\06\6E\F3\BE\70\CC\41\BE\34\52\1D\BD\30\03\62\BD\35\3B\3B\BE\99\FF\B0\BF\54\1B\62\BE\47\13\BC\3E\2B\F5\FC\3E\BB\42\6D\BB\5E\A9\1D\3F\AE\51\AA\BD\96\EA\88\3F\40\E8\4D\BE\8B\1D\50\3E\BB\CF\6F\3F\96\EB\63\BA\89\0C\99\BD\10\3A\96\BE\5E\92\10\3F\CF\0B\C7\3E\AB\4B\C6\3E\3B\F0\28\BE\31\DB\B5\BD\7A\C9\16\BE\EB\CE\79\3D\93\32\5F\3D\A4\18\50\BF\E9\DC\1F\BE\EF\B0\C5\3F\7F\47\DB\3E\83\E6\1F\BF\08\67\0F\C0\1A\F2\06\3E\21\E6\B5\3F\46\65\74\3D\C9\A8\3F\40\25\41\DE\3E\B8\8E\C5\3E\48\6F\89\3E\63\8E\94\3E\0A\2D\81\3D\18\E1\B9\BE\55\6F\F8\BE\79\84\F9\BD\47\8C\3B\BE\D9\74\04\BE\27\8A\E6\3D\BE\07\48\3F\76\F9\B5\BE\93\29\55\BE\14\99\7E\3D\7E\7D\BD\BE\40\DC\F6\3F\07\33\29\BE\32\3F\93\BF\3F\8A\96\3E\55\DB\67\40\B9\3D\A4\3F\E6\C1\36\3E\2A\BE\1A\C0\1E\40\6D\3C\F7\4F\2B\3E\6C\2C\B6\3E\2C\AF\58\BE\BB\22\33\3F\88\E5\D2\BE\76\89\A6\3E\7A\1C\64\3F\A9\9E\79\BC\9A\67\6C\3E\3A\D3\55\3D\7A\8B\C5\3D\B6\2C\EE\BD\DB\50\07\BF\B9\38\AE\BF\28\E7\8A\3D\79\E2\E5\3F\7E\AD\BC\3E\71\F6\4A\BE\D5\42\18\40\24\34\F2\BF\9D\DD\5A\3F\9F\86\A0\BE\26\97\49\BF\20\14\91\3D\0D\51\EC\3D\25\D3\46\3F\9D\35\52\BE\70\21\54\BE\B0\11\DF\BE\79\8F\40\3F\A5\AC\E6\3E\C4\ED\10\3F\7B\CA\5C\BE\C2\A6\61\3E\EA\91\08\BF\D0\AE\5D\BE\F4\93\08\3E\DC\AF\40\C0\5D\43\AA\3D\CE\3A\7A\BF\87\CD\00\3D\A6\74\51\3E\DA\97\CA\3E\4C\68\05\40\0F\8F\33\C0\99\3B\C4\3E\0D\C3\9D\3F\B8\8A\80\3E\16\4C\9B\3E\47\5E\83\BB\D8\2E\19\3E\4F\79\4A\BD\F4\79\DB\BE\92\B5\06\BF\FC\A3\07\BF\A7\BB\95\BE\75\13\03\BE\F2\26\37\BE\F6\58\A6\3E\DF\4E\A0\BE\2C\12\8A\3D\50\00\49\3F\FD\4F\B9\3E\3F\44\B1\3F\8A\DE\95\3E\20\06\01\40\D4\48\3C\BF\69\92\0D\BF\D3\71\88\3E\E8\A8\B3\3D\6F\27\B6\3E\A7\13\DE\3D\A4\82\7E\3D\35\16\78\BE\E5\5F\64\BE\F8\1B\87\BF\BD\7B\0E\BD\C2\26\27\BE\75\3D\8E\3F\2B\4D\30\BF\38\8F\F0\3E\0E\F9\8B\BE\1A\C4\93\3F\31\32\B5\BB\F0\AF\FF\BE\43\AB\8B\BE\A3\30\14\BE\DE\65\56\BF\E4\40\38\BF\4F\E3\1E\3E\C3\F7\49\3F\39\E1\38\BF\6C\63\E1\3E\B1\6B\02\3F\0C\DB\9C\3F\66\53\C6\3C\E6\BD\FE\BE\4F\E9\83\3F\3E\45\1A\3E\72\70\86\3E\B4\98\99\BB\A0\86\01\3F\5F\28\2C\3E\BB\76\28\3F\10\01\91\BE\1B\C9\F6\BE\2A\23\1B\3F\6F\04\15\BF\F1\1E\03\BE"
  %b1 = tfrt_fallback_async.const_tensor_proto "\08\01\12\04\12\02\08\0C\22\30\7F\42\62\3F\3C\31\08\BE\CA\DC\84\BE\0F\37\A7\BC\FF\B0\B0\3E\77\34\2D\BE\F5\5A\2A\3F\08\10\D3\BE\7F\A4\EE\BC\3C\4A\C9\3E\5B\6A\5A\BB\D2\50\78\BD"
  %product1 = tfrt_fallback_async.executeop key(5) cost(2) device("/device:CPU:0")
    "tf.MatMul"(%pixels, %w1) {T = f32, transpose_a = false, transpose_b = false} : 1
  %sum1 = tfrt_fallback_async.executeop key(6) cost(1) device("/device:CPU:0")
    "tf.BiasAdd"(%product1, %b1) {T = f32} : 1
  %hidden = tfrt_fallback_async.executeop key(7) cost(1) device("/device:CPU:0")
    "tf.Relu"(%sum1) {T = f32} : 1

  // A score for each digit.
  %w2 = tfrt_fallback_async.const_tensor_proto "\08\01\12\08\12\02\08\0C\12\02\08\0A\22\E0\03\6A\36\FE\3D\D5\D2\02\BF\F8\D0\2E\BF\27\A5\97\3F\2D\D2\E7\3E\09\4F\9B\3F\04\3F\BC\BF\8C\98\E4\3F\EB\05\17\C0\E4\B2\8C\3E\22\C4\17\BF\98\99\9E\BE\32\31\9B\3E\9D\4A\E0\BC\7C\6B\BB\BD\E3\FC\F7\3E\72\73\C2\BE\0B\0C\3A\BE\8B\46\15\BE\DC\03\22\3E\7E\25\A5\BF\1B\E7\09\BF\1D\7A\D2\BF\A4\FC\0C\BE\39\BF\33\40\C9\B4\E0\BE\A2\1A\41\BF\28\2E\15\BF\3E\C0\8C\3F\29\66\5D\3F\A6\11\26\3D\38\6A\31\3F\96\04\72\BE\97\DC\31\3E\B2\5C\64\BD\21\94\2D\3E\42\E2\16\BB\B0\AE\2C\BE\86\62\85\BE\62\2B\6B\3F\3C\8F\84\BC\6B\91\D7\BF\F1\12\8C\BF\82\89\56\3F\3F\7B\31\BF\1D\6E\72\3F\F0\5F\A3\3F\4B\14\28\3F\A2\50\61\BD\ED\6E\39\BF\CB\EA\0A\C0\08\51\81\BF\2B\6A\FD\3F\21\7C\DC\3F\82\AE\9F\BF\10\80\CA\BE\FE\C0\D4\3D\D2\26\B6\BF\90\2D\23\3E\3A\21\B7\BE\23\FC\1B\40\DC\3E\4F\BF\9E\F6\B5\3F\3C\47\6D\BF\5A\E0\34\3F\85\2E\39\C0\94\3F\A7\BF\ED\FB\D9\3F\E6\10\7F\3F\24\96\21\BE\C5\CA\5D\BF\9B\15\EE\3E\14\45\4F\BF\17\ED\09\3E\A5\32\04\3F\23\31\78\3F\20\86\D1\BF\DB\CE\EA\BE\33\F0\BC\BD\CA\F0\2A\40\21\1E\93\BC\9E\49\14\BE\AB\07\AF\BE\39\6F\F3\BD\FB\C8\81\BC\EC\D7\5C\3E\C5\85\4D\BE\27\C1\A7\BD\BE\D9\F4\BE\54\18\8A\BE\0C\76\8B\3F\89\EC\20\40\2A\6C\8F\BF\1F\03\11\C0\A3\32\DA\BF\EC\1A\84\3F\55\1C\DC\3F\79\85\C0\BF\33\C7\8A\3E\E5\02\F7\39\D2\BD\0A\3E\8E\33\E6\BD\8A\A8\87\BD\0B\B5\22\BE\6E\78\61\BF\7B\CB\0D\3D\91\6A\A4\BE\0F\05\9A\BE\40\64\44\BE\D8\C7\60\3E\EB\4C\C8\BE\BA\99\E0\BE\96\FD\1A\3E\12\8A\39\3E\97\4A\49\BE\7F\90\15\3E\C1\3A\AC\BD\6D\EA\3F\3E\40\3C\BB\BE\BF\6C\4F\3E"
  %b2 = tfrt_fallback_async.const_tensor_proto "\08\01\12\04\12\02\08\0A\22\28\F9\97\AC\BE\04\59\05\3F\7E\FB\19\3E\9C\CB\98\BD\01\58\BC\BE\39\DA\3D\BD\D2\DD\3A\3E\2B\77\86\BC\63\B6\9D\3E\78\8F\A3\BE"
  %product2 = tfrt_fallback_async.executeop key(8) cost(2) device("/device:CPU:0")
    "tf.MatMul"(%hidden, %w2) {T = f32, transpose_a = false, transpose_b = false} : 1
  %scores = tfrt_fallback_async.executeop key(9) cost(1) device("/device:CPU:0")
    "tf.BiasAdd"(%product2, %b2) {T = f32} : 1

  %probabilities = tfrt_fallback_async.executeop key(10) cost(2) device("/device:CPU:0")
    "tf.Softmax"(%scores) {T = f32} : 1
  %axis = tfrt_fallback_async.const_dense_tensor dense<1> : tensor<i32>
  %digits = tfrt_fallback_async.executeop key(11) cost(1) device("/device:CPU:0")
    "tf.ArgMax"(%scores, %axis) {T = f32, Tidx = i32, output_type = i64} : 1
  tfrt.return %digits, %probabilities : !tfrt_fallback.tf_tensor, !tfrt_fallback.tf_tensor
}
