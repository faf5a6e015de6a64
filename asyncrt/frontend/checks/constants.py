"""The checks of a finished trace's constants, which all of its calls will share."""

import io
from collections.abc import Iterator, Mapping
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from asyncrt.frontend.checks.findings import IN_ASYNC_DEF, Finding, Findings, TraceError
from asyncrt.frontend.checks.leaks import Unusable, reachable, reaches_traced
from asyncrt.frontend.checks.literals import LiteralWatch, contents_of, find_literals
from asyncrt.frontend.graph import Node
from asyncrt.frontend.traced import Traced

_GENERATOR = (
    "is made once, while tracing, and the first call uses it up; build a list, use asyncrt.map, "
    f"or {IN_ASYNC_DEF}"
)
_RUN_ONCE = {
    CoroutineType: "a coroutine is made once, while tracing, and nothing awaits it; declare its "
    f"`async def` with @kernel, or {IN_ASYNC_DEF}",
    GeneratorType: f"a generator {_GENERATOR}",
    AsyncGeneratorType: f"a generator {_GENERATOR}",
}


def fingerprint(constant: Any) -> int:
    """Return a number that changes when a container does, without keeping its items alive."""
    return hash(tuple(map(id, contents_of(constant) or ())))


def check_unchanged(findings: Findings, fingerprints: Mapping[Node, int]) -> None:
    for node, earlier in fingerprints.items():
        if node.location and fingerprint(node.attributes["value"]) != earlier:
            findings.add(
                node.location,
                f"the body changes this {type(node.attributes['value']).__name__} after it has "
                "passed it, and the kernel runs later and sees the change; pass a copy",
            )


def check_literals(findings: Findings, nodes: list[Node]) -> LiteralWatch:
    """Warn of the literals that one call uses up, and return a watch on those it could change."""
    watch = LiteralWatch()
    named = [(node, name) for node in nodes for name in node.attributes]
    found = find_literals([(node.attributes, name) for node, name in named])
    for (node, name), literals in zip(named, found, strict=True):
        if node.location is None:
            continue
        for literal in literals:
            kind = type(literal)
            if kind in _RUN_ONCE:
                findings.add(node.location, _RUN_ONCE[kind])
                if literal is node.attributes[name] and reaches_traced(literal):
                    node.attributes[name] = Unusable(_RUN_ONCE[kind], node.location)
                    getattr(literal, "close", bool)()  # Python would say it was never awaited.
            elif issubclass(kind, Iterator) and not issubclass(kind, io.IOBase):
                findings.add(node.location, f"an iterator {_GENERATOR}")
            else:
                message = (
                    f"a call has changed a {type(node.attributes[name]).__name__} that is made "
                    "once, while tracing, so later calls see the change; copy it or make it "
                    "inside the kernel, or make it a global if calls are meant to share it"
                )
                watch.add(literal, Finding(node.location, findings.module, message))
    return watch


def refuse_hidden_stand_ins(
    findings: Findings, nodes: list[Node], kernels: Mapping[str, Any], owners: Mapping[int, Any]
) -> None:
    """Raise `TraceError` if a constant or a kernel holds a stand-in.

    `owners` are the instances whose methods were traced, by id. A method may well keep a traced
    value on `self` and pass `self` to kernels that never read it, so that is only a warning.
    """
    seen: set[int] = set()
    for node in nodes:
        for root in [*node.attributes.values(), kernels.get(node.name)]:
            for thing in reachable(root, seen, owners):
                if type(thing) is Traced:
                    raise TraceError(_describe_hidden(node, root, kernels), node.location)
                if id(thing) in owners and node.location and reaches_traced(thing):
                    findings.add(
                        node.location,
                        "`self` holds a traced value, which no kernel can read; keep it in a "
                        "local variable, and pass it as an argument",
                    )


def _describe_hidden(node: Node, root: Any, kernels: Mapping[str, Any]) -> str:
    if root is kernels.get(node.name):
        name = node.name.partition("#")[0]
        return f"{name} refers to a traced value of the body; pass it as a positional argument"
    return (
        f"a traced value is inside a {type(root).__name__}, where it cannot be resolved; build "
        "that inside a @kernel, or use a tuple, list, dict, set or dataclass that is complete "
        "when it is passed"
    )
