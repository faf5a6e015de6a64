"""Metrics as Prometheus's text, under our names or under TensorFlow Serving's.

Prometheus's own client cannot write the latter, since it adds `_total` to every counter's name.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from asyncrt.serve import metrics
from asyncrt.serve.metrics import Metric, Snapshot, Table, add_row

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
_MICROSECONDS = 1e6

# The calls that TensorFlow Serving counts, and the other protocol's inference.
_COUNTED_CALLS = {
    *itertools.product(["rest", "grpc"], ["predict", "classify", "regress", "infer"]),
    *itertools.product(["rest"], ["status", "metadata", "options", "malformed"]),
}

_Labels = dict[str, str]


class _Alias(NamedTuple):
    """One of TensorFlow Serving's metrics, as a view of one of ours."""

    name: str
    source: Metric
    relabel: Callable[[_Labels], _Labels]
    scale: float = 1  # from our unit to theirs
    part: Callable[[list[float]], float] | None = None  # makes a counter of a histogram


def _api(labels: _Labels) -> str:
    return labels["api"].title().replace("_", "")


def _of_request(labels: _Labels) -> _Labels:
    entry = labels["protocol"].upper()
    api = labels["api"] if entry == "REST" else _api(labels)
    return {"model_name": labels["model"], "API": api, "entrypoint": entry}


def _of_run(labels: _Labels) -> _Labels:
    return {"model_name": labels["model"], "API": _api(labels), "runtime": "TF1"}


def _of_outcome(labels: _Labels) -> _Labels:
    return {"model_name": labels["model"], "status": labels["status"]}


def _of_warm_up(labels: _Labels) -> _Labels:
    return {"model_path": labels["path"], "status": labels["status"]}


def _of_model(labels: _Labels) -> _Labels:
    return {"model": labels["model"]}


_ALIASES = (
    _Alias("request_count", metrics.REQUESTS, _of_outcome),
    _Alias("request_latency", metrics.REQUEST_TIME, _of_request, _MICROSECONDS),
    _Alias("runtime_latency", metrics.MODEL_TIME, _of_run, _MICROSECONDS),
    _Alias("model_warmup_latency", metrics.WARM_UP_TIME, _of_warm_up, _MICROSECONDS),
    _Alias("model_warmup_records_read", metrics.WARM_UP_RECORDS, _of_warm_up),
    _Alias("request_example_counts", metrics.EXAMPLES, _of_model),
    _Alias("request_example_count_total", metrics.EXAMPLES, _of_model, part=lambda row: row[-1]),
    _Alias(
        "batching_session:queuing_latency",
        metrics.BATCH_WAIT,
        lambda _: {"thread_pool_name": "batch_threads"},
        _MICROSECONDS,
    ),
    _Alias(
        "batching_session:wrapped_run_count",
        metrics.BATCH_ROWS,
        lambda _: {},
        part=lambda row: sum(row[:-1]),
    ),
)


def own_page(snapshot: Snapshot) -> bytes:
    lines = (line for m in metrics.METRICS for line in _lines(m, snapshot.get(m.name, {})))
    return "".join(lines).encode("utf-8", "replace")


def tensorflow_page(snapshot: Snapshot) -> bytes:
    lines = (line for alias in _ALIASES for line in _lines(*_view(alias, snapshot)))
    return "".join(lines).encode("utf-8", "replace")


def _view(alias: _Alias, snapshot: Snapshot) -> tuple[Metric, Table]:
    source = alias.source
    table: Table = {}
    names: _Labels = {}
    for labels, row in snapshot.get(source.name, {}).items():
        ours = dict(zip(source.labels, labels, strict=True))
        if "api" in ours and (ours["protocol"], ours["api"]) not in _COUNTED_CALLS:
            continue
        names = alias.relabel(ours)
        row = [alias.part(row)] if alias.part else [*row[:-1], row[-1] * alias.scale]
        add_row(table, tuple(names.values()), row)
    kind = "counter" if alias.part else source.kind
    bounds = tuple(bound * alias.scale for bound in source.bounds)
    return Metric(f":tensorflow:serving:{alias.name}", kind, tuple(names), "", bounds), table


def _lines(metric: Metric, table: Table) -> Iterator[str]:
    name = metric.name
    if metric.summary:
        yield f"# HELP {name} {metric.summary}\n"
    yield f"# TYPE {name} {metric.kind}\n"
    bounds = [*(f"{bound:.6g}" for bound in metric.bounds), "+Inf"]
    for values, row in sorted(table.items()):
        pairs = zip(metric.labels, values, strict=True)
        labels = ",".join(f'{label}="{value.translate(_ESCAPES)}"' for label, value in pairs)
        if metric.kind != "histogram":
            yield f"{name}{{{labels}}} {row[0]}\n"
            continue
        for bound, count in zip(bounds, itertools.accumulate(row[:-1]), strict=True):
            yield f'{name}_bucket{{{labels},le="{bound}"}} {count}\n'
        yield f"{name}_sum{{{labels}}} {row[-1]}\n"
        yield f"{name}_count{{{labels}}} {sum(row[:-1])}\n"
