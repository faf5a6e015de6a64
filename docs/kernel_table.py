"""Rewrites the kernel table of dialects.md, or of the page named, from the registry."""

import re
import sys
from collections import defaultdict
from pathlib import Path

from asyncrt.registry import Kernel, all_kernels

MARKER = "<!-- kernel_table.py writes all that follows. -->"
_DTYPE = re.compile(r"(u?i|b?f|complex)\d+|bool")


def _pattern(name: str) -> tuple[str, dict[str, str]]:
    """Turn `a.b.f32.2` into `a.b.T.N`, and say what `T` and `N` stand for."""
    parts, variables = [], {}
    for part in name.split("."):
        digits = re.match(r"\d+", part)
        if _DTYPE.fullmatch(part):
            variables["T"], part = part, "T"
        elif digits:
            variables["N"], part = digits[0], "N" + part[digits.end() :]
        parts.append(part)
    return ".".join(parts), variables


def _signature(family: list[Kernel], variable: str) -> str:
    """The first kernel's, with `variable` where the last one's differs, and short type names."""
    first, last = (re.split(r"([\w<>]+)", str(k.signature)) for k in (family[0], family[-1]))
    words = (a if a == b else variable for a, b in zip(first, last, strict=True))
    return re.sub(r"!\w+\.", "", "".join(words))


def _row(pattern: str, family: list[Kernel]) -> str:
    first = family[0]
    name, summary = first.name, first.summary
    variables = _pattern(name)[1]
    if len(family) > 1:
        name = pattern
        for variable in variables:
            values = dict.fromkeys(_pattern(kernel.name)[1][variable] for kernel in family)
            summary += f" `{variable}`: {', '.join(values)}."
    signature = _signature(family, "T" if "T" in variables else "N")
    return f"| `{name}` | `{signature}` | {', '.join(first.attributes)} | {summary} |"


def tables() -> str:
    dialects: dict[str, dict[tuple[str, str], list[Kernel]]] = defaultdict(dict)
    for kernel in all_kernels().values():
        families = dialects[kernel.name.partition(".")[0]]
        families.setdefault((_pattern(kernel.name)[0], kernel.summary), []).append(kernel)
    lines = []
    for dialect, families in sorted(dialects.items()):
        lines += ["", f"### `{dialect}`", "", "| Kernel | Types | Attributes | What it does |"]
        lines.append("|---|---|---|---|")
        lines += [_row(pattern, family) for (pattern, _), family in sorted(families.items())]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    page = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("dialects.md")
    introduction = page.read_text(encoding="utf-8").partition(MARKER)[0]
    page.write_text(f"{introduction}{MARKER}\n{tables()}", encoding="utf-8", newline="\n")
