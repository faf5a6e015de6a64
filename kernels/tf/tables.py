"""Lookup tables, such as vocabularies. The ops also go by their older names, without V2."""

import itertools
import threading
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from asyncrt import KernelError
from asyncrt.registry import Site, limits
from asyncrt.registry.tf_ops import Binder, Body, State, tf_op
from asyncrt_kernels.tf.integer_index import ABSENT, IntegerIndex
from asyncrt_kernels.tf.strings import attribute_bytes, number_parser, string_work, tensor_of
from asyncrt_kernels.tf.support import INDICES, DType, Tensor, boxed, scalar

_HANDLE = "table_handle: resource"
_WHOLE_LINE, _LINE_NUMBER = -2, -1
_MANY_KEYS = 200  # from which an index finds integers faster than a dict does
_INDEXING_COST = 4  # of each entry, in look-ups in a dict


def _unready(message: str) -> KernelError:
    return KernelError(message, "FailedPrecondition")


class _Table:
    """A table that is filled once, or a mutable one, which starts empty."""

    def __init__(self, key_type: DType, value_type: DType, mutable: bool) -> None:
        self.key_type = key_type
        self.value_type = value_type
        self.mutable = mutable
        self.filled = mutable
        self.entries: dict[Any, Any] = {}
        self.lock = threading.Lock()
        # A table of integers gets an index, with the values in its order, once the large look-ups
        # since the last change have taken as long as making one will.
        self._index: tuple[IntegerIndex, Tensor] | None = None
        self._keys_sought = 0

    def changed(self) -> None:
        """Call this with `lock` held, after any change to `entries`."""
        self._index, self._keys_sought = None, 0

    def _is_index_due(self, keys: Tensor) -> bool:
        return (
            self._index is None
            and keys.size >= _MANY_KEYS
            and self.key_type.name in INDICES
            and self._keys_sought >= _INDEXING_COST * len(self.entries) > 0
        )

    def work(self, keys: Tensor) -> float:
        if self._is_index_due(keys):
            return float(100 * (keys.size + _INDEXING_COST * len(self.entries)))
        return float(keys.size * (100 if self._index is None else 10))

    def contents(self, key_storage: Any) -> tuple[Tensor, Tensor]:
        keys = tensor_of(self.entries, [len(self.entries)], key_storage)
        return keys, tensor_of(self.entries.values(), keys.shape, self.value_type.numpy)

    def find(self, keys: Tensor, default: Tensor) -> Tensor:
        """`default` has one element, or one for each key."""
        if self._is_index_due(keys):
            known, values = self.contents(np.int64)
            self._index = IntegerIndex(known), values
        if keys.size >= _MANY_KEYS:
            self._keys_sought += keys.size
            if self._index is not None:
                index, values = self._index
                places = index.find(keys.ravel().astype(np.int64, copy=False))
                found = np.where(places == ABSENT, default.ravel(), values.take(places))
                return found.reshape(keys.shape)
        defaults = itertools.repeat(default.item()) if default.size == 1 else default.flat
        each = map(self.entries.get, keys.ravel().tolist(), defaults)
        return tensor_of(each, keys.shape, default.dtype)

    def check_types(self, keys: Tensor, values: Tensor | None = None) -> None:
        if keys.dtype != self.key_type.numpy or (
            values is not None and values.dtype != self.value_type.numpy
        ):
            raise ValueError(f"the table maps {self.key_type.name} to {self.value_type.name}")

    def pairs(self, keys: Tensor, values: Tensor) -> Iterable[tuple[Any, Any]]:
        self.check_types(keys, values)
        if keys.shape != values.shape:
            raise ValueError(f"keys are {list(keys.shape)}, but values {list(values.shape)}")
        return zip(keys.ravel().tolist(), values.ravel().tolist(), strict=True)

    def fill(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        entries: dict[Any, Any] = {}
        for key, value in pairs:
            if not self.mutable and key in entries and entries[key] != value:
                raise _unready(f"the key {key!r} has two values: {entries[key]!r} and {value!r}")
            entries[key] = value
        with self.lock:
            if self.mutable or not self.filled:
                self.entries, self.filled = entries, True
                self.changed()
            elif len(entries) != len(self.entries):
                raise _unready("the table was already initialized with different data")


def _open(handle: Tensor, mutable: bool | None = None) -> _Table:
    table = None if handle.ndim else handle.item()
    if not isinstance(table, _Table):
        raise ValueError("the handle is not a table's")
    if mutable is not None and table.mutable != mutable:
        raise ValueError(f"this op needs a {'MutableHashTable' if mutable else 'HashTable'}")
    return table


def _table_op(
    name: str, signature: str, state: State, work: Body | None = string_work, **options: Any
) -> Callable[[Binder], Binder]:
    def decorate(bind: Binder) -> Binder:
        for version in ("V2", ""):
            tf_op(name + version, signature, state=state, work=work, **options)(bind)
        return bind

    return decorate


def _declare_table(name: str, mutable: bool) -> None:
    @_table_op(name, f"-> {_HANDLE}", "handle", None, hints="use_node_name_sharing")
    def table(
        site: Site,
        *,
        key_dtype: DType,
        value_dtype: DType,
        container: str = "",
        shared_name: str = "",
    ) -> Body:
        found = _Table(key_dtype, value_dtype, mutable)
        if shared_name:
            found = site.resources.setdefault((name, container, shared_name), found)
        if (found.key_type, found.value_type) != (key_dtype, value_dtype):
            raise ValueError(f"the table {shared_name!r} is declared elsewhere with other dtypes")
        handle = boxed(found)
        return lambda: handle


_declare_table("HashTable", mutable=False)
_declare_table("MutableHashTable", mutable=True)


def _find_work(handle: Tensor, keys: Tensor, default: Tensor) -> float:
    table = handle[()]
    return table.work(keys) if isinstance(table, _Table) else 0


@_table_op(
    "LookupTableFind",
    f"{_HANDLE}, keys: Tin, default_value: Tout -> values: Tout",
    "reads",
    _find_work,
    fresh=True,
)
def lookup_table_find(site: Site) -> Body:
    def find(handle: Tensor, keys: Tensor, default: Tensor) -> Tensor:
        table = _open(handle)
        table.check_types(keys, default)
        if not table.filled:
            raise _unready("Table not initialized")
        if default.ndim and default.shape != keys.shape:
            raise ValueError(f"default_value must be a scalar, not {list(default.shape)}")
        with table.lock:
            return table.find(keys, default if table.mutable else default.ravel()[:1])

    return find


@_table_op("LookupTableSize", f"{_HANDLE} -> size: int64", "reads", None)
def lookup_table_size(site: Site) -> Body:
    return lambda handle: np.int64(len(_open(handle).entries))


@_table_op(
    "LookupTableExport",
    f"{_HANDLE} -> keys: Tkeys, values: Tvalues",
    "reads",
    lambda handle: 100 * len(_open(handle).entries),
    shaped_by=None,
)
def lookup_table_export(site: Site, *, Tkeys: DType, Tvalues: DType) -> Body:
    def export(handle: Tensor) -> Tensor:
        table = _open(handle)
        if not table.filled:
            raise _unready("Table not initialized")
        with table.lock:
            keys, values = table.contents(table.key_type.numpy)
        if (Tkeys, Tvalues) != (table.key_type, table.value_type):
            raise ValueError(f"the table maps {table.key_type.name} to {table.value_type.name}")
        return keys, values

    return export


@_table_op("LookupTableImport", f"{_HANDLE}, keys: Tin, values: Tout ->", "writes")
def lookup_table_import(site: Site) -> Body:
    def replace(handle: Tensor, keys: Tensor, values: Tensor) -> None:
        table = _open(handle)
        table.fill(table.pairs(keys, values))

    return replace


@_table_op("LookupTableInsert", f"{_HANDLE}, keys: Tin, values: Tout ->", "writes")
def lookup_table_insert(site: Site) -> Body:
    def insert(handle: Tensor, keys: Tensor, values: Tensor) -> None:
        table = _open(handle, mutable=True)
        with table.lock:
            table.entries.update(table.pairs(keys, values))
            table.changed()

    return insert


@tf_op("LookupTableRemoveV2", f"{_HANDLE}, keys: Tin ->", state="writes", work=string_work)
def lookup_table_remove(site: Site) -> Body:
    def remove(handle: Tensor, keys: Tensor) -> None:
        table = _open(handle, mutable=True)
        table.check_types(keys)
        with table.lock:
            for key in keys.ravel().tolist():
                table.entries.pop(key, None)
            table.changed()

    return remove


@_table_op("InitializeTable", f"{_HANDLE}, keys: Tkey, values: Tval ->", "writes")
def initialize_table(site: Site) -> Body:
    def initialize(handle: Tensor, keys: Tensor, values: Tensor) -> None:
        table = _open(handle, mutable=False)
        if keys.ndim != 1:
            raise ValueError(f"keys must be a vector, but have shape {list(keys.shape)}")
        table.fill(table.pairs(keys, values))

    return initialize


def _field(
    index: int, dtype: DType, delimiter: bytes, offset: int
) -> Callable[[int, bytes], object]:
    """A function that takes a key or a value from a line and its number."""
    if index == _LINE_NUMBER:
        if dtype.name != "int64":
            raise ValueError(f"line numbers are int64, not {dtype.name}")
        return lambda number, _: number + offset
    if dtype.name not in INDICES | {"string", "float32", "float64"}:
        raise ValueError(f"a text file cannot fill a table of {dtype.name}")
    convert: Callable[[bytes], Any] = bytes if dtype.name == "string" else number_parser(dtype)

    def read(number: int, line: bytes) -> object:
        if index != _WHOLE_LINE:
            columns = line.split(delimiter)
            if index >= len(columns):
                raise ValueError(f"line {number + 1} has no column {index}: {line[:80]!r}")
            line = columns[index]
        return convert(line) + offset if dtype.name == "int32" else convert(line)

    return read


def _read_file(filename: bytes) -> bytes:
    try:
        with open(filename, "rb") as file:
            contents = file.read(limits.FILE_SIZE.value + 1)
    except OSError as error:
        raise ValueError(
            f"cannot read {filename.decode(errors='replace')}: {error.strerror}"
        ) from None
    limits.FILE_SIZE.check(len(contents), "the table's file")
    return contents


@_table_op(
    "InitializeTableFromTextFile", f"{_HANDLE}, filename: string ->", "writes", lambda *_: 1e7
)
def initialize_table_from_text_file(
    site: Site,
    *,
    key_index: int,
    value_index: int,
    vocab_size: int = -1,
    delimiter: str = "\t",
    offset: int = 0,
    contents: str | None = None,
) -> Body:
    """`contents`, which is not TensorFlow's, stands in for the file in an imported model."""
    separator = attribute_bytes(delimiter)
    if len(separator) != 1 or min(key_index, value_index) < _WHOLE_LINE or vocab_size < -1:
        raise ValueError("delimiter must be one byte, indices at least -2, vocab_size at least -1")

    def initialize(handle: Tensor, filename: Tensor) -> None:
        table = _open(handle, mutable=False)
        path = scalar(filename, "filename")
        text = _read_file(path) if contents is None else attribute_bytes(contents)
        lines = text.replace(b"\r", b"").splitlines()[: None if vocab_size == -1 else vocab_size]
        if len(lines) < vocab_size:
            raise ValueError(f"vocab_size is {vocab_size}, but the file has {len(lines)} lines")
        if b"" in lines:
            raise ValueError(f"line {lines.index(b'') + 1} of the table's file is empty")
        key = _field(key_index, table.key_type, separator, offset)
        value = _field(value_index, table.value_type, separator, offset)
        table.fill((key(*line), value(*line)) for line in enumerate(lines))

    return initialize
