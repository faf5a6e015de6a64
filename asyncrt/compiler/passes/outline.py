"""Outlines a function's tensor regions: each becomes one op, whose body holds the ops it replaces.

A region starts once all its operands are there, and gives all its results at once. So two ops can
share a region only if no path between them passes through an op that stays outside. Each op gets
a *stage*, which rises by one after every such op, and the native ops of a stage form a region.
An op takes the latest stage that it can, which makes the regions few and large.

Waiting for a built-in op costs little, but a user's kernel may take any time. So ops also share a
region only if they depend on the same late ops, and none waits for a value that it does not need.
An argument may be late too, so an op waits only for those that all the results it feeds wait for.
"""

import dataclasses
import functools
import heapq
import operator
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from asyncrt import ir
from asyncrt.compiler.passes.eligibility import Role, Surveyor, Verdict

REGION = "asyncrt.region"

_FEWEST_OPS = 3  # in a region that has no heavy one


class _Key(NamedTuple):
    stage: int
    late: int  # a bit for each late op that the op depends on
    arguments: int  # a bit for each argument that it may as well wait for


class Outline(NamedTuple):
    function: ir.Function
    # These two know ops by their places in the original function.
    regions: list[list[int]]
    reasons: dict[int, str]  # why a TensorFlow op stays outside


def outline_regions(function: ir.Function, surveyor: Surveyor) -> Outline:
    """The function comes back as it is if it has no region."""
    if function.kind != "async" or ir.TENSOR_TYPE not in function.register_types:
        return Outline(function, [], {})
    return _Outliner(function, surveyor).outline()


class _Outliner:
    """Ops are known by their places in the function."""

    def __init__(self, function: ir.Function, surveyor: Surveyor) -> None:
        self._function = function
        self._ops = function.ops
        self._verdicts, lists = surveyor.survey(function)
        self._producer = {r: place for place, op in enumerate(self._ops) for r in op.results}
        self._readers: dict[int, list[int]] = defaultdict(list)
        for place, op in enumerate(self._ops):
            for register in op.operands:
                self._readers[register].append(place)
        self._returned = set(function.returns)
        # Only tensors pass between NumPy and machine code.
        scalars = [r for r, type_ in enumerate(function.register_types) if type_ != ir.TENSOR_TYPE]
        self._private = {r for r in (*lists, *scalars) if not self._is(Role.CONSTANT, r)}

    def _is(self, role: Role, register: int) -> bool:
        return register in self._producer and self._verdicts[self._producer[register]].role is role

    def _is_native(self, place: int) -> bool:
        return self._verdicts[place].role is Role.NATIVE

    def _is_used(self, place: int) -> bool:
        return any(self._readers[r] or r in self._returned for r in self._ops[place].results)

    def outline(self) -> Outline:
        self._keep_outside([p for p in range(len(self._ops)) if not self._is_used(p)], "")
        while crossing := self._crossing(keys := self._keys()):
            self._keep_outside(crossing, "its list or its condition is also used outside")
        groups = defaultdict(list)
        for place, key in keys.items():
            groups[key].append(place)
        regions = [
            places
            for places in groups.values()
            if len(places) >= _FEWEST_OPS or any(self._verdicts[p].heavy for p in places)
        ]
        return self._rewrite(regions)

    def _keep_outside(self, places: Iterable[int], reason: str) -> None:
        for place in filter(self._is_native, places):
            self._verdicts[place] = Verdict(Role.PROMPT, reason)

    def _keys(self) -> dict[int, _Key]:
        """The region of each native op."""
        # A model's inputs count as arriving together, so that it is one region if it can be.
        apart = ir.SIGNATURE_OUTPUTS not in self._function.attributes
        ready = {r: _Key(0, 0, apart << r) for r in range(len(self._function.argument_types))}
        keys, count = [], 0
        for op, verdict in zip(self._ops, self._verdicts, strict=True):
            stage = late = arguments = 0
            for each in map(ready.__getitem__, op.operands):
                stage, late = max(stage, each.stage), late | each.late
                arguments |= each.arguments
            keys.append(_Key(stage, late, arguments))
            if verdict.role is Role.LATE:
                late, count = late | 1 << count, count + 1
            outside = verdict.role in (Role.PROMPT, Role.LATE)
            ready.update(dict.fromkeys(op.results, _Key(stage + outside, late, arguments)))
        last = max((key.stage for key in ready.values()), default=0)
        for place, op in reversed(list(enumerate(self._ops))):
            readers = {keys[reader] for r in op.results for reader in self._readers[r]}
            stage = min((key.stage for key in readers), default=last) - (not self._is_native(place))
            keys[place] = keys[place]._replace(stage=stage)
            if readers and self._is_native(place) and self._returned.isdisjoint(op.results):
                shared = functools.reduce(operator.and_, [key.arguments for key in readers])
                keys[place] = keys[place]._replace(arguments=shared)
            if self._is_native(place) and len(readers) == 1 and self._private & {*op.results}:
                (keys[place],) = readers
        for place, op in enumerate(self._ops):  # What only reads a list joins the list's maker.
            varying = [r for r in op.operands if not self._is(Role.CONSTANT, r)]
            if (
                len(varying) == 1
                and varying[0] in self._private
                and self._is(Role.NATIVE, *varying)
            ):
                keys[place] = keys[self._producer[varying[0]]]
        return {place: key for place, key in enumerate(keys) if self._is_native(place)}

    def _crossing(self, keys: dict[int, _Key]) -> list[int]:
        """The native ops that would pass a private value into or out of their region."""
        crossing = []
        for register in self._private:
            places = [self._producer.get(register, -1), *self._readers[register]]
            if register in self._returned or len(set(map(keys.get, places))) > 1:
                crossing += [place for place in places if place in keys]
        return crossing

    def _rewrite(self, regions: list[list[int]]) -> Outline:
        moved = {place for places in regions for place in places}
        kept = {place: op for place, op in enumerate(self._ops) if place not in moved}
        if regions:
            kept |= {places[0]: self._region(places) for places in regions}
            needed = {*self._returned}
            for place in sorted(kept, reverse=True):
                op = kept[place]
                copied = self._verdicts[place].role is Role.CONSTANT and self._is_used(place)
                if copied and needed.isdisjoint(op.results):
                    del kept[place]
                else:
                    needed.update(op.operands)
        function = self._function
        if regions:
            arguments, ops = range(len(function.argument_types)), map(kept.get, _in_order(kept))
            function = _renumbered(function, arguments, filter(None, ops), function.returns)
        reasons = {place: each.reason for place, each in enumerate(self._verdicts) if each.reason}
        return Outline(function, regions, reasons)

    def _region(self, places: list[int]) -> ir.Op:
        inside, pending = set(places), [r for place in places for r in self._ops[place].operands]
        while pending:
            register = pending.pop()
            if self._is(Role.CONSTANT, register) and self._producer[register] not in inside:
                inside.add(self._producer[register])
                pending += self._ops[self._producer[register]].operands
        ops = [self._ops[place] for place in sorted(inside)]
        read = dict.fromkeys(register for op in ops for register in op.operands)
        operands = tuple(
            register for register in read if self._producer.get(register) not in inside
        )
        results = tuple(
            register
            for place in places
            for register in self._ops[place].results
            if register in self._returned or not inside.issuperset(self._readers[register])
        )
        nameless = dataclasses.replace(self._function, name="", attributes={}, argument_names=())
        body, first = _renumbered(nameless, operands, ops, results), self._ops[places[0]]
        return ir.Op(REGION, operands, results, {}, (body,), first.location, first.position)


def _in_order(ops: dict[int, ir.Op]) -> list[int]:
    """The places of `ops`, each after those whose results it reads, and else as they were."""
    producer = {register: place for place, op in ops.items() for register in op.results}
    waiting, followers = {}, defaultdict(list)
    for place, op in ops.items():
        earlier = {producer[register] for register in op.operands if register in producer}
        waiting[place] = len(earlier)
        for other in earlier:
            followers[other].append(place)
    ready, order = sorted(place for place, count in waiting.items() if not count), []
    while ready:
        order.append(heapq.heappop(ready))
        for follower in followers[order[-1]]:
            waiting[follower] -= 1
            if not waiting[follower]:
                heapq.heappush(ready, follower)
    assert len(order) == len(ops), "the regions depend on each other"
    return order


def _renumbered(
    function: ir.Function, arguments: Sequence[int], ops: Iterable[ir.Op], returns: Sequence[int]
) -> ir.Function:
    """A function like `function`, of some of its registers and of ops that use those."""
    numbers = {old: new for new, old in enumerate(arguments)}
    body = []
    for op in ops:
        operands, first = tuple([numbers[register] for register in op.operands]), len(numbers)
        numbers.update(zip(op.results, range(first, first + len(op.results)), strict=True))
        body.append(op._replace(operands=operands, results=tuple(range(first, len(numbers)))))
    types = function.register_types
    return dataclasses.replace(
        function,
        argument_types=tuple([types[register] for register in arguments]),
        result_types=tuple([types[register] for register in returns]),
        register_types=tuple([types[register] for register in numbers]),
        ops=tuple(body),
        returns=tuple([numbers[register] for register in returns]),
    )
