"""List a program's functions, signatures, costs and placement, or draw its graph."""

import argparse
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from asyncrt.cli.drawing import draw, render_svg
from asyncrt.cli.errors import DONE
from asyncrt.cli.outputs import writable_path
from asyncrt.cli.programs import (
    add_program_arguments,
    find_function,
    import_callable,
    names_callable,
    read_program,
)
from asyncrt.cli.signatures import Slot, parameters, results
from asyncrt.cli.survey import CONSTANT, MISSING, Node, Survey, compiled_parts
from asyncrt.compiler.analysis import callees_first
from asyncrt.compiler.plan import Plan
from asyncrt.formats.files import write_whole
from asyncrt.ir import SIGNATURE_OUTPUTS, SIGNATURE_REFUSAL
from asyncrt.registry import Kernel
from asyncrt.runtime.set_up import INIT_FUNCTIONS
from asyncrt.values.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_program_arguments(parser, also="a traced module:function, ")
    parser.add_argument("--function", metavar="NAME", help="only this one, and those that it calls")
    parser.add_argument(
        "-o",
        "--output",
        type=writable_path(".dot", ".svg"),
        metavar="FILE",
        help="draw the graph as .dot, or as .svg with Graphviz",
    )


def main(args: argparse.Namespace) -> int:
    kernels: Mapping[str, Kernel] = {}
    if names_callable(args):
        from asyncrt.cli.traced import trace_program  # A file needs none of the frontend.

        program, kernels = trace_program(import_callable(args), args.program)
    else:
        program = read_program(args)
    chosen = program.functions if args.function is None else [find_function(program, args.function)]
    survey = Survey(program, chosen, args.fallback, kernels)
    if args.output is None:
        for line in _listing(survey):
            print(printable(line))
    elif Path(args.output).suffix.lower() == ".svg":
        write_whole(args.output, render_svg(survey))
    else:
        write_whole(args.output, draw(survey).encode())
    return DONE


def _listing(survey: Survey) -> Iterator[str]:
    plans = list(dict.fromkeys(plan for plan in survey.roots + survey.plans if plan.name))
    if signatures := list(filter(_is_signature, plans)):
        # A model is its signatures. Its set-up matters only if it would stop them.
        plans = signatures + [p for p in plans if p.name in INIT_FUNCTIONS and _missing(survey, p)]
    for index, plan in enumerate(plans):
        if index:
            yield ""
        yield from _describe(survey, plan)


def _is_signature(plan: Plan) -> bool:
    return SIGNATURE_OUTPUTS in plan.function.attributes


def _nodes(survey: Survey, plan: Plan) -> list[Node]:
    """Return a function's kernels. For a model's, those of its loops and branches are included."""
    # Following every function's calls would be quadratic.
    whole = _is_signature(plan) or plan.name in INIT_FUNCTIONS
    parts = callees_first([plan]) if whole else survey.with_regions(plan)
    return [node for part in parts for node in survey.nodes[part]]


def _missing(survey: Survey, plan: Plan) -> list[str]:
    return sorted({node.label for node in _nodes(survey, plan) if node.placement == MISSING})


def _describe(survey: Survey, plan: Plan) -> Iterator[str]:
    function = plan.function
    kind = "signature" if _is_signature(plan) else "function"
    yield f"{kind} {plan.name}" + ("" if function.kind == "async" else f" ({function.kind})")
    yield from _slots("inputs", parameters(function))
    yield from _slots("outputs", results(function))
    if refusal := function.attributes.get(SIGNATURE_REFUSAL):
        yield f"  refused  {refusal.plain()}"
        return
    nodes = _nodes(survey, plan)
    places = Counter(node.placement for node in nodes).most_common()
    counts = ", ".join(f"{count} {placement}" for placement, count in places)
    yield f"  kernels  {len(nodes)}" + (f" ({counts})" if nodes else "")
    total, critical_path = survey.costs[plan]
    yield f"  cost     total {total}, critical path {critical_path}, threshold {plan.threshold}"
    yield f"  form     {_form(plan)}"
    yield from _regions(survey, plan)
    if missing := _missing(survey, plan):
        yield f"  missing  {', '.join(missing)}"
    yield from _table(node for node in nodes if node.placement != CONSTANT)


def _regions(survey: Survey, plan: Plan) -> Iterator[str]:
    """Say what goes to machine code once the function is hot, and which ops stand in the way."""
    nodes = list(survey.outermost(plan) if _is_signature(plan) else survey.nodes[plan])
    sizes = Counter(node.region for node in nodes if node.region is not None)
    if sizes:
        counts = ", ".join(map(str, sizes.values()))
        yield f"  native   {len(sizes)} region{'' if len(sizes) == 1 else 's'} ({counts} kernels)"
    splits = Counter((node.label, node.reason) for node in nodes if node.reason)
    for index, ((label, reason), count) in enumerate(splits.most_common()):
        times = f" ({count})" if count > 1 else ""
        yield f"  {'' if index else 'split by':<9}{label}{times}: {reason}"


def _form(plan: Plan) -> str:
    """Say what the function compiles to once it is hot."""
    if plan.flat:
        return "flat (one plain call)"
    count = len(compiled_parts(plan))
    return f"{count} segment{'' if count == 1 else 's'}"


def _slots(heading: str, slots: list[Slot]) -> Iterator[str]:
    for index, text in enumerate([str(slot) for slot in slots] or ["none"]):
        yield f"  {'' if index else heading:<9}{text}"


def _table(nodes: Iterable[Node]) -> Iterator[str]:
    """Yield a row for each kernel in each placement, the costliest first."""
    rows: dict[tuple[str, str], list[int | None]] = {}
    for node in nodes:
        rows.setdefault((node.placement, node.label), []).append(node.cost)
    totals = {key: sum(filter(None, costs)) for key, costs in rows.items()}
    if rows:
        yield f"  {'count':>9}  {'cost':>9}  {'placement':<9}  kernel"
    for placement, label in sorted(rows, key=lambda key: -totals[key]):
        costs = rows[placement, label]
        cost = "-" if None in costs else totals[placement, label]
        yield f"  {len(costs):>9}  {cost:>9}  {placement:<9}  {label}"
