"""Reports as plain lines for a pipe, and as ruled tables for a terminal."""

from collections.abc import Iterable

from asyncrt.bench.document import Document
from asyncrt.bench.tables import Table, alarms, heading, tables
from asyncrt.values.text import printable

KERNEL_ROWS = 15
_LABEL_WIDTH = 12  # A longer label may be folded.
_STYLES = {"": "", "good": "green", "doubtful": "yellow", "bad": "red", "strong": "bold"}


def title_of(document: Document) -> str:
    title = f"{printable(document['target'])}: {heading(document)}"
    return "\n".join([title, *alarms(document)])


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
    terminal_width = console.width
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
        # On a narrow terminal a row wraps, since rich would otherwise cut digits off its figures.
        columns = zip(table.header, *(row.cells for row in table.rows), strict=True)
        widths = [max(map(len, column)) + 2 for column in columns]
        console.width = max(terminal_width, min(widths[0], _LABEL_WIDTH) + sum(widths[1:]))
        console.print(grid)
        console.width = terminal_width
        for note in table.notes:
            console.print(note)
