"""Line charts as inline SVG, so that a page needs no script, no network and no extra."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement

from asyncrt.bench.units import duration

_WIDTH, _HEIGHT = 880, 300
_LEFT, _RIGHT, _TOP, _BOTTOM = 72, 850, 30, 255
_SHORTEST = 1e-7  # a logarithmic axis cannot show 0
_MOST_DOTS = 30


class Axis(NamedTuple):
    title: str
    ticks: Sequence[float]  # ascending; the first and the last are its ends
    label: Callable[[float], str]


class Series(NamedTuple):
    name: str
    points: Sequence[tuple[float, float]]  # a place on the horizontal axis, and a time


def linear_ticks(highest: float) -> list[float]:
    """Return round numbers from 0 to at least `highest`."""
    highest = highest or 1.0
    magnitude = 10.0 ** math.floor(math.log10(highest / 8))
    step = next(magnitude * m for m in (1, 2, 5, 10) if highest / (magnitude * m) <= 10)
    return [index * step for index in range(math.ceil(round(highest / step, 6)) + 1)]


def _time_ticks(low: float, high: float) -> list[float]:
    decades = range(math.floor(math.log10(low)) - 1, math.ceil(math.log10(high)) + 2)
    mantissas = (1,) if high > 300 * low else (1, 2, 5) if high > 8 * low else (1, 1.5, 2, 3, 5, 7)
    ticks = [m * 10.0**decade for decade, m in itertools.product(decades, mantissas)]
    first = max(tick for tick in ticks if tick <= low)
    last = min(tick for tick in ticks if tick > high)
    return [tick for tick in ticks if first <= tick <= last]


def line_chart(title: str, axis: Axis, series: Sequence[Series]) -> Element:
    """Draw times, on a logarithmic scale, against `axis`. There must be at least one point."""
    times = [max(time, _SHORTEST) for line in series for _, time in line.points]
    ticks = _time_ticks(min(times), max(times))

    def x_of(value: float) -> float:
        share = (value - axis.ticks[0]) / (axis.ticks[-1] - axis.ticks[0])
        return round(_LEFT + share * (_RIGHT - _LEFT), 1)

    def y_of(time: float) -> float:
        share = math.log(max(time, _SHORTEST) / ticks[0]) / math.log(ticks[-1] / ticks[0])
        return round(_BOTTOM - share * (_BOTTOM - _TOP), 1)

    svg = Element("svg", {"viewBox": f"0 0 {_WIDTH} {_HEIGHT}", "role": "img", "aria-label": title})
    for tick in ticks:
        _add(svg, "path", "grid", d=f"M{_LEFT} {y_of(tick)}H{_RIGHT}")
        _add(svg, "text", "end", x=_LEFT - 8, y=y_of(tick) + 4).text = duration(tick)
    for tick in axis.ticks:
        _add(svg, "path", "grid", d=f"M{x_of(tick)} {_TOP}V{_BOTTOM}")
        _add(svg, "text", "middle", x=x_of(tick), y=_BOTTOM + 18).text = axis.label(tick)
    _add(svg, "text", "middle", x=(_LEFT + _RIGHT) / 2, y=_HEIGHT - 6).text = axis.title

    for index, line in reversed(list(enumerate(series))):  # the first on top
        group = _add(svg, "g", f"series series{index}")
        places = [(x_of(value), y_of(time)) for value, time in line.points]
        _add(group, "polyline", "line", points=" ".join(f"{x},{y}" for x, y in places))
        look = "dot" if len(places) <= _MOST_DOTS else "dot hidden"
        for (x, y), (value, time) in zip(places, line.points, strict=True):
            tip = SubElement(_add(group, "circle", look, cx=x, cy=y, r=3.5), "title")
            tip.text = f"{line.name} at {axis.label(value)}: {duration(time)}"
        if len(series) > 1:
            _add(group, "text", "legend", x=_LEFT + 70 * index, y=16).text = f"● {line.name}"
    return svg


def _add(parent: Element, tag: str, classes: str, **attributes: object) -> Element:
    texts = {name: str(value) for name, value in attributes.items()}
    return SubElement(parent, tag, {"class": classes, **texts})
