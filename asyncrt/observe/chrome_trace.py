"""An observer that writes Chrome's trace format, which Perfetto opens."""

from __future__ import annotations

import heapq
import itertools
import json
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from asyncrt.observe.events import KernelEvent, Observer, RequestEvent

if TYPE_CHECKING:
    from _typeshed import StrPath

_Event = dict[str, Any]
_PROCESS = 1


class ChromeTrace(Observer):
    """Records every kernel's queue time, run time and thread, and each request's critical path.

    It keeps the latest `max_events` kernels and requests, so a service can leave it on.
    """

    kernels = True

    def __init__(self, *, max_events: int = 200_000) -> None:
        self._records: deque[tuple[_Event, str, float, float]] = deque(maxlen=max_events)
        self._arrows: deque[tuple[int, int]] = deque(maxlen=max_events)
        self._ids = itertools.count(1)

    def request_started(self, request: RequestEvent) -> None:
        request.notes[self] = (next(self._ids), {})

    def kernel_ended(self, request: RequestEvent, kernel: KernelEvent) -> None:
        number, ids = request.notes[self]
        ids[id(kernel)] = next(self._ids)
        details = {
            "id": ids[id(kernel)],
            "request": number,
            "location": kernel.location,
            "placement": kernel.placement,
            "thread": kernel.thread,
            "cost": kernel.cost,
            "queue_us": round((kernel.started - kernel.ready) * 1e6, 3),
            **_error(kernel.error),
        }
        # Tasks and remote calls overlap on one thread, and slices on one track may not.
        track = {"task": "tasks", "device": "devices"}.get(kernel.placement, kernel.thread)
        event = {"name": kernel.name, "cat": "kernel", "args": details}
        self._records.append((event, track, kernel.started, kernel.ended))

    def request_ended(self, request: RequestEvent) -> None:
        number, ids = request.notes.pop(self)
        details = {"id": number, **_error(request.error)}
        event = {"name": request.function, "cat": "request", "args": details}
        self._records.append((event, "requests", request.started, request.ended))
        self._arrows += itertools.pairwise(ids[id(kernel)] for kernel in request.critical_path())

    def save(self, path: StrPath) -> None:
        """Write what has been recorded so far as JSON."""
        from asyncrt.formats.files import write_whole

        write_whole(path, json.dumps({"traceEvents": list(self._events())}).encode())

    def _events(self) -> Iterator[_Event]:
        records = sorted(self._records.copy(), key=lambda record: record[2])
        tracks = _Tracks()
        slices = {}
        for event, track, started, ended in records:
            times = {"ts": (started - records[0][2]) * 1e6, "dur": (ended - started) * 1e6}
            place = {"pid": _PROCESS, "tid": tracks.place(track, started, ended)}
            slices[event["args"]["id"]] = {**event, "ph": "X", **times, **place}
        yield {"ph": "M", "name": "process_name", "pid": _PROCESS, "args": {"name": "asyncrt"}}
        for number, name in enumerate(tracks.names, 1):
            label = {"name": "thread_name", "args": {"name": name}}
            yield {"ph": "M", "pid": _PROCESS, "tid": number, **label}
        yield from slices.values()
        for source, target in self._arrows.copy():
            if source in slices and target in slices:
                yield _arrow_end("s", target, slices[source])
                yield _arrow_end("f", target, slices[target])


def _error(error: BaseException | None) -> dict[str, str]:
    return {} if error is None else {"error": f"{type(error).__name__}: {error}"}


def _arrow_end(phase: str, number: int, inside: _Event) -> _Event:
    # In the middle: at the slice's own start, a viewer may sort it before the slice.
    place = {"pid": _PROCESS, "tid": inside["tid"], "ts": inside["ts"] + inside["dur"] / 2}
    arrow = {"name": "critical path", "cat": "critical", "id": number, "bp": "e"}
    return {"ph": phase, **arrow, **place}


class _Tracks:
    """Gives each name as many tracks as its overlapping slices need."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._free_at: dict[str, list[tuple[float, int]]] = {}

    def place(self, name: str, started: float, ended: float) -> int:
        tracks = self._free_at.setdefault(name, [])
        if tracks and tracks[0][0] <= started:
            number = heapq.heappop(tracks)[1]
        else:
            self.names.append(name)
            number = len(self.names)
        heapq.heappush(tracks, (ended, number))
        return number
