"""The exceptions that asyncrt raises, and the wording that they share."""


class ProgramError(ValueError):
    """Input that cannot be loaded: a program, a model or a TensorProto.

    It reads `file:line:column: error: message`, then the source line and a caret, as far as
    these are known.
    """

    def __init__(
        self,
        message: str,
        file: str | None = None,
        line: int | None = None,
        column: int | None = None,
        source_line: str | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.file = file
        self.line = line
        self.column = column
        self.source_line = source_line

    def __str__(self) -> str:
        if self.file is None:
            return self.message
        place = ":".join(str(p) for p in (self.file, self.line, self.column) if p is not None)
        text = f"{place}: error: {self.message}"
        if self.source_line is None or self.column is None:
            return text
        # A line may hold megabytes of weights, so show only the part around the caret.
        start = max(0, self.column - 121)
        shown = self.source_line[start : self.column + 120]
        indent = "".join(c if c == "\t" else " " for c in shown[: self.column - 1 - start])
        return f"{text}\n{shown}\n{indent}^"


class KernelError(Exception):
    """A built-in kernel failed. `code` is the name of TFRT's status code for the failure."""

    def __init__(self, message: str, code: str = "Unknown") -> None:
        super().__init__(message)
        self.code = code


class Cancelled(Exception):
    """What the unresolved values of a cancelled request hold."""

    def __init__(self, message: str = "Cancelled") -> None:
        super().__init__(message)


class Overloaded(Exception):
    """A request was refused: a queue is full, or too long for its deadline."""


class Closed(RuntimeError, Overloaded):
    """A request was refused because its runtime is closed."""


def needs_extra(feature: str, extra: str) -> str:
    """Say how to install an extra. asyncrt is installed from its source, and so are they."""
    return f'{feature} needs an extra: run pip install ".[{extra}]" in asyncrt\'s checkout'
