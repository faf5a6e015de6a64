"""The fingerprints of a tensor of strings: by machine code once it is ready, until then by NumPy.

The code reads each `bytes` object where it lies, so nothing is joined or copied. It is built from
the formulas in `farmhash`, applied to the IR's values.
"""

import functools
import time
from collections.abc import Callable

import numpy as np

from asyncrt.native.codegen.builder import I64, POINTER, Builder, Function, Type, Value
from asyncrt.native.routines import Routine
from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body
from asyncrt_kernels.tf import farmhash
from asyncrt_kernels.tf.strings import in_chunks
from asyncrt_kernels.tf.support import Tensor

_U64 = Type("u", 64)
# Every object's header ends with its type. In a `bytes`, the size follows it. The size of an empty
# one counts the zero that ends the contents, which is how to find their start.
_TYPE, _SIZE, _CONTENTS = object.__basicsize__ - 8, object.__basicsize__, bytes.__basicsize__ - 1
_DATA = object.__basicsize__  # In an array, the address of the elements follows the header.


def _emit_hash(contents: Value, size: Value, result: Value) -> None:
    builder = contents.builder

    def read(offset: Value | int, count: int) -> Value:
        type = Type("u", 8 * count)
        return builder.emit(type, f"load {type}, {contents.offset(offset)}, align 1").convert(_U64)

    def next_block(index: Value, state: list[Value]) -> list[Value]:
        return farmhash.mix_block(read, index * farmhash.BLOCK, state)

    done = builder.label()
    for longest, formula in farmhash.FORMULAS.items():
        longer = builder.label()
        builder.leave_unless(size <= longest, longer)
        result.store(formula(read, size))
        builder.jump(done)
        builder.start(longer)
    blocks = ((size - 1) / farmhash.BLOCK).convert(I64)
    state = builder.count(0, blocks, next_block, farmhash.first_state(read, size))
    result.store(farmhash.finish(read, size, state))
    builder.jump(done)
    builder.start(done)


def _emit() -> Function:
    """`hash(strings, count, hashes)`, on arrays of 1 or more. It gives 0 if one is no `bytes`."""
    builder = Builder(I64, POINTER, I64, POINTER)
    strings, count, results = builder.parameters
    objects, hashes = (array.offset(_DATA).load(POINTER) for array in (strings, results))
    refuse = builder.label()

    def step(index: Value, _: list[Value]) -> None:
        string = objects.offset(index, POINTER).load(POINTER)
        builder.leave_unless(string.offset(_TYPE).load(I64).equals(id(bytes)), refuse)
        size = string.offset(_SIZE).load(_U64)
        _emit_hash(string.offset(_CONTENTS), size, hashes.offset(index, I64))

    builder.count(0, count, step)
    builder.ret(count.like(1))
    builder.start(refuse)
    builder.ret(count.like(0))
    return builder.finish()


ROUTINE = Routine(_emit, parameters=3)


def _by_code(code: Callable[..., int], strings: Tensor) -> Tensor:
    hashes = np.empty(len(strings), np.uint64)
    if code(id(strings), len(strings), id(hashes)):
        return hashes
    return farmhash.fingerprints(strings)


def _by_either(strings: Tensor) -> Tensor:
    if ROUTINE.code is not None and strings.size and strings.dtype == object:
        # `ravel` copies a strided view, so the code can take the pointers to be adjacent.
        hashes = in_chunks(functools.partial(_by_code, ROUTINE.code), strings.ravel())
        return hashes.reshape(strings.shape)
    started = time.perf_counter()
    hashes = farmhash.fingerprints(strings)
    ROUTINE.missed(time.perf_counter() - started)
    return hashes


def fingerprinter(site: Site) -> Body:
    """A function from strings to their fingerprints, as uint64."""
    return _by_either if site.native else farmhash.fingerprints
