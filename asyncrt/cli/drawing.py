"""A program's graph in Graphviz's DOT: chains dashed, segments boxed, placement in colour."""

import subprocess
from collections.abc import Iterator

from asyncrt.cli.errors import UsageError
from asyncrt.cli.signatures import parameters, results
from asyncrt.cli.survey import CONSTANT, MISSING, Node, Survey, compiled_parts
from asyncrt.compiler.plan import Placement, Plan
from asyncrt.ir import CHAIN_TYPE, FloatAttr, IntAttr
from asyncrt.values.text import printable

_COLOURS = {
    Placement.INLINE.value: "#c7e9c0",
    Placement.ADAPTIVE.value: "#fff3b0",
    Placement.THREAD.value: "#fdbe85",
    Placement.BLOCKING.value: "#f7b6d2",
    Placement.TASK.value: "#aed4f0",
    Placement.DEVICE.value: "#cdbfe8",
    Placement.CONTROL.value: "#b8e6e0",
    CONSTANT: "#eeeeee",
    MISSING: "#ff8a80",
}
_LONGEST_LINE = 120
_MOST_RENDERED = 2000  # kernels; Graphviz's layout takes far more than linear time


def draw(survey: Survey) -> str:
    """Return the graph. Every identifier is a number of ours, and names appear only in labels."""
    numbers = {plan: number for number, plan in enumerate(survey.plans)}
    lines = [
        "digraph program {",
        'graph [compound=true, fontname="Helvetica", labeljust=l, nodesep=0.3, ranksep=0.35]',
        'node [fontname="Helvetica", fontsize=11, shape=box, style="filled,rounded"]',
        'edge [arrowsize=0.7, fontname="Helvetica", fontsize=10]',
    ]
    for plan in survey.plans:
        lines += _function(plan, survey.nodes[plan], numbers[plan])
    for plan in survey.plans:
        for index, node in enumerate(survey.nodes[plan]):
            for order, callee in enumerate(node.callees):
                # A region has no name to be found by, so a line leads to it.
                if not callee.name:
                    region = numbers[callee]
                    style = f"style=dotted, color=gray40, lhead=cluster_{region}, label={order}"
                    lines.append(f"f{numbers[plan]}_{index} -> f{region}_top [{style}]")
    return "\n".join([*lines, "}", ""])


def render_svg(survey: Survey) -> bytes:
    count = sum(map(len, survey.nodes.values()))
    if count > _MOST_RENDERED:
        raise UsageError(
            f"{count:,} kernels are too many to lay out (the most is {_MOST_RENDERED:,}): "
            "choose a --function, or write a .dot file"
        )
    try:
        done = subprocess.run(["dot", "-Tsvg"], input=draw(survey).encode(), capture_output=True)
    except FileNotFoundError:
        raise UsageError(
            "an .svg file needs Graphviz's `dot` on the PATH: install it, or write a .dot file"
        ) from None
    if done.returncode:
        raise UsageError(f"Graphviz failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def _function(plan: Plan, nodes: list[Node], number: int) -> Iterator[str]:
    function, prefix = plan.function, f"f{number}"
    yield f"subgraph cluster_{number} {{"
    yield f"label={_label(f'@{plan.name}' if plan.name else 'region')}; color=gray30; style=solid"
    if not plan.name or not (nodes or function.argument_types):
        yield f"{prefix}_top [shape=point, style=invis]"

    sources: dict[int, str] = {}  # the node that gives each register
    names = (str(slot) for slot in parameters(function))
    for register, type_ in enumerate(function.argument_types):
        sources[register] = f"{prefix}_in{register}"
        yield _terminal(sources[register], "chain" if type_ == CHAIN_TYPE else next(names))

    identifiers = {id(node.op): f"{prefix}_{index}" for index, node in enumerate(nodes)}
    for node in nodes:
        identifier = identifiers[id(node.op)]
        sources.update(dict.fromkeys(node.op.results, identifier))
        yield f'{identifier} [label={_kernel_label(node)}, fillcolor="{_COLOURS[node.placement]}"]'
        for register in dict.fromkeys(node.op.operands):
            yield _edge(sources[register], identifier, function.register_types[register])

    names = (str(slot) for slot in results(function))
    for index, register in enumerate(function.returns):
        type_ = function.result_types[index]
        yield _terminal(f"{prefix}_out{index}", "chain" if type_ == CHAIN_TYPE else next(names))
        yield _edge(sources[register], f"{prefix}_out{index}", type_)

    for index, part in enumerate(compiled_parts(plan)):
        members = "; ".join(identifiers[id(op)] for op in part)
        style = 'label=""; color=gray60; fillcolor="#f3f8f2"; style="filled,rounded"'
        yield f"subgraph cluster_{number}_{index} {{ {style}; {members} }}"
    yield "}"


def _kernel_label(node: Node) -> str:
    lines = [node.label]
    if isinstance(value := node.op.attributes.get("value"), IntAttr | FloatAttr):
        lines[0] += f" {value.value}"
    if called := [f"@{callee.name}" for callee in node.callees if callee.name]:
        lines.append(", ".join(called))
    if node.region is not None:
        lines.append(f"native region {node.region}")
    return _label(*lines, node.placement + (f", cost {node.cost}" if node.cost else ""))


def _terminal(identifier: str, text: str) -> str:
    return f'{identifier} [label={_label(text)}, shape=plaintext, style="", height=0.3]'


def _edge(source: str, target: str, type_: str) -> str:
    return f"{source} -> {target}" + (" [style=dashed]" if type_ == CHAIN_TYPE else "")


def _label(*lines: str) -> str:
    # Inside quotes, Graphviz still reads backslash escapes and HTML entities.
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    shortened = [
        line if len(line) <= _LONGEST_LINE else line[:_LONGEST_LINE] + "…" for line in lines
    ]
    return '"' + "\\n".join(printable(line).translate(escapes) for line in shortened) + '"'
