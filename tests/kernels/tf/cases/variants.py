"""Optionals, and the zeros and sums of variants."""

import numpy as np

from tests.kernels.tf.cases.lists import Lists
from tests.kernels.tf.harness import case

TYPES = {"float32", "float64", "int32"}


@case("OptionalFromValue", "OptionalNone", "OptionalHasValue", "OptionalGetValue", trials=20)
@case("ZerosLike", "AddN", trials=15)
def optional(t):
    types = [t.dtype(TYPES) for _ in range(t.integer(1, 3))]
    shapes = [t.shape() for _ in types]

    def make():
        if t.chance(0.7 if t.name == "OptionalNone" else 0.15):
            return t.call("OptionalNone")
        return t.call("OptionalFromValue", components=list(map(t.tensor, types, shapes)))

    handle = make()
    if t.name == "ZerosLike":
        handle = t.check(x=handle)
    elif t.name == "AddN":
        handle = t.check(inputs=[handle, make()])
    if t.call("OptionalHasValue", optional=handle) or t.chance(0.2):
        shapes = [t.choice(shape, None) if t.chance(0.95) else (9,) for shape in shapes]
        t.call("OptionalGetValue", optional=handle, output_types=types, output_shapes=shapes)


@case("ZerosLike", "AddN", trials=15)
def of_lists(t):
    lists = Lists(t, TYPES)
    if t.name == "ZerosLike":
        handle = t.check(x=lists.any_list())
    else:
        handle = t.check(inputs=[lists.any_list() for _ in range(t.integer(1, 3))])
    lists.call("TensorListLength", input_handle=handle)
    shape = np.array(lists.shape, np.int32)
    t.call("TensorListStack", input_handle=handle, element_shape=shape, element_dtype=lists.dtype)
