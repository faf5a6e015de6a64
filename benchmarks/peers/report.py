"""The timings as Markdown tables and as a chart."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from libraries import AIODAG, DASK, HAMILTON, PROGRAM, SERIAL, TRACED

from asyncrt.bench.units import duration, number

Timings = dict[str, dict[str, float]]  # seconds for a call, by workload and then by library

# asyncrt is to be this many times as fast as each of these libraries, on these workloads.
TARGETS = (
    (100, (HAMILTON, AIODAG, DASK), ("chain", "tree")),
    (5, (HAMILTON, AIODAG), ("async fan-out", "async chain", "service handler")),
    (1.6, (SERIAL,), ("NumPy branches",)),
)
_NOTE = (
    f"`{TRACED}` is a traced function over the Python functions that the other libraries get, and"
    f" `{PROGRAM}` a program of built-in kernels. In recursive fib only the program and the"
    " hand-written code recurse: the others are given its additions as a fixed graph."
)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def times_table(timings: Timings) -> str:
    """Each library's time for a call and, in brackets, that time divided by asyncrt's."""
    libraries = dict.fromkeys(library for times in timings.values() for library in times)

    def cell(times: dict[str, float], library: str) -> str:
        if library not in times or library == TRACED:
            return duration(times.get(library))
        return f"{duration(times[library])} ({number(times[library] / times[TRACED])})"

    rows = [[name, *(cell(times, name) for times in timings.values())] for name in libraries]
    return f"{_table(['Median call (ratio to asyncrt)', *timings], rows)}\n\n{_NOTE}"


def _target_rows(timings: Timings) -> Iterator[list[str]]:
    for factor, libraries, workloads in TARGETS:
        for workload in filter(timings.__contains__, workloads):
            for library in libraries:
                ratio = timings[workload][library] / timings[workload][TRACED]
                verdict = "met" if ratio >= factor else "**missed**"
                yield [f"{workload}, against {library}", f"{factor}x", f"{number(ratio)}x", verdict]


def targets_table(timings: Timings) -> str:
    return _table(["Speed-up", "Target", "Measured", "Verdict"], list(_target_rows(timings)))


def draw_chart(timings: Timings, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import FuncFormatter

    heights = [len(times) for times in timings.values()]
    figure = Figure(figsize=(8, 0.9 + 0.25 * (sum(heights) + len(heights))), layout="constrained")
    panels = figure.subplots(len(timings), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    everything = [seconds for times in timings.values() for seconds in times.values()]
    for panel, (workload, times) in zip(panels, timings.items(), strict=True):
        ranked = sorted(times, key=times.__getitem__, reverse=True)
        colours = ["#2b83c6" if name in (TRACED, PROGRAM) else "#b4b9bf" for name in ranked]
        bars = panel.barh(ranked, [times[name] for name in ranked], color=colours, log=True)
        panel.bar_label(bars, [duration(times[name]) for name in ranked], padding=3, fontsize=8)
        panel.set_title(workload, loc="left", fontsize=10, fontweight="bold")
        panel.set_xlim(min(everything) / 3, max(everything) * 3)
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(which="both", labelsize=8, length=0)
    panels[-1].xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: duration(seconds)))
    panels[-1].set_xlabel("median time of a call, on a logarithmic scale (shorter is better)")
    figure.savefig(path)
