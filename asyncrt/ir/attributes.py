"""Attributes: the constant data on ops, functions and modules.

`plain()` gives what a kernel's body receives for each kind.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from asyncrt.values.dtypes import BY_MLIR
from asyncrt.values.errors import ProgramError
from asyncrt.values.limits import CONSTANT_SIZE

if TYPE_CHECKING:
    from numpy.typing import NDArray


@dataclass(frozen=True, slots=True)
class IntAttr:
    """An integer in its type's range: signed for `iN`, and 0 or 1 for `i1`, which is a bool."""

    value: int
    type: str = "i64"

    def plain(self) -> int:
        return bool(self.value) if self.type == "i1" else self.value


@dataclass(frozen=True, slots=True, eq=False)
class FloatAttr:
    """A float already rounded to its type. Equal by bits, so NaN equals NaN and -0.0 is not 0.0."""

    value: float
    type: str = "f64"

    def plain(self) -> float:
        return self.value

    def _key(self) -> tuple[bytes, str]:
        return struct.pack("<d", self.value), self.type

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FloatAttr) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())


@dataclass(frozen=True, slots=True)
class StringAttr:
    value: bytes

    def plain(self) -> str:
        """The text. Bytes that are not UTF-8 survive as surrogate escapes."""
        return self.value.decode("utf-8", "surrogateescape")

    @classmethod
    def of(cls, text: str) -> StringAttr:
        return cls(text.encode("utf-8", "surrogateescape"))


@dataclass(frozen=True, slots=True)
class TypeAttr:
    type: str

    def plain(self) -> str:
        return self.type


@dataclass(frozen=True, slots=True)
class UnitAttr:
    def plain(self) -> bool:
        return True


@dataclass(frozen=True, slots=True)
class ArrayAttr:
    items: tuple[Attribute, ...]

    def plain(self) -> list[Any]:
        return [item.plain() for item in self.items]


@dataclass(frozen=True, slots=True)
class DictAttr:
    items: tuple[tuple[str, Attribute], ...]  # sorted by name

    def plain(self) -> dict[str, Any]:
        return {name: item.plain() for name, item in self.items}


@dataclass(frozen=True, slots=True)
class ShapeAttr:
    """`#corert.shape`. `dims` is None where the rank is unknown; an unknown dimension is -1."""

    dims: tuple[int, ...] | None

    def plain(self) -> tuple[int, ...] | None:
        return self.dims


@dataclass(frozen=True, slots=True, eq=False)
class DenseAttr:
    """A tensor of numbers: little-endian and row-major, with a byte for each `i1`.

    `data` holds every element, or a single one that fills the shape. It may be a view of a file.
    """

    type: str  # of an element: a key of `dtypes.BY_MLIR`
    shape: tuple[int, ...]
    data: bytes | memoryview

    @property
    def nbytes(self) -> int:
        """The size with every element written out."""
        return math.prod(self.shape) * BY_MLIR[self.type].size

    def plain(self) -> NDArray[Any]:
        """A read-only array, which shares `data` unless one element fills the shape."""
        import numpy as np

        CONSTANT_SIZE.check(self.nbytes, "a dense constant")
        flat = np.frombuffer(self.data, BY_MLIR[self.type].numpy)
        array = flat.reshape(self.shape) if flat.size != 1 else np.full(self.shape, flat[0])
        array.flags.writeable = False
        return array

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, DenseAttr) or (self.type, self.shape) != (other.type, other.shape):
            return False
        short, long = sorted((bytes(self.data), bytes(other.data)), key=len)
        return not self.nbytes or short * (len(long) // len(short)) == long

    def __hash__(self) -> int:
        return hash((self.type, self.shape))

    def __reduce__(self) -> tuple[Any, ...]:
        return DenseAttr, (self.type, self.shape, bytes(self.data))  # A view does not pickle.


@dataclass(frozen=True, slots=True)
class SymbolAttr:
    """`@name`, or `@name::@nested` for a function inside a nested module."""

    name: str
    nested: tuple[str, ...] = ()

    def plain(self) -> str:
        return "::".join((self.name, *self.nested))


@dataclass(frozen=True, slots=True)
class OpaqueAttr:
    """An attribute of a dialect that asyncrt does not know, kept as its MLIR text."""

    text: str

    def plain(self) -> str:
        return self.text


@dataclass(frozen=True, slots=True, eq=False)
class PythonAttr:
    """A live Python object in a traced program. No file can hold one."""

    value: Any
    description: str

    def plain(self) -> Any:
        return self.value

    def unstorable(self) -> ProgramError:
        return ProgramError(f"cannot store {self.description}")


Attribute: TypeAlias = (
    IntAttr
    | FloatAttr
    | StringAttr
    | TypeAttr
    | UnitAttr
    | ArrayAttr
    | DictAttr
    | ShapeAttr
    | DenseAttr
    | SymbolAttr
    | OpaqueAttr
    | PythonAttr
)
Attributes: TypeAlias = Mapping[str, Attribute]
