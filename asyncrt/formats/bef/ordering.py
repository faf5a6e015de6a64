"""Puts kernels in dependency order. BEF allows any order and any numbering; the IR does not."""

import heapq
from collections.abc import Callable, Sequence

from asyncrt.ir import Op
from asyncrt.values.errors import ProgramError

Refuse = Callable[[str, int], ProgramError]  # builds an error at the op of that index


def is_in_order(ops: Sequence[Op], argument_count: int, register_count: int) -> bool:
    """Whether the registers are numbered as they are defined, and used only after that."""
    defined = argument_count
    for op in ops:
        for register in op.operands:
            if register >= defined:
                return False
        for register in op.results:
            if register != defined:
                return False
            defined += 1
    return defined == register_count


def reorder(
    ops: Sequence[Op], arguments: Sequence[int], register_count: int, refuse: Refuse
) -> tuple[list[Op], dict[int, int]]:
    """Return the ops in order and renumbered, and the new number of each register."""
    numbers = {register: number for number, register in enumerate(arguments)}
    producers: dict[int, int] = {}
    for index, op in enumerate(ops):
        for register in op.results:
            if register >= register_count:
                raise refuse(f"result register {register} is out of range", index)
            if register in producers or register in numbers:
                raise refuse(f"register {register} is defined twice", index)
            producers[register] = index

    users: list[list[int]] = [[] for _ in ops]
    waiting = [0] * len(ops)
    for index, op in enumerate(ops):
        for register in op.operands:
            if register in producers:
                users[producers[register]].append(index)
                waiting[index] += 1
            elif register not in numbers:
                raise refuse(f"operand register {register} is out of range or undefined", index)

    ordered = []
    ready = [index for index, count in enumerate(waiting) if not count]  # sorted, so a heap
    while ready:
        index = heapq.heappop(ready)
        op = ops[index]
        results = tuple(numbers.setdefault(register, len(numbers)) for register in op.results)
        ordered.append(
            op._replace(operands=tuple(numbers[r] for r in op.operands), results=results)
        )
        for user in users[index]:
            waiting[user] -= 1
            if not waiting[user]:
                heapq.heappush(ready, user)

    if len(ordered) < len(ops):
        index = _find_cycle(ops, producers, numbers, waiting.index(max(waiting)))
        raise refuse(f"kernel {ops[index].name!r} is in a cycle: it needs its own result", index)
    return ordered, numbers


def _find_cycle(
    ops: Sequence[Op], producers: dict[int, int], defined: dict[int, int], index: int
) -> int:
    """Follow missing operands back from an op that never became ready, until one repeats."""
    seen = set()
    while index not in seen:
        seen.add(index)
        index = next(producers[r] for r in ops[index].operands if r not in defined)
    return index
