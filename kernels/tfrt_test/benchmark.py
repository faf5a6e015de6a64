"""`tfrt_test.benchmark`: times a region, and prints the figures as TFRT does."""

import time
from typing import Any

from asyncrt import ProgramError
from asyncrt.registry import (
    Control,
    Operand,
    OpParser,
    Site,
    Suspend,
    Suspension,
    declare_linked,
    ir,
)
from asyncrt_kernels.support import callees, check_types, detached, scientific, with_chains
from asyncrt_kernels.tfrt.prints import emit

_ATTRIBUTES = {
    "duration_secs": "i32",
    "max_count": "i32",
    "name": "string",
    "num_warmup_runs": "i32",
}


def _parse(parser: OpParser) -> None:
    """Read `"name"(%a : i32) duration_secs = 1, max_count = 100 { ... }`."""
    parser.attributes["name"] = parser.attribute()
    parser.attributes["num_warmup_runs"] = ir.IntAttr(1, "i32")
    operands: list[Operand] = []
    parser.expect("(")
    while not parser.accept(")"):
        if operands:
            parser.expect(",")
        operands.append(parser.operand())
        parser.expect(":")
        parser.check_types(operands[-1:], [parser.type()])
    while True:
        key = parser.keyword()
        parser.expect("=")
        parser.attributes[key] = parser.attribute("i32")
        if not parser.accept(","):
            break
    parser.result_types.append(ir.CHAIN_TYPE)
    parser.region(operands)


def _report(name: str, wall: list[int], cpu: list[int]) -> None:
    figures: dict[str, int | str] = {"Duration(ns)": sum(wall), "Count": len(wall)}
    for clock, times in (("Time", sorted(wall)), ("CPU", sorted(cpu))):
        figures[f"{clock} Min(ns)"] = times[0]
        for percent in (50, 95, 99):
            figures[f"{clock} {percent}%(ns)"] = times[len(times) * percent // 100]
    figures["CPU utilization(percent)"] = scientific(100 * sum(cpu) / max(sum(wall), 1))
    emit("\n".join(f"BM:{name}:{label}: {figure}" for label, figure in figures.items()))


@declare_linked(
    "tfrt_test.benchmark", "(any...) -> (!tfrt.chain)", attributes=_ATTRIBUTES, syntax=_parse
)
def benchmark(site: Site) -> Suspend:
    """Time the region `max_count` times or for `duration_secs`, and print percentiles."""
    (region,) = callees(site, 1)
    check_types("the region's arguments", region.argument_types, site.operand_types)
    if len(region.result_types) != 1:
        raise ProgramError("the region must return exactly one value")
    options: dict[str, Any] = {key: site.attributes[key].plain() for key in _ATTRIBUTES}
    site = detached(site)

    def run(control: Control, *operands: Any) -> Suspension:
        wall: list[int] = []
        cpu: list[int] = []
        warmups = options["num_warmup_runs"]
        time_left = options["duration_secs"] * 10**9
        while not wall or (len(wall) < options["max_count"] and time_left > 0):
            yield None
            cpu_start, wall_start = time.process_time_ns(), time.perf_counter_ns()
            (result,) = control.start(region, operands)
            yield result
            while control.busy():  # Kernels that the result does not need are timed too.
                yield None
            elapsed = time.perf_counter_ns() - wall_start
            if result.exception() is not None:
                return with_chains(site, (), chain=result)
            if warmups > 0:
                warmups -= 1
                continue
            cpu.append(time.process_time_ns() - cpu_start)
            wall.append(elapsed)
            time_left -= elapsed
        _report(options["name"], wall, cpu)
        return with_chains(site, ())

    return Suspend(run)
