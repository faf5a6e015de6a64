"""A CSV file of numbers, as spreadsheets in any country save it.

The rows above the first number are a title and a header. Empty rows and columns are left out. What
could mean two things, such as 1,234 in a file that never shows its decimal mark, is refused.
"""

import csv
import io
import json
import re
import reprlib
from collections.abc import Iterator
from typing import NamedTuple

from asyncrt.cli.errors import diagnose
from asyncrt.values.errors import ProgramError

_SEPARATORS = "\t;|,"  # A comma is last, because it may be a decimal mark beside any other.
_DECLARED_SEPARATOR = re.compile(r'"?sep=(.)"?[\r\n]', re.IGNORECASE)  # Excel reads this line.
_QUOTED = re.compile(r'"[^"]*"')
_ROW_OF_NUMBERS = re.compile(r"[^\w]*\d[\W\deE]*")
_WORDS = {"true": 1, "false": 0}
_MISSING = re.compile(r"n/?a|null|none|#.*[!?]|#n/a", re.IGNORECASE)
_NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity)", re.IGNORECASE)
_PLAIN_SIGNS = str.maketrans("\u2212\u2019\u00a0\u202f", "-'  ")
_OTHER_MARK = {".": ",", ",": "."}
# By its decimal mark, a number whose thousands may be set apart.
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}(?P<groups>[{other}' ]\d{{3}})+)"
        rf"([{mark}]\d*)?(e[-+]?\d+)?",
        re.IGNORECASE | re.ASCII,
    )
    for mark, other in _OTHER_MARK.items()
}
_AS_PYTHON = {mark: str.maketrans(mark, ".", f"{other}' ") for mark, other in _OTHER_MARK.items()}
_LONGEST_INTEGER = 20  # characters, in 64 bits


class Table(NamedTuple):
    header: list[str]  # empty if the file has none
    rows: list[list[int | float]]


class _Row(NamedTuple):
    line: int
    cells: list[str]


def read_table(data: bytes, file: str) -> Table:
    # Only numbers matter, so a header in a local code page may lose its accents.
    text = data.decode(json.detect_encoding(data), "replace").translate(_PLAIN_SIGNS)
    separator = _separator(text)
    rows = list(_rows(text, separator, file))
    first = next((index for index, row in enumerate(rows) if _is_data(row.cells)), None)
    if first is None:
        raise ProgramError("the file has no row of numbers", file)
    header, rows = rows[first - 1].cells if first else [], rows[first:]
    if separator == "," and len(header) == 1:
        _refuse_decimal_commas(rows, file)
    filled = {index for row in rows for index, cell in enumerate(row.cells) if cell}
    if sum(map(bool, header)) > 1:  # Under a heading, an empty column is missing its numbers.
        filled.update(index for index, name in enumerate(header) if name)
    used = sorted(filled)
    header += [""] * (used[-1] + 1 - len(header))
    if len(used) > 1 and _numbers_the_rows(header, rows):
        del used[0]
    mark = _decimal_mark(rows, "," if separator == ";" else ".", file)
    numbers = [[_number(row, index, mark, file) for index in used] for row in rows]
    if not first and len(used) > 2 and len(rows) > 1 and numbers[0] == list(range(len(used))):
        diagnose(f"{file}: warning: its first row is read as data; remove it if it is a header")
    names = [header[index] for index in used]
    return Table(names if all(names) else [], numbers)


def _separator(text: str) -> str:
    """Go by the first row of numbers, since a title or a header may hold any punctuation."""
    if declared := _DECLARED_SEPARATOR.match(text):
        return declared[1]
    lines = (_QUOTED.sub("0", line) for line in text.splitlines() if re.search(r"\d", line))
    line = next(filter(_ROW_OF_NUMBERS.fullmatch, lines), text).strip()
    return next((separator for separator in _SEPARATORS if separator in line), ",")


def _rows(text: str, separator: str, file: str) -> Iterator[_Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            stripped = [cell.strip() for cell in cells]
            if any(stripped) and not stripped[0].startswith("# "):
                yield _Row(reader.line_num, stripped)
    except csv.Error as error:
        raise ProgramError(f"not valid CSV: {error}", file, reader.line_num) from error


def _is_data(cells: list[str]) -> bool:
    """A row with a missing or damaged number is data too, or it would be dropped unseen."""
    if cells == ["", *map(str, range(len(cells) - 1))]:
        return False  # the header that pandas writes for columns with no names
    return any(
        any(pattern.fullmatch(cell) for pattern in (_ROW_OF_NUMBERS, _NOT_FINITE, _MISSING))
        or cell.lower() in _WORDS
        for cell in cells
    )


def _refuse_decimal_commas(rows: list[_Row], file: str) -> None:
    """Under one heading, 1,5 is as likely to be one number as two numbers under a title."""
    lines = [(row.line, ",".join(row.cells)) for row in rows if len(row.cells) > 1]
    if lines and all(_NUMBER[","].fullmatch(text) for _, text in lines):
        line, text = lines[0]
        message = f"{text!r} may be one number or two: write a decimal point, or name both columns"
        raise ProgramError(message, file, line)


def _numbers_the_rows(header: list[str], rows: list[_Row]) -> bool:
    """Recognise the unnamed first column in which pandas and R write each row's number."""
    labels = [row.cells[0] for row in rows]
    return not header[0] and any(header) and all(header[1:]) and all(map(str.isdecimal, labels))


def _decimal_mark(rows: list[_Row], usual: str, file: str) -> str:
    """Return the mark that some number can only be read with, or else the `usual` one."""
    doubtful = None
    for row in rows:
        for cell in row.cells:
            if "." in cell or "," in cell:
                marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
                if len(marks) == 1:
                    return marks[0]
                if marks and usual not in cell:
                    doubtful = doubtful or (row.line, cell)
    if doubtful:
        line, cell = doubtful
        message = f"{cell!r} may hold a decimal mark or a thousands separator"
        raise ProgramError(
            f"{message}: save the numbers with neither, or with {usual!r}", file, line
        )
    return usual


def _number(row: _Row, index: int, mark: str, file: str) -> int | float:
    cell = row.cells[index] if index < len(row.cells) else ""
    if match := _NUMBER[mark].fullmatch(cell):
        plain = cell.translate(_AS_PYTHON[mark]) if match["groups"] or mark == "," else cell
        is_integer = plain.lstrip("+-").isdecimal() and len(plain) <= _LONGEST_INTEGER
        return int(plain) if is_integer else float(plain)
    if _NOT_FINITE.fullmatch(cell):
        return float(cell)
    if cell.lower() in _WORDS:
        return _WORDS[cell.lower()]
    problem = f"holds {reprlib.repr(cell)}, which is not a number" if cell else "is empty"
    if _NUMBER[_OTHER_MARK[mark]].fullmatch(cell):
        problem += f" in a file whose decimal mark is {mark!r}"
    raise ProgramError(f"column {index + 1} {problem}", file, row.line)
