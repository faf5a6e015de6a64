"""`tf.train.Example`: a record of named features, each a list of one kind of value."""

from asyncrt.values.schema import Schema

EXAMPLE_SCHEMA = Schema(
    "example",
    {
        "BytesList": ["repeated bytes value = 1"],
        "FloatList": ["repeated float value = 1"],
        "Int64List": ["repeated int64 value = 1"],
        "Feature": [
            "oneof kind: BytesList bytes_list = 1",
            "oneof kind: FloatList float_list = 2",
            "oneof kind: Int64List int64_list = 3",
        ],
        "Features": ["map<string, Feature> feature = 1"],
        "Example": ["Features features = 1"],
    },
)
