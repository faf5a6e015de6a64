// Shapes, partial shapes and shapes of fixed rank.

// CHECK-LABEL: --- Running 'shapes'
func.func @shapes() -> (i64, i64, i64, i1, i1) {
  %ch0 = tfrt.new.chain
  %box = ts.build_shape [3, 5000000000, 2]
  %point = ts.build_shape []
  // CHECK-NEXT: shape = [3, 5000000000, 2]
  %ch1 = ts.print_shape %box, %ch0
  // CHECK-NEXT: shape = []
  %ch2 = ts.print_shape %point, %ch1
  %fixed = ts.as_fixed_rank_shape.3 %box
  // CHECK-NEXT: fixed_rank_shape = [3, 5000000000, 2]
  %ch3 = ts.print_fixed_rank_shape.3 %fixed, %ch2
  %index = tfrt.constant.i32 1
  %middle = ts.get_dimension %box, %index
  %many = ts.get_num_elements %box
  %one = ts.get_num_elements %point
  %same = ts.equal_shape %box, %box
  %other = ts.equal_shape %box, %point
  // CHECK-NEXT: returned 5000000000,30000000000,1,1,0
  tfrt.return %middle, %many, %one, %same, %other : i64, i64, i64, i1, i1
}

// CHECK-LABEL: --- Running 'partial_shapes'
func.func @partial_shapes() -> (!ts.shape, !ts.shape, !ts.shape) {
  %ch0 = tfrt.new.chain
  %holes = ts.build_partial_shape [4, -1, 2, -1]
  %unranked = ts.build_unranked_partial_shape
  %full = ts.build_shape [4, 2]
  %known = ts.to_partial_shape %full
  // CHECK-NEXT: partial_tensor_shape = [4, -1, 2, -1]
  %ch1 = ts.print_partial_shape %holes, %ch0
  // CHECK-NEXT: partial_tensor_shape = Unknown rank
  %ch2 = ts.print_partial_shape %unranked, %ch1
  // CHECK-NEXT: partial_tensor_shape = [4, 2]
  %ch3 = ts.print_partial_shape %known, %ch2
  %a = ts.to_shape %known
  %b = ts.to_shape %holes
  %c = ts.to_shape %unranked
  // CHECK-NEXT: returned !ts.shape value,
  // CHECK-SAME: <<error: Unknown dimensions at following indices = [1, 3]>>,<<error: Unknown rank>>
  tfrt.return %a, %b, %c : !ts.shape, !ts.shape, !ts.shape
}

// CHECK-LABEL: --- Running 'wrong_rank'
func.func @wrong_rank() -> (i64, !ts.fixed_rank_shape.1) {
  %shape = ts.build_shape [4, 2]
  %index = tfrt.constant.i32 -1
  %last = ts.get_dimension %shape, %index
  %fixed = ts.as_fixed_rank_shape.1 %shape
  // CHECK-NEXT: returned <<error: the shape [4, 2] has no dimension -1>>,
  // CHECK-SAME: <<error: the shape [4, 2] is not of rank 1>>
  tfrt.return %last, %fixed : i64, !ts.fixed_rank_shape.1
}
