"""A cursor over MLIR text.

There is no token list: what a run of characters means depends on where it stands (`0x4xf32` is a
shape inside a type), so each rule matches what it expects. `offset` is always at a token's start.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

from asyncrt.ir import FileLocation
from asyncrt.values.errors import ProgramError
from asyncrt.values.limits import NESTING

T = TypeVar("T")

SPACE = r"[ \t\r\n]*+(?://[^\r\n]*+[ \t\r\n]*+)*"
BARE_NAME = r"[A-Za-z_][\w$.]*+"
SUFFIX_NAME = r"(?:\d++|[A-Za-z_$.-][\w$.-]*+)"  # what follows a %, #, ! or ^

# Aliases of aliases can stand for text of any size, so shorthand has a budget.
_EXPANSION_FACTOR = 100
_EXPANSION_FLOOR = 1 << 22


def token(pattern: str) -> re.Pattern[str]:
    """Compile `pattern` for `Scanner.match`: it is group 1, and the space after it is skipped."""
    return re.compile(f"({pattern}){SPACE}", re.ASCII)


KEYWORD = token(BARE_NAME)
_SPACE = re.compile(SPACE)
_ANY_TOKEN = re.compile(r"[%@#!^]?[\w$.]{1,40}|->|.", re.DOTALL)
_BRACKET = re.compile(r'->|>=|//[^\r\n]*|["<>()\[\]{}]')
_CLOSERS = {"<": ">", "(": ")", "[": "]", "{": "}"}
_NAMED_ESCAPES = ((b"\\\\", b"\\5C"), (b'\\"', b"\\22"), (b"\\n", b"\\0A"), (b"\\t", b"\\09"))
_BAD_ESCAPE = re.compile(rb"\\(?![0-9A-Fa-f]{2})")


class Alias(NamedTuple):
    value: Any
    depth: int  # how deep it nests, and how long it is, with the aliases inside it written out
    size: int


class Scanner:
    def __init__(self, text: str, file: str) -> None:
        self.text = text
        self.file = file
        self.offset = 0
        self.aliases: dict[str, Alias] = {}
        self.location_offsets: dict[str, int] | None = None  # of aliases, found on first need
        self._remembered: dict[str, Any] = {}
        self._max_depth = NESTING.value
        self._depth = self._deepest = self._expansion = 0
        # How far `locate` has counted: the offset, and its line, column and column in bytes.
        self._counted = (0, 1, 1, 1)
        self._ascii = text.isascii()
        self.skip_to(0)

    def skip_to(self, offset: int) -> None:
        """Move to the first token at or after `offset`."""
        self.offset = _SPACE.match(self.text, offset).end()  # type: ignore[union-attr]

    def at(self, prefix: str | tuple[str, ...]) -> bool:
        return self.text.startswith(prefix, self.offset)

    def at_end(self) -> bool:
        return self.offset == len(self.text)

    def match(self, pattern: re.Pattern[str]) -> str | None:
        """Read a `token` pattern if it is next."""
        found = pattern.match(self.text, self.offset)
        if found is None:
            return None
        self.offset = found.end()
        return found[1]

    def require(self, pattern: re.Pattern[str], what: str) -> str:
        found = self.match(pattern)
        if found is None:
            raise self.expected(what)
        return found

    def peek_keyword(self) -> str | None:
        found = KEYWORD.match(self.text, self.offset)
        return found and found[1]

    def accept(self, word: str) -> bool:
        """Read punctuation or a whole keyword if it is next."""
        if not self.text.startswith(word, self.offset):
            return False
        if word[-1].isalnum() and self.peek_keyword() != word:
            return False
        self.skip_to(self.offset + len(word))
        return True

    def expect(self, word: str) -> None:
        if not self.accept(word):
            raise self.expected(f"'{word}'")

    def items(self, opener: str, closer: str) -> Iterator[None]:
        """Read a bracketed list with commas, yielding wherever the caller should read an item."""
        self.descend()
        self.expect(opener)
        if not self.accept(closer):
            yield
            while self.accept(","):
                yield
            if not self.accept(closer):
                raise self.expected(f"',' or '{closer}'")
        self.ascend()

    def string(self) -> bytes:
        """Read a string literal. It may hold megabytes, so no step here loops over characters."""
        start = self.offset
        if not self.at('"'):
            raise self.expected("a string")
        end = self.string_end(start)
        self.skip_to(end)
        data = self.text[start + 1 : end - 1].encode("utf-8", "surrogatepass")
        if b"\\" not in data:
            return data
        for named, numeric in _NAMED_ESCAPES:
            data = data.replace(named, numeric)
        if _BAD_ESCAPE.search(data):
            known = r"\\, \", \n, \t and two hex digits"
            raise self.error(f"this string has an unknown escape; MLIR has {known}", start)
        return data.replace(b"\\", b"\\x").decode("unicode_escape").encode("latin-1")

    def name(self, what: str) -> str:
        """Read a name that is bare or in quotes."""
        if self.at('"'):
            return self.string().decode("utf-8", "surrogateescape")
        return self.require(KEYWORD, what)

    def string_end(self, start: int) -> int:
        """Return the offset just past the string literal that opens at `start`."""
        text, end = self.text, start
        while (end := text.find('"', end + 1)) >= 0:
            backslashes = 0
            while text[end - 1 - backslashes] == "\\":
                backslashes += 1
            if backslashes % 2 == 0:
                break
        if end < 0 or text.find("\n", start, end) >= 0:
            raise self.error("this string does not end on its line", start)
        return end + 1

    def verbatim(self, open_already: str = "") -> str:
        """Read up to the bracket that closes the next one (or `open_already`), as it is written."""
        start = offset = self.offset
        closers = [_CLOSERS[opener] for opener in open_already]
        while found := _BRACKET.search(self.text, offset):
            bracket, offset = found[0], found.end()
            if bracket == '"':
                offset = self.string_end(found.start())
            elif bracket in _CLOSERS:
                closers.append(_CLOSERS[bracket])
            elif len(bracket) == 1:
                if bracket != closers.pop():
                    raise self.error(f"unbalanced '{bracket}'", found.start())
                if not closers:
                    self.skip_to(offset)
                    return self.text[start:offset]
        raise self.error("this bracket is never closed", start)

    def remember(self, pattern: re.Pattern[str], parse: Callable[["Scanner"], T]) -> T:
        """Call `parse`, unless it has read the same text before. Ops repeat their types a lot.

        `pattern` guesses the text's extent. It must match only where nothing after it matters.
        """
        found = pattern.match(self.text, self.offset)
        if found is None:
            return parse(self)
        value: T | None = self._remembered.get(found[1])
        if value is None:
            expansion = self._expansion
            value = parse(self)
            if self.offset == found.end() and self._expansion == expansion:
                self._remembered[found[1]] = value
        else:
            self.offset = found.end()
        return value

    def descend(self, levels: int = 1) -> None:
        self._depth += levels
        if self._depth > self._deepest:
            self._deepest = self._depth
            if self._depth > self._max_depth:
                raise self.error(NESTING.refusal("nesting"))

    def ascend(self, levels: int = 1) -> None:
        self._depth -= levels

    def define_alias(self, name: str, parse: Callable[["Scanner"], object]) -> None:
        start, expansion, deepest = self.offset, self._expansion, self._deepest
        self._deepest = self._depth
        value = parse(self)
        size = self.offset - start + self._expansion - expansion
        self.aliases[name] = Alias(value, self._deepest - self._depth, size)
        self._deepest = max(deepest, self._deepest)

    def use_alias(self, name: str, offset: int) -> Any:
        """Return what `name` stands for, which counts toward the limits as if written out."""
        alias = self.aliases.get(name)
        if alias is None:
            raise self.error(f"the alias {name} is not defined", offset)
        self.descend(alias.depth)
        self.ascend(alias.depth)
        self.expand(alias.size, "aliases", offset)
        return alias.value

    def expand(self, size: int, what: str, offset: int) -> None:
        """Account for shorthand that stands for `size` characters."""
        self._expansion += size
        if self._expansion > max(_EXPANSION_FLOOR, _EXPANSION_FACTOR * len(self.text)):
            message = f"{what} stand for more than {_EXPANSION_FACTOR} times the size of the file"
            raise self.error(message, offset)

    def locate(self) -> tuple[FileLocation, FileLocation]:
        """Return the next token's place, then the same as MLIR gives it: its columns are bytes."""
        text, offset = self.text, self.offset
        start, line, column, byte_column = self._counted
        newline = text.rfind("\n", start, offset)
        if newline >= 0:
            line += text.count("\n", start, offset)
            start, column, byte_column = newline + 1, 1, 1
        column += offset - start
        position = FileLocation(self.file, line, column)
        if self._ascii:
            self._counted = (offset, line, column, column)
            return position, position
        byte_column += len(text[start:offset].encode("utf-8", "surrogatepass"))
        self._counted = (offset, line, column, byte_column)
        return position, FileLocation(self.file, line, byte_column)

    def expected(self, what: str) -> ProgramError:
        found = _ANY_TOKEN.match(self.text, self.offset)
        return self.error(f"expected {what}, found {repr(found[0]) if found else 'the end'}")

    def error(self, message: str, offset: int | None = None) -> ProgramError:
        """Build an error that points at `offset`, or at the next token."""
        text = self.text
        offset = self.offset if offset is None else offset
        if offset == len(text):
            offset = len(text.rstrip())
        start = text.rfind("\n", 0, offset) + 1
        end = text.find("\n", offset)
        source_line = text[start : end if end >= 0 else None]
        line = text.count("\n", 0, start) + 1
        return ProgramError(message, self.file, line, offset - start + 1, source_line)
