"""A result as the bytes of a file: JSON, HTML, or HdrHistogram's interval log."""

import importlib.util
import io
import json
import math

import numpy as np

from asyncrt.bench.document import Document
from asyncrt.bench.page import render_page
from asyncrt.bench.recording import Recording
from asyncrt.bench.samples import Samples
from asyncrt.values.errors import needs_extra

_HDR_DIGITS = 3


def to_json(document: Document) -> bytes:
    return json.dumps(document, indent=2, allow_nan=False).encode() + b"\n"


def to_html(document: Document) -> bytes:
    return render_page(document).encode()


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
