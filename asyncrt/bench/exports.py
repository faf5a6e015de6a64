"""A result as the bytes of a file: JSON, HTML, CSV, or HdrHistogram's interval log."""

import csv
import importlib.util
import io
import json
import math
from collections.abc import Iterable, Iterator

import numpy as np

from asyncrt.bench.document import Document
from asyncrt.bench.page import render_page
from asyncrt.bench.recording import COMPLETED, DROPPED, EXPIRED, FAILED, SHED, TIMED_OUT, Recording
from asyncrt.bench.samples import Samples
from asyncrt.values.errors import needs_extra
from asyncrt.values.text import printable

_HDR_DIGITS = 3
_COLUMNS = "rate concurrency start latency lateness outcome status first_item items error"
_OUTCOMES = {
    COMPLETED: "completed",
    FAILED: "failed",
    SHED: "shed",
    DROPPED: "shed",
    TIMED_OUT: "timed_out",
    EXPIRED: "timed_out",
}


def to_json(document: Document) -> bytes:
    return json.dumps(document, indent=2, allow_nan=False).encode() + b"\n"


def to_html(document: Document) -> bytes:
    return render_page(document).encode()


def to_csv(recordings: Iterable[Recording]) -> bytes:
    """Write a row for each measured request, with times in seconds."""
    data = io.BytesIO()
    with io.TextIOWrapper(data, "utf-8", newline="", write_through=True) as text:
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(_COLUMNS.split())
        for recording in recordings:
            writer.writerows(_rows(recording))
        return data.getvalue()


def _rows(recording: Recording) -> Iterator[list[object]]:
    samples = Samples(recording)
    # The type comes first, so that no message can start a cell and be taken for a formula.
    errors = {
        number: printable(f"{group.type}: {group.pattern or group.message}")
        for group in recording.causes.groups()
        for number in group.numbers
    }
    for index, outcome in enumerate(samples.outcomes.tobytes()):
        times = (samples.starts[index], samples.elapsed[index], samples.lateness[index])
        stream = ["", ""]
        if samples.has_streams:
            stream = [_cell(samples.waits[index], 9), _cell(samples.items[index], 0)]
        yield [
            *recording.load,
            *(_cell(time, 9) for time in times),
            _OUTCOMES[outcome],
            samples.statuses[index] or "",
            *stream,
            errors.get(samples.cause_numbers[index], ""),
        ]


def _cell(value: float, decimals: int) -> str:
    return "" if math.isnan(value) else f"{value:.{decimals}f}"


def require_hdr() -> None:
    if importlib.util.find_spec("hdrh") is None:
        raise ImportError(needs_extra("HdrHistogram export", "hdr"))


def to_hdr(recording: Recording) -> bytes:
    """Write the latencies in nanoseconds, with a histogram for about each second."""
    require_hdr()
    from hdrh.histogram import HdrHistogram
    from hdrh.log import HistogramLogWriter

    samples = Samples(recording)
    parts = samples.split(max(1, round(samples.duration)))
    length = samples.duration / len(parts)
    # A histogram drops what is out of its range, so the range comes from the samples.
    highest = max(2, math.ceil(samples.latency.max(initial=0.0) * 1e9))
    text = io.StringIO()
    log = HistogramLogWriter(text)
    log.output_log_format_version()
    log.output_legend()
    for index, part in enumerate(parts):
        histogram = HdrHistogram(1, highest, _HDR_DIGITS)
        for value, count in zip(*np.unique(np.rint(part * 1e9), return_counts=True), strict=True):
            histogram.record_value(int(value), int(count))
        histogram.set_start_time_stamp(index * length * 1e3)
        histogram.set_end_time_stamp((index + 1) * length * 1e3)
        log.output_interval_histogram(histogram)
    return text.getvalue().encode()
