"""Kernels' failures as diagnostics, whether they reached a result or were only logged."""

import contextlib
import logging
import re
import traceback
from collections import Counter
from collections.abc import Iterator

from asyncrt.cli.errors import BAD_INPUT, DONE, describe_exception, diagnose
from asyncrt.runtime.core.failures import origin_of
from asyncrt.values.errors import Cancelled, KernelError, ProgramError

_FILE_POSITION = re.compile(r":\d+:\d+$")


def error_text(error: BaseException, *, with_code: bool = False) -> str:
    """Return what bef_executor prints in place of a result."""
    message = str(error) or type(error).__name__
    if not with_code:
        return f"<<error: {message}>>"
    code = error.code if isinstance(error, KernelError) else "Unknown"
    if isinstance(error, Cancelled):
        code = "Cancelled"
    # Abseil prints the code InvalidArgument as INVALID_ARGUMENT.
    return f"<<error: {message}, code: {re.sub('(?<=[a-z])(?=[A-Z])', '_', code).upper()}>>"


class FailureLog(logging.Handler):
    """Holds diagnostics back until a function's results have been printed.

    It keeps text and no exception, and counts repeats: a loop may fail in every iteration.
    """

    def __init__(self, file: str | None) -> None:
        super().__init__(logging.WARNING)
        self.status = DONE  # or BAD_INPUT, once the program has gone past a limit
        self.first: str | None = None  # the `error_text` of the first failure since the report
        self._file = file or "asyncrt"
        self._counts: Counter[str] = Counter()

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """Take the runtime's log records, among them the errors that reach no result."""
        logger = logging.getLogger("asyncrt")
        logger.addHandler(self)
        try:
            yield
        finally:
            logger.removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        if error is None:
            self._counts[f"asyncrt: {record.levelname.lower()}: {record.getMessage()}"] += 1
        else:
            self._counts[self._note(error)] += 1

    def add(self, error: BaseException) -> None:
        """Note the error of a result. One failure may reach several."""
        if not isinstance(error, Cancelled):
            self._counts.setdefault(self._note(error), 1)

    def report(self) -> None:
        counts, self._counts, self.first = self._counts, Counter(), None
        for text, count in counts.items():
            diagnose(text if count == 1 else f"{text} ({count} times)")

    def _note(self, error: BaseException) -> str:
        self.first = self.first or error_text(error)
        if _is_past_limit(error):
            self.status = BAD_INPUT
        place, subject = self._file, ""
        if origin := origin_of(error):
            at = ""
            if origin.location and _FILE_POSITION.search(origin.location):
                place = origin.location
            elif origin.location:
                at = f" at {origin.location!r}"
            subject = f"kernel {origin.kernel!r}{at} failed: "
        if isinstance(error, KernelError):
            return f"{place}: error: {subject}{error}"
        text = f"{place}: error: {subject}{describe_exception(error)}"
        for frame in traceback.extract_tb(error.__traceback__)[-1:]:
            text += f"\n{frame.filename}:{frame.lineno}: note: raised here, in {frame.name}"
        return text


def _is_past_limit(error: BaseException) -> bool:
    """Some limits, such as the depth of calls, are met only when the program runs."""
    return isinstance(error, KernelError) and (
        error.code == "ResourceExhausted" or isinstance(error.__cause__, ProgramError)
    )
