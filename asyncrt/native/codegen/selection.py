"""The kernel that finds the largest integers of each row.

The best so far are one sorted vector. A key is inserted without a branch: each lane becomes the
larger of itself and the smaller of the key and the lane before it. Where more are wanted than one
such vector holds, each further pass over the row finds the largest below those already found.
"""

from asyncrt.native.codegen import vectors
from asyncrt.native.codegen.builder import I64, Builder, Function, Type, Value
from asyncrt.native.codegen.nests import KERNEL_PARAMETERS
from asyncrt.native.graph import INT64
from asyncrt.native.schedule.statements import Selection
from asyncrt.native.target import Target, power_of_two

_LOWEST, _HIGHEST = -(1 << 63), (1 << 63) - 1
_KEPT_BY_A_PASS = 32
_CHUNK = 8  # keys that are skipped together if none of them is among the best so far


def emit_selection(selection: Selection, target: Target) -> Function:
    builder = Builder(None, *KERNEL_PARAMETERS)
    table, begin, end = builder.parameters
    results, keys = (table.offset(place, table.type).load(table.type) for place in range(2))
    passes, rest = divmod(selection.kept, _KEPT_BY_A_PASS)

    def select(row: Value, _: object) -> None:
        source = keys.offset(row * selection.length, I64)
        destination = results.offset(row * selection.kept, I64)

        def one_pass(number: Value, ceiling: Value | None, kept: int) -> Value:
            best = _largest_below(source, selection.length, ceiling, kept)
            address = destination.offset(number * _KEPT_BY_A_PASS, I64)
            vectors.store(address, best.resize(kept), 1, target)
            return best.shuffle([kept - 1])

        ceiling = None
        if passes:
            first = [builder.constant(I64, _HIGHEST)]
            (ceiling,) = builder.count(
                0, passes, lambda number, last: [one_pass(number, last[0], _KEPT_BY_A_PASS)], first
            )
        if rest:
            one_pass(builder.constant(I64, passes), ceiling, rest)

    builder.count(begin, end, select)
    builder.ret()
    return builder.finish()


def _largest_below(keys: Value, length: int, ceiling: Value | None, kept: int) -> Value:
    builder, lanes = keys.builder, max(2, power_of_two(kept))
    type = Type.of(INT64, lanes)
    best = builder.stack(I64, lanes)
    best.store(builder.constant(type, _LOWEST))

    def read(address: Value, count: int) -> Value:
        key = address.load(I64.times(count))
        return key if ceiling is None else (key < ceiling).select(key, _LOWEST)

    def insert(first: Value, count: int) -> None:
        ranked = best.load(type)
        for place in range(count):
            before = ranked.shuffle([lanes, *range(lanes - 1)], ranked.like(_HIGHEST))
            key = read(first.offset(place, I64), 1)
            ranked = ranked.intrinsic("smax", before.intrinsic("smin", key))
        best.store(ranked)

    def chunk(number: Value, _: object) -> None:
        first = keys.offset(number * _CHUNK, I64)
        better = read(first, _CHUNK) > best.offset(kept - 1, I64).load(I64)
        with builder.when(better.cast("bitcast", Type("u", _CHUNK)).differs(0)):
            insert(first, _CHUNK)

    chunks, rest = divmod(length, _CHUNK)
    if chunks:
        builder.count(0, chunks, chunk)
    insert(keys.offset(chunks * _CHUNK, I64), rest)
    return best.load(type)
