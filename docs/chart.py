"""Draws docs/headline.svg from the first table of docs/performance.md: `python docs/chart.py`."""

import itertools
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

DOCS = Path(__file__).parent


def headline() -> list[tuple[str, float]]:
    """Return each row's work and alternative, and its speed-up."""
    lines = (DOCS / "performance.md").read_text("utf-8").splitlines()
    from_table = itertools.dropwhile(lambda line: not line.startswith("|"), lines)
    rows = [line.strip("| ").split(" | ") for line in itertools.takewhile(bool, from_table)][2:]
    return [(f"{work}\nagainst {other}".replace("`", ""), float(n)) for work, other, n in rows]


def main() -> None:
    labels, speed_ups = zip(*reversed(headline()), strict=True)
    figure = Figure(figsize=(8, 0.7 + 0.42 * len(labels)), layout="constrained")
    axes = figure.subplots()
    colours = ["#2b83c6" if each >= 1 else "#d9822b" for each in speed_ups]
    bars = axes.barh(labels, [each - 1 for each in speed_ups], left=1, color=colours, height=0.6)
    axes.bar_label(bars, [f"{each:g}" for each in speed_ups], padding=3, fontsize=8)
    axes.set_xscale("log")
    axes.set_xlim(min(speed_ups) / 1.4, max(speed_ups) * 1.4)
    ticks = [tick for tick in (0.5, 1, 2, 4, 8) if tick < max(speed_ups) * 1.4]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.minorticks_off()
    axes.axvline(1, color="#444444", linewidth=0.8)
    axes.set_xlabel("speed-up: above 1, asyncrt is faster", fontsize=9)
    axes.tick_params(labelsize=8, length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "asyncrt"}):
        figure.savefig(DOCS / "headline.svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
