"""Version 1's loops, which are cycles in the graph, as While nodes.

A loop is a frame. Each of its variables goes round these nodes, and each value that stays the same
comes in through an Enter alone:

    Enter -> Merge -> Switch on the LoopCond -> (the step) -> NextIteration -> back to the Merge
                        `-> Exit

So the condition is the cut from the Merges to the LoopCond, and the step is the cut from the
Switches to the NextIterations. Once every Exit reads from a While, no cycle can be reached.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from asyncrt.formats.tensorflow.definitions import Cut, Definition, Tensor
from asyncrt.formats.tensorflow.graph import WHILE


def plain_op(definition: Definition) -> str:
    """Return the op, where `RefSwitch` and the like count as their twins for values."""
    return definition.op.removeprefix("Ref")


def contract_loops(definitions: Mapping[str, Definition]) -> Mapping[str, Definition]:
    """Return the nodes with a While for each frame, and an Identity of its output for each Exit."""
    frames = defaultdict(list)
    for definition in definitions.values():
        if plain_op(definition) == "Enter":
            if len(definition.inputs) != 1 or "frame_name" not in definition.attr:
                raise definition.error("it needs one input and a frame_name")
            frames[definition.attr["frame_name"].s].append(definition)
    if not frames:
        return definitions
    contracted = dict(definitions)
    wiring = _Wiring(definitions)
    for enters in frames.values():
        contracted.update((new.name, new) for new in wiring.contract(enters))
    return contracted


class _Wiring:
    def __init__(self, definitions: Mapping[str, Definition]) -> None:
        self._definitions = definitions
        self._readers: dict[tuple[Tensor, str], list[Definition]] = defaultdict(list)
        for definition in definitions.values():
            for tensor in definition.inputs:
                self._readers[tensor, plain_op(definition)].append(definition)

    def _producer(self, tensor: Tensor, op: str) -> Definition | None:
        found = self._definitions.get(tensor[0])
        return found if found and plain_op(found) == op and len(found.inputs) == 1 else None

    def _cycle(self, enter: Definition) -> tuple[Definition, Definition] | None:
        """Return the Merge and the NextIteration of a loop variable."""
        for merge in self._readers[(enter.name, 0), "Merge"]:
            for tensor in merge.inputs:
                if back := self._producer(tensor, "NextIteration"):
                    return merge, back
        return None

    def contract(self, enters: list[Definition]) -> list[Definition]:
        enters.sort(key=lambda enter: enter.position)
        name = f"{enters[0].name}:loop"  # No node's own name has a colon.
        conditions: set[Tensor] = set()
        tested: list[list[Tensor]] = []
        stepped: list[list[Tensor]] = []
        following: list[Tensor] = []
        exits = []
        for index, enter in enumerate(enters):
            merge, back = self._cycle(enter) or (enter, enter)
            current = (merge.name, 0)
            tested.append([current])
            stepped.append([current])
            following.append((back.name, 0))
            for switch in self._readers[current, "Switch"]:
                if switch.inputs[0] == current and self._producer(switch.inputs[-1], "LoopCond"):
                    conditions.add(switch.inputs[-1])
                    stepped[-1].append((switch.name, 1))
                    for leave in self._readers[(switch.name, 0), "Exit"]:
                        exits.append(
                            replace(leave, op="Identity", inputs=[(name, index)], controls=[])
                        )
        if len(conditions) != 1 or not exits:
            raise enters[0].error("its loop needs one LoopCond and an Exit")
        loop = Definition(
            name,
            WHILE,
            inputs=[enter.inputs[0] for enter in enters],
            controls=[control for enter in enters for control in enter.controls],
            attr={},
            position=min(leave.position for leave in exits),
            cuts=(Cut(tested, list(conditions)), Cut(stepped, following)),
        )
        return [loop, *exits]
