"""Finds where server-sent events end, by the rules of the HTML standard. Nothing is decoded."""

import codecs

_END_MARKS = (b"data: [DONE]", b"data:[DONE]")  # OpenAI's API, and its many copies, end with one.
_KEPT = 32  # bytes of a line, which are enough to tell what it is


class EventCounter:
    def __init__(self) -> None:
        self._line = b""  # the start of one that has not ended
        self._is_first_line = True
        self._after_return = False
        self._has_data = False

    def feed(self, chunk: bytes) -> int:
        """Return how many events end in `chunk`. One that has no data is no event."""
        if self._after_return:  # A CRLF may be split between two chunks.
            chunk = chunk.removeprefix(b"\n")
        self._after_return = chunk.endswith(b"\r")
        lines = (self._line + chunk).splitlines(keepends=True)
        is_whole = not lines or lines[-1].endswith((b"\r", b"\n"))
        self._line = b"" if is_whole else lines.pop()[:_KEPT]
        events = 0
        for ended in lines:
            line = ended.rstrip(b"\r\n")
            if self._is_first_line:
                line, self._is_first_line = line.removeprefix(codecs.BOM_UTF8), False
            if not line:
                events += self._has_data
                self._has_data = False
            elif line.partition(b":")[0] == b"data" and line not in _END_MARKS:
                self._has_data = True
        return events
