"""Lists and TensorArrays: a case builds one up, applies the op and looks at what it holds."""

import contextlib

import numpy as np

from tests.kernels.tf.harness import BothFailed, case

TYPES = {"float32", "int64", "bool", "string"}


class Lists:
    def __init__(self, t, types=TYPES):
        self.t = t
        self.dtype = t.dtype(types)
        self.shape = t.shape(t.chance(0.9), 2, empty=False)
        self.length = t.choice(0, 1, 3, 4, 4, 40)

    def call(self, name, **arguments):
        return self.t.call(name, **arguments)

    def partial(self):
        t = self.t
        return None if t.chance(0.2) else [-1 if t.chance(0.2) else n for n in self.shape]

    def element_shape(self):
        shape = self.partial()
        return np.array(-1 if shape is None else shape, np.int32)

    def typed(self):
        return {"element_shape": self.element_shape(), "element_dtype": self.dtype}

    def item(self):
        return self.t.tensor(self.dtype, self.shape if self.t.chance(0.95) else (5,))

    def rows(self, count):
        return self.t.tensor(self.dtype, (count, *self.shape))

    def index(self):
        return np.int32(self.t.integer(0, max(self.length - self.t.chance(0.9), 0)))

    def indices(self):
        count = self.t.integer(0, min(self.length, 4))
        return np.array(self.t.random.sample(range(self.length), count), np.int32)

    def any_list(self):
        if self.t.chance():
            return self.call(
                "TensorListFromTensor",
                tensor=self.rows(self.length),
                element_shape=self.element_shape(),
            )
        handle = self.call("TensorListReserve", num_elements=np.int32(self.length), **self.typed())
        for index in self.indices():
            item = self.t.tensor(self.dtype, self.shape)
            handle = self.call("TensorListSetItem", input_handle=handle, index=index, item=item)
        return handle

    def inspect(self, *handles):
        for handle in handles:
            self.call("TensorListLength", input_handle=handle)
            self.call("TensorListStack", input_handle=handle, **self.typed())


@case("TensorListReserve", "TensorListFromTensor", "TensorListLength", "TensorListStack", trials=15)
def create(t):
    lists = Lists(t)
    lists.inspect(lists.any_list())


@case("EmptyTensorList", "TensorListPushBack", "TensorListPopBack", trials=15)
def push_and_pop(t):
    lists = Lists(t)
    capacity = np.int32(t.choice(-1, -1, -1, 2))
    versions = [t.call("EmptyTensorList", max_num_elements=capacity, **lists.typed())]
    if t.chance(0.3):
        versions.append(lists.any_list())
    for _ in range(6):
        handle = t.choice(versions[-1], versions[-1], t.choice(*versions))
        with contextlib.suppress(BothFailed):
            if t.chance(0.6):
                handle = t.call("TensorListPushBack", input_handle=handle, tensor=lists.item())
            else:
                handle, _ = t.call("TensorListPopBack", input_handle=handle, **lists.typed())
        versions.append(handle)
    lists.inspect(*reversed(versions))


@case("TensorListGetItem", "TensorListGather", "TensorListElementShape", trials=25)
def read(t):
    lists = Lists(t)
    arguments = {
        "TensorListGetItem": {"index": lists.index(), **lists.typed()},
        "TensorListGather": {"indices": lists.indices(), **lists.typed()},
        "TensorListElementShape": {"shape_type": t.dtype({"int32", "int64"})},
    }
    t.check(input_handle=lists.any_list(), **arguments[t.name])


@case("TensorListSetItem", "TensorListResize", "TensorListScatterIntoExistingList", trials=25)
def change(t):
    lists = Lists(t)
    before, indices = lists.any_list(), lists.indices()
    if t.chance(0.3):
        indices = np.append(indices, np.int32(lists.length))
    arguments = {
        "TensorListSetItem": {
            "index": lists.index() + np.int32(t.choice(0, 0, 1100)),
            "item": lists.item(),
            "resize_if_index_out_of_bounds": t.chance(),
        },
        "TensorListResize": {"size": np.int32(t.choice(-1, 0, 2, 5, 50))},
        "TensorListScatterIntoExistingList": {
            "tensor": lists.rows(len(indices)),
            "indices": indices,
        },
    }
    lists.inspect(t.check(input_handle=before, **arguments[t.name]), before)


@case("TensorListScatterV2", trials=25)
def scatter(t):
    lists = Lists(t)
    indices = lists.indices()
    handle = t.check(
        tensor=lists.rows(len(indices)),
        indices=indices,
        element_shape=lists.element_shape(),
        num_elements=np.int32(t.choice(-1, 2, lists.length)),
    )
    lists.inspect(handle)


def ragged_rows(t, lists):
    lengths = np.array(t.shape(), np.int64)
    return lists.rows(lengths.sum() + t.chance(0.1)), lengths


@case("TensorListSplit", "TensorListConcatV2")
def split_and_concatenate(t):
    lists = Lists(t)
    if t.chance():
        tensor, lengths = ragged_rows(t, lists)
        lists.shape = (-1, *lists.shape)
        shape = lists.element_shape()
        handle = t.call("TensorListSplit", tensor=tensor, element_shape=shape, lengths=lengths)
    else:
        handle = lists.any_list()
    leading = np.array(t.shape(), np.int64)
    t.call("TensorListConcatV2", input_handle=handle, leading_dims=leading, **lists.typed())


def new_array(t, lists, size, shape):
    def with_zero_flow(**arguments):
        handle, flow = t.tf.raw_ops.TensorArrayV3(**arguments)
        return handle, t.tf.zeros_like(flow)

    handle, flow = t.call(
        "TensorArrayV3",
        size=np.int32(size),
        dtype=lists.dtype,
        element_shape=shape,
        dynamic_size=t.chance(),
        clear_after_read=t.chance(),
        identical_element_shapes=shape is not None and t.chance(),
        reference=with_zero_flow,
    )
    return {"handle": handle, "flow_in": flow}


def write_to(t, array, name, **arguments):
    def with_zero_flow(**arguments):
        return t.tf.zeros_like(getattr(t.tf.raw_ops, name)(**arguments))

    t.call(name, **array, **arguments, reference=with_zero_flow)


@case(*(f"TensorArray{n}V3" for n in ("", "Size", "Read", "Write", "Gather", "Scatter")), trials=12)
def tensor_array(t):
    lists = Lists(t, TYPES - {"string"})  # TensorFlow cannot read an unwritten string
    array = new_array(t, lists, lists.length, lists.partial())
    indices = lists.indices()
    write_to(t, array, "TensorArrayScatterV3", indices=indices, value=lists.rows(len(indices)))
    for _ in range(3):
        with contextlib.suppress(BothFailed):
            value = t.tensor(lists.dtype, lists.shape)
            write_to(t, array, "TensorArrayWriteV3", index=lists.index(), value=value)
        with contextlib.suppress(BothFailed):
            t.call("TensorArrayReadV3", **array, index=lists.index(), dtype=lists.dtype)
    t.call("TensorArraySizeV3", **array)
    t.call(
        "TensorArrayGatherV3",
        **array,
        indices=lists.indices(),
        dtype=lists.dtype,
        element_shape=lists.partial(),
    )


@case("TensorArraySplitV3", "TensorArrayConcatV3", trials=25)
def tensor_array_pieces(t):
    lists = Lists(t)
    value, lengths = ragged_rows(t, lists)
    array = new_array(t, lists, max(len(lengths) + t.choice(0, 0, 0, 0, -1, 1), 0), None)
    write_to(t, array, "TensorArraySplitV3", value=value, lengths=lengths)
    t.call("TensorArrayConcatV3", **array, dtype=lists.dtype, element_shape_except0=lists.partial())
