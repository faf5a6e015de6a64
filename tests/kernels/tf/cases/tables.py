"""Tables. Eager TensorFlow has no references, so the V2 ops answer for the older names too."""

import contextlib
import tempfile
import uuid
from pathlib import Path

import numpy as np

from asyncrt.registry import dtypes
from tests.kernels.tf.harness import BothFailed, case

TYPES = (("string", "int64"), ("int64", "string"), ("int64", "int64"), ("string", "float32"))


def both(*names):
    return [name + version for name in names for version in ("", "V2")]


class Table:
    def __init__(self, t, kind, types=None):
        self.t = t
        self.key_type, self.value_type = (dtypes.BY_NAME[n] for n in types or t.choice(*TYPES))
        self.handle = self.call(
            kind, key_dtype=self.key_type, value_dtype=self.value_type, shared_name=uuid.uuid4().hex
        )

    def call(self, name, **arguments):
        version = "V2" * (self.t.name.endswith("V2") or name == "LookupTableRemove")
        reference = getattr(self.t.tf.raw_ops, name + "V2")
        return self.t.call(name + version, reference=reference, **arguments)

    def apply(self, name, **arguments):
        return self.call(name, table_handle=self.handle, **arguments)

    def entries(self):
        keys = self.t.tensor(self.key_type, [self.t.integer(1, 6)])
        keys = np.unique(keys) if self.t.chance(0.8) else keys
        values = self.t.tensor(self.value_type, [len(keys) + self.t.chance(0.05)])
        return {"keys": keys, "values": values}

    def inspect(self, keys=None):
        t = self.t
        self.apply("LookupTableSize")
        keys = t.tensor(self.key_type) if keys is None else keys
        default = t.tensor(self.value_type, keys.shape if t.chance(0.2) else ())
        self.apply("LookupTableFind", keys=keys, default_value=default)


@case(*both("HashTable", "LookupTableImport", "LookupTableFind", "LookupTableSize"), trials=12)
@case(*both("InitializeTable"), trials=12)
def fixed_table(t):
    table = Table(t, "HashTable")
    name = "InitializeTable" if t.name.startswith("Init") else "LookupTableImport"
    for _ in range(t.choice(0, 1, 1, 1, 1, 2)):
        table.apply(name, **table.entries())
    table.inspect()


@case(*both("MutableHashTable", "LookupTableInsert"), "LookupTableRemoveV2", trials=12)
def mutable_table(t):
    table = Table(t, "MutableHashTable")
    for _ in range(3):
        with contextlib.suppress(BothFailed):
            table.apply(t.choice("LookupTableInsert", "LookupTableImport"), **table.entries())
        table.apply("LookupTableRemove", keys=t.tensor(table.key_type, [2]))
        table.inspect()


@case(*both("LookupTableExport"), trials=12)
def export(t):
    table = Table(t, t.choice("HashTable", "MutableHashTable"))
    table.apply("LookupTableImport", **table.entries())

    def in_any_order(ours, theirs):
        assert sorted(ours.tolist()) == sorted(theirs.tolist())

    types = {"Tkeys": table.key_type, "Tvalues": table.value_type}
    table.apply("LookupTableExport", compare=in_any_order, **types)


@case(*both("InitializeTableFromTextFile"), trials=60)
def text_file(t):
    columns = {"string": (-2, 0, 0, 1), "int64": (-1, 1), "int32": (1,), "float32": (1,)}
    types = t.choice(*TYPES, ("string", "int32"))
    table, delimiter = Table(t, "HashTable", types), t.choice("\t", ",")
    lines = [f"{word}{delimiter}{n}" for n, word in enumerate(["a", "B c", "", "caf\u00e9"], -1)]
    if t.chance(0.15):
        lines.insert(2, t.choice("", "hello", f"a{delimiter}x"))
    ending = t.choice("\n", "\r\n")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "vocabulary.txt")
        path.write_bytes((ending.join(lines) + t.choice("", ending)).encode())
        table.apply(
            "InitializeTableFromTextFile",
            filename=np.array(bytes(path), object),
            key_index=t.choice(*columns[types[0]]),
            value_index=t.choice(*columns[types[1]]),
            vocab_size=t.choice(-1, -1, -1, 2, 4, 9),
            delimiter=delimiter,
            offset=t.choice(0, 3),
        )
    table.inspect(t.tensor(table.key_type, [20]))
