"""What a dialect needs to work with tensors and TensorFlow's messages.

Importing this imports NumPy, so `asyncrt.registry` itself leaves it out. Protobuf is imported when
a message is first read or written.
"""

from asyncrt.values.schema import Schema
from asyncrt.values.tensor import FallbackTensor, as_array, convert, expose
from asyncrt.values.tensor_proto import TENSOR_SCHEMA, decode_tensor, dtype_of, encode_tensor

__all__ = [
    "TENSOR_SCHEMA",
    "FallbackTensor",
    "Schema",
    "as_array",
    "convert",
    "decode_tensor",
    "dtype_of",
    "encode_tensor",
    "expose",
]
