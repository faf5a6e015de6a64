"""Types. A type is its canonical MLIR text, such as `i32` or `!tfrt.chain`."""

CHAIN_TYPE = "!tfrt.chain"
TENSOR_TYPE = "!tfrt_fallback.tf_tensor"
# Any Python object. It passes wherever another type is expected, except for a chain.
OBJECT_TYPE = "!py.object"

SCALAR_TYPES = frozenset(
    ["i1", "f32", "f64", *(f"{sign}i{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))]
)
