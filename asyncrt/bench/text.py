"""Reports as plain lines for a pipe, and as ruled tables for a terminal."""

import os
from collections.abc import Iterable, Iterator

from asyncrt.bench.document import Document
from asyncrt.bench.tables import Table, alarms, heading, tables
from asyncrt.values.text import printable

KERNEL_ROWS = 15
# The parameters of the ANSI sequence for each tone of a line.
_STYLES = {"good": "32", "doubtful": "33", "bad": "31", "strong": "1", "heading": "1;36"}


def title_of(document: Document) -> str:
    title = f"{printable(document['target'])}: {heading(document)}"
    return "\n".join([title, *alarms(document)])


def report_text(document: Document) -> str:
    return plain_text(title_of(document), tables(document, KERNEL_ROWS))


def plain_text(title: str, content: Iterable[Table]) -> str:
    return "\n".join(line for line, _ in _lines(title, content, ruled=False))


def print_ruled(title: str, content: Iterable[Table]) -> None:
    in_colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    for line, tone in _lines(title, content, ruled=True):
        print(f"\x1b[{_STYLES[tone]}m{line}\x1b[0m" if tone and in_colour else line)


def _lines(title: str, content: Iterable[Table], *, ruled: bool) -> Iterator[tuple[str, str]]:
    """Yield each line with its tone."""
    yield title, "strong"
    for table in content:
        grid = [table.header, *(row.cells for row in table.rows)]
        widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
        header, *rows = (
            "  ".join(
                cell.ljust(width) if index < table.labels else cell.rjust(width)
                for index, (cell, width) in enumerate(zip(cells, widths, strict=True))
            )
            for cells in grid
        )
        yield from [("", ""), (table.title, "heading"), (header, "strong")]
        if ruled:
            yield "─" * len(header), ""
        yield from zip(rows, (row.tone for row in table.rows), strict=True)
        yield from ((note, "") for note in table.notes)
