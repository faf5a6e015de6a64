"""What `recover` does to the chain of effects.

A `recover` *covers* the effects that its value is computed from. By the time that it is called they
are on the chain already, perhaps with later effects behind them, so ops are spliced in:

    charge -> py.repair -> tfrt.merge.chains -> ship
       |                          ^
       +-> py.handle -------------+

The repair mends the chain if the error is one that is recovered. The merge is there only for a
handler. It makes the later effects wait for the handler, and skips them if that raises.
"""

from collections.abc import Iterator

from asyncrt import ir
from asyncrt.frontend.graph import Node, Scope, Value

Kinds = tuple[type[BaseException], ...]
Errors = type[BaseException] | Kinds
_RECOVERS = ("py.recover", "py.handle")


def error_kinds(option: str, given: Errors, refusal: type[Exception]) -> Kinds:
    kinds = given if isinstance(given, tuple) else (given,)
    if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in kinds):
        raise refusal(f"{option}= takes an exception class or a tuple of them, not {given!r}")
    return kinds


def _sources(node: Node) -> Iterator[Node]:
    """Yield the nodes that the results of `node` are computed from."""
    values = [operand for operand in node.operands if operand.type != ir.CHAIN_TYPE]
    for value in filter(None, [*values, node.selector]):
        if value.node is not None:
            yield value.node
    if node.stands_for is not None:
        yield node.stands_for


def _splice(scope: Scope, effect: Node, node: Node, position: int) -> None:
    """Put `node` on the chain behind `effect` and its repairs, with that operand at `position`."""
    before = effect.repairs[-1] if effect.repairs else effect
    node.results = before.results[:1]  # It takes over the value that later effects wait for.
    before.results = [Value(scope, ir.CHAIN_TYPE), *before.results[1:]]
    node.operands.insert(position, before.results[0])
    scope.nodes.append(node)


def repair_covered(scope: Scope, value: Value, kinds: Kinds) -> None:
    """Follow each effect that `value` is computed from with an op that mends its chain."""
    stack = [value.node] if value.node else []
    while stack:
        node = stack.pop()
        if kinds not in node.repaired_for:
            node.repaired_for.add(kinds)
            stack += _sources(node)
            if node.is_effect:
                repair = Node("py.repair", node.operands[:1], {"on": kinds}, [], node.location)
                _splice(scope, node, repair, 1)
                node.repairs.append(repair)


def hidden_chains(scope: Scope, value: Value) -> list[Value]:
    """Return the chains of the covered effects that could fail without failing `value`.

    A kernel's value fails with its chain, but that of a branch, loop or call need not. Nor does a
    `recover` inside `value` pass on the error of a default that it did not need.
    """
    found: set[Node] = set()
    seen = set()
    stack = [(value.node, True)] if value.node and scope.effects else []
    while stack:
        node, strict = entry = stack.pop()
        if entry in seen:
            continue
        seen.add(entry)
        calls = node.regions or node.selector or "callee" in node.attributes
        if node.is_effect and (calls or not strict):
            found.add(node)
        if node.name not in _RECOVERS:
            stack += [(source, strict) for source in _sources(node)]
        else:  # It has seen to the effects behind its own value.
            others = node.operands[1 + node.is_effect :]
            stack += [(operand.node, False) for operand in others if operand.node]
    # Of several errors the last operand's wins, and in Python the first effect's would.
    return [effect.results[0] for effect in reversed(scope.effects) if effect in found]


def wait_for_handler(scope: Scope, handled: Value) -> None:
    """Make the effects after those that the handler's op needs wait for its result."""
    handle = handled.node
    assert handle is not None
    attempt = handle.operands[handle.is_effect].node
    if not handle.is_effect and not (attempt and _last_effects(scope, attempt)):
        return
    position = max(map(scope.effects.index, _last_effects(scope, handle)))
    merge = Node("tfrt.merge.chains", [handled], {}, [], handle.location, is_effect=True)
    _splice(scope, scope.effects[position], merge, 0)
    scope.effects.insert(position + 1, merge)
    handle.stands_for = merge


def _last_effects(scope: Scope, node: Node) -> list[Node]:
    """Return the effects that `node` is or needs, less those that others of them need."""
    found, seen, stack = [], {node}, [node] if scope.effects else []
    while stack:
        node = stack.pop()
        if node.stands_for is not None or node.is_effect:
            found.append(node.stands_for or node)
        else:
            sources = set(_sources(node)) - seen
            seen |= sources
            stack += sources
    return found
