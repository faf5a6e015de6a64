"""Rewrites the table in tensorflow-ops.md from the registry."""

from collections import defaultdict
from pathlib import Path

from asyncrt.registry import dtypes
from asyncrt.registry.tf_ops import TfOp, all_ops, find_lowering
from asyncrt_kernels.tf import support

PAGE = Path(__file__).with_name("tensorflow-ops.md")
MARKER = "<!-- op_table.py writes all that follows. -->"
_GROUPS = {
    "numbers": support.NUMBERS,
    "reals": support.REALS,
    "integers": support.INTEGERS,
    "signed": support.SIGNED,
    "floats": support.FLOATS,
    "complex": support.COMPLEX,
}


def _types(op: TfOp) -> str:
    """The dtypes that the first type attribute may be, in as few words as will do."""
    main = next((a.type for a in (*op.inputs, *op.outputs) if a.type not in dtypes.BY_NAME), None)
    if main not in op.allowed:
        return "any" if main else ""
    left, words = set(op.allowed[main]), []
    for word, members in _GROUPS.items():
        if members <= left:
            words.append(word)
            left -= members
    return f"`{main}`: {', '.join(words + sorted(left))}"


def _row(op: TfOp) -> str:
    typing = {name for a in (*op.inputs, *op.outputs) for name in (a.type, a.count)}
    attributes = ", ".join(name for name in op.parameters if name not in typing)
    native = "yes" if find_lowering(op.name) else ""
    return f"| `{op.name}` | {_types(op)} | {attributes} | {op.state or ''} | {native} |"


def tables() -> str:
    families = defaultdict(list)
    for _, op in sorted(all_ops().items()):
        families[op.family].append(op)
    lines = []
    for family, ops in sorted(families.items()):
        lines += ["", f"### {family.replace('_', ' ').capitalize()}", ""]
        lines += ["| Op | Types | Attributes | State | Native |", "|---" * 5 + "|", *map(_row, ops)]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    introduction = PAGE.read_text(encoding="utf-8").partition(MARKER)[0]
    PAGE.write_text(f"{introduction}{MARKER}\n{tables()}", encoding="utf-8", newline="\n")
