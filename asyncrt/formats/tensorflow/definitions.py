"""The nodes of a GraphDef or FunctionDef as the file has them: by name, unordered, with cycles."""

import heapq
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from asyncrt.formats.tensorflow.op_catalog import OpInfo, Output
from asyncrt.values.errors import ProgramError
from asyncrt.values.limits import MODEL_SIZE

Tensor: TypeAlias = tuple[str, int]  # a node's name, and which of its outputs
_TENSOR_NAME = re.compile(r"([^:]*)(?::(\w+))??(?::([0-9]{1,9}))?")


class Cut(NamedTuple):
    """The part of a graph that lies between some tensors and others."""

    parameters: Sequence[Sequence[Tensor]]  # for each, the tensors that it stands in for
    results: Sequence[Tensor]
    targets: Sequence[str] = ()  # nodes that run for their effects

    @property
    def fed(self) -> set[Tensor]:
        return {tensor for tensors in self.parameters for tensor in tensors}


@dataclass(slots=True)
class Definition:
    name: str
    op: str
    inputs: list[Tensor]
    controls: list[str]
    attr: Mapping[str, Any]  # of `AttrValue`s
    position: int  # in the file
    cuts: tuple[Cut, ...] = ()  # the condition and the step of a version 1 loop

    def error(self, message: str) -> ProgramError:
        return ProgramError(f"node {self.name!r} ({self.op}): {message}")


class Source:
    """Reads the nodes of one graph or function as they are needed, since most never are."""

    def __init__(
        self,
        nodes: Iterable[Any],
        describe: Callable[[str], OpInfo | None],
        parameters: Collection[str] = (),
    ) -> None:
        self._describe = describe
        self._parameters = parameters
        self._outputs: dict[str, list[Output]] = {}
        self._starts: dict[str, dict[str, int]] = {}
        self._definitions: dict[str, Definition] = {}
        self._positions: dict[str, int] = {}
        self.nodes: dict[str, Any] = {}
        for position, node in enumerate(nodes):
            if self.nodes.setdefault(node.name, node) is not node:
                raise ProgramError(f"two nodes are named {node.name!r}")
            self._positions[node.name] = position

    def __getitem__(self, name: str) -> Definition:
        if name not in self._definitions:
            node = self.node(name)
            inputs = [self.tensor(text) for text in node.input if text[:1] != "^"]
            controls = [text[1:] for text in node.input if text[:1] == "^"]
            # One that names a function's argument has nothing to wait for.
            controls = [c for c in controls if c in self.nodes or c not in self._parameters]
            position = self._positions[name]
            self._definitions[name] = Definition(
                name, node.op, inputs, controls, node.attr, position
            )
        return self._definitions[name]

    def node(self, name: str) -> Any:
        if name not in self.nodes:
            import difflib

            nearest = difflib.get_close_matches(name[:200], list(self.nodes)[:5000], n=1)
            hint = f"; did you mean {nearest[0]!r}?" if nearest else ""
            raise ProgramError(f"the graph has no node named {name!r}{hint}")
        return self.nodes[name]

    def outputs(self, name: str) -> list[Output]:
        """Describe a node's outputs. For an op that nobody declares, those seen in use so far."""
        if name not in self._outputs:
            node = self.node(name)
            info = self._describe(node.op)
            try:
                outputs = self._outputs[name] = info.list_outputs(node.attr) if info else []
            except ProgramError as error:
                raise ProgramError(f"node {name!r} ({node.op}): {error.message}") from None
            self._starts[name] = {
                output.name: start for start, output in reversed(list(enumerate(outputs)))
            }
        return self._outputs[name]

    def tensor(self, text: str) -> Tensor:
        """Resolve a graph's `node` or `node:1`, or a function's `argument` or `node:output:1`."""
        match = _TENSOR_NAME.fullmatch(text)
        if match is None:
            raise ProgramError(f"{text!r} is not the name of a tensor")
        name, output, index = match[1], match[2] or "", int(match[3] or 0)
        if name in self._parameters and not output and not index:
            return name, -1  # A node may have the same name.
        outputs = self.outputs(name)
        if self._describe(self.nodes[name].op) is None:
            return name, self._undeclared_output(name, output, index)
        if output:
            index += self._starts[name].get(output, len(outputs))
        if index >= len(outputs):
            raise ProgramError(f"there is no tensor {text!r}: the node has {len(outputs)} outputs")
        return name, index

    def _undeclared_output(self, name: str, output: str, index: int) -> int:
        """Number the outputs as they are met, and keep their names for whoever runs the op."""
        outputs, starts = self._outputs[name], self._starts[name]
        if output:
            label = f"{output}:{index}"
            if label not in starts:
                starts[label] = len(outputs)
                outputs.append(Output(label, None))
            return starts[label]
        MODEL_SIZE.check(index, f"the number of outputs of {name!r}")
        outputs += [Output("", None)] * (index + 1 - len(outputs))
        return index


def reach(definitions: Source | Mapping[str, Definition], cut: Cut) -> dict[str, Definition]:
    """Return the nodes that must run for a cut."""
    fed = cut.fed
    replaced = {name for name, output in fed if output >= 0}
    stack = [*cut.targets, *(tensor[0] for tensor in cut.results if tensor not in fed)]
    reached: dict[str, Definition] = {}
    while stack:
        name = stack.pop()
        if name not in reached:
            definition = reached[name] = definitions[name]
            stack += (tensor[0] for tensor in definition.inputs if tensor not in fed)
            stack += (control for control in definition.controls if control not in replaced)
    return reached


def in_order(definitions: Mapping[str, Definition], fed: Collection[Tensor]) -> list[Definition]:
    """Sort nodes after those they depend on, and otherwise as the model's author wrote them."""
    waiting = {}
    followers = defaultdict(list)
    for name, definition in definitions.items():
        needed = {tensor[0] for tensor in definition.inputs if tensor not in fed}
        needed.update(control for control in definition.controls if control in definitions)
        waiting[name] = len(needed)
        for other in needed:
            followers[other].append(name)
    ready = sorted((definitions[name].position, name) for name in waiting if not waiting[name])
    ordered = []
    while ready:
        _, name = heapq.heappop(ready)
        ordered.append(definitions[name])
        for follower in followers[name]:
            waiting[follower] -= 1
            if not waiting[follower]:
                heapq.heappush(ready, (definitions[follower].position, follower))
    if len(ordered) < len(definitions):
        stuck = min((definitions[n] for n in waiting if waiting[n]), key=lambda d: d.position)
        raise stuck.error("it lies on a cycle, or after one")
    return ordered
