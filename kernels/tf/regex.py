"""Regular expressions, on RE2 as in TensorFlow: the same syntax, and matching in linear time."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body
from asyncrt_kernels.tf.strings import attribute_bytes, each, string_op
from asyncrt_kernels.tf.support import Tensor, scalar, staged

_ESCAPE = re.compile(rb"\\(.?)", re.DOTALL)


def _compile(pattern: bytes) -> Any:
    import re2  # type: ignore[import-untyped]

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        raise ValueError(f"invalid pattern {pattern!r}: {reason}") from None


def _parse_rewrite(rewrite: bytes) -> list[bytes | int]:
    """Split a replacement into its text and the numbers of the groups that it refers to."""
    parts: list[bytes | int] = []
    for position, part in enumerate(_ESCAPE.split(rewrite)):
        if position % 2 == 0 or part == b"\\":
            parts.append(part)
        elif part.isdigit():
            parts.append(int(part))
        else:
            raise ValueError(f"in rewrite {rewrite!r}, a backslash needs a digit or a backslash")
    return parts


def _character_length(text: bytes, start: int) -> int:
    """The length of the UTF-8 character at `start`, or 1 if the bytes there are not one."""
    return len(
        text[start : start + 4].decode(errors="surrogateescape")[:1].encode(errors="replace")
    )


def _replacer(pattern: bytes, rewrite: bytes, everywhere: bool) -> Callable[[bytes], bytes]:
    """As RE2's `GlobalReplace`. Its Python `sub` differs on empty matches and on escapes."""
    regex, parts = _compile(pattern), _parse_rewrite(rewrite)
    if any(isinstance(part, int) and part > regex.groups for part in parts):
        return lambda text: text

    def replace(text: bytes) -> bytes:
        pieces = []
        copied = position = 0
        last_end = -1
        while position <= len(text) and (match := regex.search(text, position)):
            start, end = match.span()
            if end == last_end:  # an empty match cannot follow another match directly
                position += _character_length(text, position) or 1
                continue
            pieces.append(text[copied:start])
            pieces += [part if isinstance(part, bytes) else match[part] or b"" for part in parts]
            copied = position = last_end = end
            if not everywhere:
                break
        return b"".join([*pieces, text[copied:]])

    return replace


def _matcher(pattern: bytes) -> Body:
    regex = _compile(pattern)
    return each(lambda text: regex.fullmatch(text) is not None, np.bool_)


@string_op("StaticRegexReplace", "input: string -> output: string")
def static_regex_replace(
    site: Site, *, pattern: str, rewrite: str, replace_global: bool = True
) -> Body:
    return each(_replacer(attribute_bytes(pattern), attribute_bytes(rewrite), replace_global))


@string_op("RegexReplace", "input: string, pattern: string, rewrite: string -> output: string")
def regex_replace(site: Site, *, replace_global: bool = True) -> Body:
    def prepare(pattern: Tensor, rewrite: Tensor) -> Body:
        texts = scalar(pattern, "pattern"), scalar(rewrite, "rewrite")
        return each(_replacer(*texts, replace_global))

    return staged(site, prepare, 1, 2)


@string_op("StaticRegexFullMatch", "input: string -> output: bool", fresh=True)
def static_regex_full_match(site: Site, *, pattern: str) -> Body:
    return _matcher(attribute_bytes(pattern))


@string_op("RegexFullMatch", "input: string, pattern: string -> output: bool", fresh=True)
def regex_full_match(site: Site) -> Body:
    return staged(site, lambda pattern: _matcher(scalar(pattern, "pattern")), 1)
