import math

import numpy as np

from asyncrt.registry import dtypes
from tests.tf_ops.harness import case

KINDS = {"string": "bytes_list", "float32": "float_list", "int64": "int64_list"}


def strings(values):
    return np.array(values, object)


def example(t, features):
    """`features` gives each key's dtype and the numbers of values that it may have."""
    message = t.tf.train.Example()
    for key, (dtype, counts) in features.items():
        if t.chance(0.15):
            continue
        feature = message.features.feature[key.decode()]
        if t.chance(0.97):
            dtype = dtype if t.chance(0.98) else t.dtype(set(KINDS))
            values = getattr(feature, KINDS[dtype.name])
            values.SetInParent()
            values.value.extend(t.tensor(dtype, [t.choice(*counts) + t.chance(0.02)]).tolist())
    return message.SerializeToString(deterministic=True) if t.chance(0.98) else b"\x0a\x05ab"


@case("ParseExample", "ParseExampleV2", "ParseSingleExample", trials=80)
def parse_example(t):
    def some(prefix, most):
        return {b"%s%d" % (prefix, n): t.dtype(set(KINDS)) for n in range(t.integer(0, most))}

    sparse, dense = some(b"s", 2), some(b"d", 2) or {b"d": t.dtype(set(KINDS))}
    ragged = some(b"r", 2 * t.name.endswith("V2"))
    features = {key: (dtype, range(4)) for key, dtype in (sparse | ragged).items()}
    shapes, defaults = [], []
    for key, dtype in dense.items():
        shape = t.shape(0, 2, empty=False)
        repeats = (0, 1, 3) if t.chance(0.3) else (1,)
        features[key] = dtype, [math.prod(shape) * n for n in repeats]
        shapes.append(shape if len(repeats) == 1 else (-1, *shape))
        defaults.append(t.tensor(dtype, t.choice(shape, shape, [0]) if len(repeats) == 1 else ()))

    single = t.name == "ParseSingleExample" or (t.name.endswith("V2") and t.chance(0.3))
    records = [example(t, features) for _ in range(1 if single else t.integer(0, 3))]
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


@case("SerializeTensor", "ParseTensor")
def round_trip(t):
    dtype = t.dtype()
    serialized = t.call("SerializeTensor", tensor=t.tensor(dtype))
    out_type = dtype if t.chance(0.9) else dtypes.BY_NAME["int8"]
    t.call("ParseTensor", serialized=serialized, out_type=out_type)
