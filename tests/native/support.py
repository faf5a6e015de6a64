"""Writes programs of TensorFlow ops, and runs them as machine code between guard pages."""

import ctypes
import itertools
import math
import mmap
import os
from unittest import mock

import numpy as np

from asyncrt import ir
from asyncrt.compiler.link import Linker
from asyncrt.compiler.regions.tracing import trace
from asyncrt.native import jit
from asyncrt.native.executable import Arenas, Executable, Kernels
from asyncrt.native.schedule import memory
from asyncrt.registry import dtypes
from asyncrt.values.tensor_proto import encode_tensor

TRIALS = int(os.environ.get("ASYNCRT_TEST_TRIALS", "1"))
F32, I32 = dtypes.BY_NAME["float32"], dtypes.BY_NAME["int32"]
ZERO, ONE, UNKNOWN = np.int32(0), np.int32(1), np.int32(-1)
_FALLBACK = "tfrt_fallback_async"


def targets():
    """This processor, and narrower ones that it can also run the code of."""
    host = jit.host()
    if host.lanes == 4:
        return [host, host._replace(lanes=8, registers=16)]
    narrow = host._replace(lanes=4, registers=32, has_masks=False, scales_floats=False)
    if host.lanes == 8:
        return [host, narrow]
    return [
        host,
        host.of("haswell", {"avx": True}, "x86_64"),
        narrow._replace(cpu="haswell", features=""),
    ]


def numbers(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


def attribute(value):
    match value:
        case dtypes.DType():
            return ir.TypeAttr(value.mlir)
        case list() | tuple():
            return ir.ArrayAttr(tuple(map(attribute, value)))
        case bool():
            return ir.IntAttr(int(value), "i1")
        case str():
            return ir.StringAttr.of(value)
        case float():
            return ir.FloatAttr(value, "f32")
    return ir.IntAttr(int(value))


class Writer:
    """Writes a function. A register is an `int`, and an array among operands is a constant."""

    def __init__(self, count, name="main"):
        self.name = name
        self.arguments = list(range(count))
        self.types = [ir.TENSOR_TYPE] * count
        self.ops = []

    def kernel(self, name, operands, types, attributes=(), regions=()):
        operands = tuple(map(self.register, operands))
        results = tuple(range(len(self.types), len(self.types) + len(types)))
        self.types += types
        self.ops.append(ir.Op(name, operands, results, dict(attributes), tuple(regions)))
        return results[0] if len(results) == 1 else results

    def register(self, operand):
        if type(operand) is int:
            return operand
        proto = {"serialized_tensor_proto": ir.StringAttr(encode_tensor(np.asarray(operand)))}
        return self.kernel(f"{_FALLBACK}.const_tensor_proto", [], [ir.TENSOR_TYPE], proto)

    def op(self, name, /, *operands, results=1, **attributes):
        fields = {
            "device": attribute("/CPU:0"),
            "op_attrs": attribute([pair for pair in attributes.items() if pair[1] is not None]),
            "op_func_attrs": attribute([]),
            "op_key": attribute(0),
            "op_name": attribute(f"tf.{name}"),
        }
        return self.kernel(f"{_FALLBACK}.executeop", operands, [ir.TENSOR_TYPE] * results, fields)

    def predicate(self, tensor):
        return self.kernel(f"{_FALLBACK}.predicate", [tensor], ["i1"])

    def loop(self, body, condition, *state):
        fields = {"body_fn": ir.SymbolAttr(body), "parallel_iterations": attribute(1)}
        operands = [self.predicate(condition), *state]
        return self.kernel("tfrt.while", operands, [ir.TENSOR_TYPE] * len(state), fields)

    def cond(self, if_true, if_false, condition, *operands, results=1):
        fields = {"a_true_fn": ir.SymbolAttr(if_true), "b_false_fn": ir.SymbolAttr(if_false)}
        operands = [self.predicate(condition), *operands]
        return self.kernel("tfrt.cond", operands, [ir.TENSOR_TYPE] * results, fields)

    def function(self, *returns):
        returns = tuple(map(self.register, returns))
        arguments = tuple(self.types[: len(self.arguments)])
        results = tuple(self.types[register] for register in returns)
        return ir.Function(
            self.name, arguments, results, tuple(self.types), tuple(self.ops), returns
        )


def program(*functions):
    return ir.Program(functions)


def recurrence(steps, reads_back=False):
    """A recurrent layer over as many steps as its second argument says."""
    body = Writer(5, "body")
    step, state, outputs, inputs, limit = body.arguments
    x = body.op("TensorListGetItem", inputs, step, UNKNOWN, element_dtype=F32)
    mixed = body.op("MatMul", x, numbers(3, 20)), body.op("MatMul", state, numbers(20, 20))
    new = body.op("Tanh", body.op("AddV2", *mixed))
    written = body.op("TensorListSetItem", outputs, step, new, element_dtype=F32)
    if reads_back:  # The list as it was before this step, which an update in place would spoil.
        old = body.op("TensorListGetItem", outputs, step, np.int32([-1, 20]), element_dtype=F32)
        new = body.op("Sub", new, old)
    following = body.op("AddV2", step, ONE)
    again = body.predicate(body.op("Less", following, limit))
    main = Writer(3)
    rows = main.op("TensorListFromTensor", 0, UNKNOWN, element_dtype=F32)
    empty = main.op("TensorListReserve", UNKNOWN, np.int32(steps), element_dtype=F32)
    if reads_back:
        empty = main.op("TensorListSetItem", empty, ZERO, 2, element_dtype=F32)
    _, last, filled, *_ = main.loop("body", main.op("Less", ZERO, 1), ZERO, 2, empty, rows, 1)
    stacked = main.op("TensorListStack", filled, UNKNOWN, element_dtype=F32)
    picked = main.op("TensorListGather", filled, np.int32([1, 0]), UNKNOWN, element_dtype=F32)
    length = main.op("TensorListLength", filled)
    return program(
        body.function(following, new, written, inputs, limit, again),
        main.function(last, stacked, picked, length),
    )


_ends = itertools.cycle([True, True, False])


def guarded(shape, dtype):
    """An array of garbage that ends, or now and then starts, at a page which cannot be touched."""
    size, page = math.prod(shape) * np.dtype(dtype).itemsize, mmap.PAGESIZE
    length = -(-size // page) * page
    pages = np.frombuffer(mmap.mmap(-1, length + 2 * page), np.uint8)
    pages[:] = 0xFB
    for start in (0, page + length):
        address = ctypes.c_void_p(pages.ctypes.data + start)
        assert ctypes.CDLL(None).mprotect(address, page, 0) == 0
    start = page + (length - size) * next(_ends)
    return pages[start : start + size].view(dtype).reshape(shape)


def guarded_copy(array):
    copy = guarded(array.shape, array.dtype)
    copy[...] = array
    return copy


def general():
    """Kernels that take as an argument every number that they can, as after many shapes."""
    kernels = Kernels()
    kernels.history._varies = lambda name, value: True
    return kernels


class Compiled:
    """The last function of a program, compiled for operands like `samples`."""

    def __init__(self, source, samples, target=None, kernels=None):
        self.plan = Linker(source).link(source.functions[-1])
        graph = trace(self.plan, samples).graph
        with mock.patch.object(memory, "allocate", guarded):
            self.executable = Executable(graph, Arenas(), target=target, kernels=kernels)

    def native(self, *operands, helpers=0):
        with mock.patch.object(memory, "allocate", guarded):
            return self.executable.run(list(map(guarded_copy, operands)), helpers=helpers)

    def check(self, *operands, tolerance=2e-5, helpers=0):
        results = self.native(*operands, helpers=helpers)
        assert results is not None, "the code bailed out"
        assert_close(results, trace(self.plan, operands)[1], tolerance)


def assert_close(results, expected, tolerance=2e-5):
    assert [(r.dtype, r.shape) for r in results] == [(e.dtype, e.shape) for e in expected]
    for result, wanted in zip(results, expected, strict=True):
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(result, wanted, tolerance, tolerance)
        else:
            np.testing.assert_array_equal(result, wanted)
