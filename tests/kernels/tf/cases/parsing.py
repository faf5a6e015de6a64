import math

import numpy as np

from asyncrt.registry import dtypes
from tests.kernels.tf.files import damaged, entries, feature, field
from tests.kernels.tf.harness import case

FLOAT32 = dtypes.BY_NAME["float32"]
KINDS = {"string": "bytes_list", "float32": "float_list", "int64": "int64_list"}


def strings(values):
    return np.array(values, object)


def values(t, dtype, count):
    if dtype.name == "string" and t.chance(0.05):
        return strings([t.random.randbytes(t.choice(130, 17000)) for _ in range(count)])
    return t.tensor(dtype, [count], low=t.choice(-5, 0), high=t.choice(5, 2**40), special=True)


def feature_pairs(t, features, faults):
    """`features` gives each key's dtype and the numbers of values that it may have.

    `faults` scales the chance of each thing that may make the op fail.
    """
    for key, (dtype, counts) in t.random.sample(sorted(features.items()), len(features)):
        if t.chance(0.15):
            if t.chance():
                yield key, b""
            continue
        dtype = t.dtype(set(KINDS)) if t.chance(0.02 * faults) else dtype
        count = t.choice(*counts) + t.chance(0.02 * faults)
        yield key, feature(values(t, dtype, count), packed=not t.chance(0.1 * faults))


def example(t, features, faults=1.0):
    pairs = list(feature_pairs(t, features, faults))
    if t.chance(0.2):  # Nobody asks for this one, so neither its key nor its value need be valid.
        pairs.insert(0, (t.choice(b"\xff\xfe", b"", b"s0\0", b"other" * 30), b"\x0a\x7f"))
    cut = t.choice(len(pairs), len(pairs), len(pairs) // 2)
    record = entries(pairs[:cut], key_first=not t.chance(0.1 * faults))
    record += entries(pairs[cut:]) if pairs[cut:] else b""
    if t.chance(0.1 * faults):
        record += t.choice(entries(feature_pairs(t, features, faults)), b"\x28\x01", b"\x2a\x09a")
    return damaged(t.random, record) if t.chance(0.15 * faults) else record


def some_keys(t, prefix, most):
    names = (prefix + t.choice(b"", b"", b"_of_a_longer_name") for _ in range(t.integer(0, most)))
    return {b"%s%d" % (name, n): t.dtype(set(KINDS)) for n, name in enumerate(names)}


@case("ParseExample", "ParseExampleV2", "ParseSingleExample", trials=80)
def parse_example(t):
    sparse, dense = some_keys(t, b"s", 2), some_keys(t, b"d", 2) or {b"d": t.dtype(set(KINDS))}
    ragged = some_keys(t, b"r", 2 * t.name.endswith("V2"))
    features = {key: (dtype, range(4)) for key, dtype in (sparse | ragged).items()}
    shapes, defaults = [], []
    for key, dtype in dense.items():
        shape = t.shape(0, 2, empty=False)
        repeats = (0, 1, 3) if t.chance(0.3) else (1,)
        features[key] = dtype, [math.prod(shape) * n for n in repeats]
        shapes.append(shape if len(repeats) == 1 else (-1, *shape))
        defaults.append(t.tensor(dtype, t.choice(shape, shape, [0]) if len(repeats) == 1 else ()))

    single = t.name == "ParseSingleExample" or (t.name.endswith("V2") and t.chance(0.3))
    count = 1 if single else t.choice(0, 1, 2, 3, 70, 200)  # A large batch has its own reader.
    records = [example(t, features, 1 / count) for _ in range(count)]
    arguments = {
        "serialized": strings(records[0] if single else records),
        "dense_defaults": defaults,
        "sparse_types": list(sparse.values()),
        "dense_shapes": shapes,
    }
    if t.name == "ParseExample":
        keys = {"sparse_keys": list(map(strings, sparse)), "dense_keys": list(map(strings, dense))}
        t.check(names=strings([]), **keys, **arguments)
    elif t.name == "ParseSingleExample":
        sparse_keys, dense_keys = ([key.decode() for key in group] for group in (sparse, dense))
        t.check(num_sparse=len(sparse), sparse_keys=sparse_keys, dense_keys=dense_keys, **arguments)
    else:
        t.check(
            names=strings([]),
            sparse_keys=strings(list(sparse)),
            dense_keys=strings(list(dense)),
            ragged_keys=strings(list(ragged)),
            num_sparse=len(sparse),
            ragged_value_types=list(ragged.values()),
            ragged_split_types=[t.dtype({"int32", "int64"}) for _ in ragged],
            **arguments,
        )


def sequence_example(t, context, lists):
    def steps(dtype, counts):
        for _ in range(t.integer(0, 3)):
            count = t.choice(*counts) + t.chance(0.01)
            yield field(1, feature(values(t, dtype, count) if count or t.chance() else None))

    present = {key: kind for key, kind in lists.items() if t.chance(0.9)}
    pairs = [(key, b"".join(steps(*kind))) for key, kind in present.items()]
    known = [(key, feature(values(t, d, t.choice(*n)))) for key, (d, n) in context.items()]
    parts = [entries([pair for pair in known if t.chance(0.9)]), entries(pairs, 2)]
    return b"".join(t.random.sample(parts, 2)) + (b"\x0a" if t.chance(0.02) else b"")


@case("ParseSequenceExampleV2", "ParseSequenceExample", "ParseSingleSequenceExample", trials=60)
def parse_sequence_example(t):
    is_v2, is_single = t.name.endswith("V2"), "Single" in t.name
    arguments, counts = {}, {}
    for part in ("context", "feature_list"):
        counts[part] = {}
        for kind in ("sparse", "dense", "ragged")[: 2 + is_v2]:
            found = some_keys(t, kind.encode(), 2) or ({b"k": FLOAT32} if kind == "dense" else {})
            name, types = f"{part}_{kind}", list(found.values())
            if is_v2:
                arguments[f"{name}_keys"] = strings(list(found))
            else:
                arguments[f"{name}_keys"] = list(map(strings if is_single else bytes.decode, found))
            if not is_single and kind != "ragged" and (name != "context_dense" or not is_v2):
                arguments[f"N{name}"] = len(found)
            counts[part] |= {key: (dtype, range(4)) for key, dtype in found.items()}
            if kind == "ragged":
                arguments[f"{name}_value_types"] = types
                arguments[f"{name}_split_types"] = [t.dtype({"int32", "int64"}) for _ in types]
            elif name != "context_dense":
                arguments[f"{name}_types"] = types
            if kind == "dense":
                shapes = arguments[f"{name}_shapes"] = [t.shape(0, 2, empty=False) for _ in types]
                for (key, dtype), shape in zip(found.items(), shapes, strict=True):
                    counts[part][key] = dtype, [math.prod(shape)]
                if part == "context":
                    defaults = [t.choice(shape, shape, [0]) for shape in shapes]
                    arguments["context_dense_defaults"] = list(map(t.tensor, types, defaults))
                else:
                    flags = {key: t.chance(0.8) for key in found}
    optional = [key for key, flag in flags.items() if flag]
    if is_v2:
        optional = np.array(list(flags.values()))
    else:
        optional = strings(optional) if is_single else [key.decode() for key in optional]
    # For a single record, TensorFlow leaves the outermost row splits unwritten.
    has_ragged = any(arguments.get(f"{part}_ragged_value_types") for part in counts)
    single = is_single or (is_v2 and not has_ragged)
    records = [
        sequence_example(t, *counts.values()) for _ in range(1 if single else t.integer(1, 3))
    ]
    t.check(
        serialized=strings(records[0] if single else records),
        debug_name=strings(b"" if is_single else []),
        feature_list_dense_missing_assumed_empty=optional,
        **arguments,
    )


@case("SerializeTensor", "ParseTensor")
def round_trip(t):
    dtype = t.dtype()
    serialized = t.call("SerializeTensor", tensor=t.tensor(dtype))
    out_type = dtype if t.chance(0.9) else dtypes.BY_NAME["int8"]
    t.call("ParseTensor", serialized=serialized, out_type=out_type)
