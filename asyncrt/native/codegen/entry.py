"""The entry by which Python calls short code: a builtin function, in machine code too.

A call through ctypes takes longer than a small model does. The builtin checks its arguments by
reading NumPy's structs, has NumPy allocate the results, and returns them as a tuple. It returns
None if an argument is not exactly what the code was compiled for, or if the code bails out. It
holds the GIL throughout, so all entries can share one arena.
"""

import ctypes
import functools
import sysconfig
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from asyncrt.native.codegen import team
from asyncrt.native.codegen.builder import I8, I32, I64, POINTER, Builder, Function, Value
from asyncrt.native.codegen.driver import RUN
from asyncrt.native.graph.nodes import DType
from asyncrt.native.graph.views import Shape

ENTRY = "entry"

_METH_FASTCALL = 0x80
_CONTIGUOUS_AND_ALIGNED = 0x101
_NEW_FROM_DESCR = 94  # its place in the table of NumPy's C API


class Layout(NamedTuple):
    dtype: DType
    shape: Shape


class _Array(ctypes.Structure):
    """The start of NumPy's `PyArrayObject`."""

    _fields_ = (
        ("references", ctypes.c_ssize_t),
        ("type", ctypes.c_void_p),
        ("data", ctypes.c_void_p),
        ("rank", ctypes.c_int),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.c_void_p),
        ("base", ctypes.c_void_p),
        ("dtype", ctypes.c_void_p),
        ("flags", ctypes.c_int),
    )


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


@functools.cache
def structs_are_as_expected() -> bool:
    """Whether this Python has a GIL, and this NumPy lays an array out as `_Array` does."""
    if ctypes.sizeof(ctypes.c_void_p) != 8 or sysconfig.get_config_var("Py_GIL_DISABLED"):
        return False
    array = np.zeros((2, 3), np.float32)
    seen = _Array.from_address(id(array))
    expected = (id(np.ndarray), array.ctypes.data, 2, id(array.dtype))
    return (
        (seen.type, seen.data, seen.rank, seen.dtype) == expected
        and seen.shape[:2] == [2, 3]
        and seen.flags & _CONTIGUOUS_AND_ALIGNED == _CONTIGUOUS_AND_ALIGNED
    )


def canonical(dtype: DType) -> DType:
    """The one object for this dtype, which lives for ever, and which the entry compares with."""
    return np.dtype(dtype.name)


def _python_function(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


@functools.cache
def _new_from_descr() -> int:
    capsule = np._core._multiarray_umath._ARRAY_API  # type: ignore[attr-defined]
    table = ctypes.POINTER(ctypes.c_void_p)
    open_capsule = _python_function(
        "PyCapsule_GetPointer", table, ctypes.py_object, ctypes.c_char_p
    )
    return int(open_capsule(capsule, None)[_NEW_FROM_DESCR])


def as_builtin(address: int, owner: object) -> Callable[..., Any]:
    """Wrap a compiled entry. The builtin keeps `owner` alive, which must keep the code alive."""
    definition = _MethodDef(b"native_region", address, _METH_FASTCALL, None)
    parameters = (ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    create = _python_function("PyCFunction_NewEx", ctypes.py_object, *parameters)
    builtin: Callable[..., Any] = create(ctypes.addressof(definition), (definition, owner), None)
    return builtin


def emit_entry(
    inputs: Sequence[Layout], outputs: Sequence[Layout], arena: int, fuel: int, calls: int
) -> Function:
    """`PyObject *entry(PyObject *self, PyObject **arguments, Py_ssize_t count)`."""
    builder = Builder(POINTER, POINTER, POINTER, I64)
    _, arguments, count = builder.parameters
    miss, discard, failed, no_memory = (builder.label() for _ in range(4))
    tensors = builder.stack(POINTER, len(inputs) + len(outputs))
    board = builder.stack(I64, team.BOARD_FIELDS)
    builder.leave_unless(count.equals(len(inputs)), miss)
    for place, layout in enumerate(inputs):
        array = arguments.offset(place, POINTER).load(POINTER)
        _check(array, layout, miss)
        tensors.offset(place, POINTER).store(array.offset(_Array.data.offset).load(POINTER))

    results = builder.call(POINTER, _api(builder, "PyTuple_New"), count.like(len(outputs)))
    builder.leave_unless(results.differs(0), no_memory)
    for place, layout in enumerate(outputs):
        array = _allocate(builder, layout)
        builder.leave_unless(array.differs(0), failed)
        builder.call(I32, _api(builder, "PyTuple_SetItem"), results, count.like(place), array)
        data = array.offset(_Array.data.offset).load(POINTER)
        tensors.offset(len(inputs) + place, POINTER).store(data)
    team.write(board, team.Field.STOPPED, count.like(0))
    finished = builder.call(I8, RUN, tensors, tensors.like(arena), board, count.like(fuel))
    builder.leave_unless(finished.differs(0), discard)
    tensors.like(calls).store(tensors.like(calls).load(I64) + 1)
    builder.ret(results)

    for label, following in ((discard, miss), (failed, no_memory)):
        builder.start(label)
        builder.call_void(_api(builder, "Py_DecRef"), results)
        builder.jump(following)
    builder.start(miss)
    builder.ret(_new_reference(builder, None))
    builder.start(no_memory)
    builder.ret(results.like(0))
    return builder.finish()


def _api(builder: Builder, name: str) -> Value:
    address = ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value
    assert address is not None
    return builder.constant(POINTER, address)


def _new_reference(builder: Builder, immortal: object) -> Value:
    pointer = builder.constant(POINTER, id(immortal))
    builder.call_void(_api(builder, "Py_IncRef"), pointer)
    return pointer


def _check(array: Value, layout: Layout, miss: str) -> None:
    """Each field is read only once the ones before have shown that it exists."""
    builder = array.builder
    builder.leave_unless(array.offset(_Array.type.offset).load(I64).equals(id(np.ndarray)), miss)
    dtype = array.offset(_Array.dtype.offset).load(I64)
    rank, flags = (array.offset(field.offset).load(I32) for field in (_Array.rank, _Array.flags))
    fits = dtype.equals(id(canonical(layout.dtype))) & rank.equals(len(layout.shape))
    plain = (flags & _CONTIGUOUS_AND_ALIGNED).equals(_CONTIGUOUS_AND_ALIGNED)
    builder.leave_unless(fits & plain, miss)
    shape = array.offset(_Array.shape.offset).load(POINTER)
    for axis, size in enumerate(layout.shape):
        builder.leave_unless(shape.offset(axis, I64).load(I64).equals(size), miss)


def _allocate(builder: Builder, layout: Layout) -> Value:
    shape = builder.stack(I64, len(layout.shape) + 1)
    for axis, size in enumerate(layout.shape):
        shape.offset(axis, I64).store(builder.constant(I64, size))
    dtype = _new_reference(builder, canonical(layout.dtype))  # NumPy takes this reference over.
    rank, null = builder.constant(I32, len(layout.shape)), shape.like(0)
    arguments = (shape.like(id(np.ndarray)), dtype, rank, shape, null, null, rank.like(0), null)
    return builder.call(POINTER, shape.like(_new_from_descr()), *arguments)
