"""Reports as plain lines for a pipe, and as ruled tables for a terminal."""

from collections.abc import Iterable

from asyncrt.bench.document import Document
from asyncrt.bench.tables import Table, heading, tables
from asyncrt.values.text import printable

KERNEL_ROWS = 15
_STYLES = {"": "", "good": "green", "bad": "red", "strong": "bold"}


def title_of(document: Document) -> str:
    return f"{printable(document['target'])}: {heading(document)}"


def report_text(document: Document) -> str:
    return plain_text(title_of(document), tables(document, KERNEL_ROWS))


def plain_text(title: str, content: Iterable[Table]) -> str:
    lines = [title]
    for table in content:
        grid = [table.header, *(row.cells for row in table.rows)]
        widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
        lines += ["", table.title]
        for cells in grid:
            padded = [
                cell.ljust(width) if index < table.labels else cell.rjust(width)
                for index, (cell, width) in enumerate(zip(cells, widths, strict=True))
            ]
            lines.append("  ".join(padded))
        lines += table.notes
    return "\n".join(lines)


def print_ruled(title: str, content: Iterable[Table]) -> None:
    import rich.box
    import rich.console
    import rich.table

    console = rich.console.Console(markup=False, emoji=False, highlight=False)
    console.print(title, style="bold")
    for table in content:
        grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
        for index, name in enumerate(table.header):
            is_label = index < table.labels
            justify: rich.console.JustifyMethod = "left" if is_label else "right"
            grid.add_column(name, justify=justify, overflow="fold", no_wrap=index > 0)
        for row in table.rows:
            grid.add_row(*row.cells, style=_STYLES[row.tone])
        console.print(f"\n{table.title}", style="bold cyan")
        console.print(grid)
        for note in table.notes:
            console.print(note)
