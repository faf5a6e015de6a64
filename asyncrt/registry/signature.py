"""A kernel's operand and result types, written as `(i32, any...) -> (i32, !tfrt.chain)`."""

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from asyncrt.ir import CHAIN_TYPE, OBJECT_TYPE

ANY = "any"
_REPEATED = "..."


class Types(NamedTuple):
    """A list of types. `any` matches every type, and one entry may end in `...` to repeat."""

    patterns: tuple[str, ...]

    def expand(self, count: int) -> tuple[str, ...] | None:
        """Return the declared type of each of `count` values, or None if that count cannot be."""
        patterns = self.patterns
        for index, pattern in enumerate(patterns):
            if pattern.endswith(_REPEATED) and count >= len(patterns) - 1:
                repeated = (pattern.removesuffix(_REPEATED),) * (count - len(patterns) + 1)
                return patterns[:index] + repeated + patterns[index + 1 :]
        return patterns if count == len(patterns) else None

    def accepts(self, types: Sequence[str]) -> bool:
        """Whether `types` fit. Chains may stand anywhere, and more of them than declared."""
        if types.count(CHAIN_TYPE) < self.patterns.count(CHAIN_TYPE):
            return False
        values = [type_ for type_ in types if type_ != CHAIN_TYPE]
        declared = Types(tuple(p for p in self.patterns if not p.startswith(CHAIN_TYPE)))
        expected = declared.expand(len(values))
        return expected is not None and all(map(compatible, expected, values))

    def __str__(self) -> str:
        return f"({', '.join(self.patterns)})"


def compatible(expected: str, actual: str) -> bool:
    """Whether a value of type `actual` may stand where `expected` is declared."""
    if expected in (actual, ANY):
        return True
    return OBJECT_TYPE in (expected, actual) and CHAIN_TYPE not in (expected, actual)


class Signature(NamedTuple):
    operands: Types
    results: Types

    def __str__(self) -> str:
        return f"{self.operands} -> {self.results}"


@functools.cache
def parse_signature(text: str) -> Signature:
    operands, results = (Types(tuple(re.findall(r"[^\s(),]+", side))) for side in text.split("->"))
    return Signature(operands, results)
