"""TensorFlow's ops on NumPy, a module for each family. `executeop` finds them in the op table."""

from asyncrt.registry.tf_ops import add_families, add_lowering_families

# The commonest come first, since a look-up imports them in this order until it finds its op.
_FAMILIES = (
    "arithmetic",
    "graph",
    "shapes",
    "linalg",
    "activations",
    "normalization",
    "functions",
    "reductions",
    "slicing",
    "joining",
    "conversions",
    "logic",
    "indexing",
    "filling",
    "search",
    "variables",
    "convolution",
    "pooling",
    "einsum",
    "lists",
    "signal",
    "blocks",
    "segments",
    "diagonals",
    "strings",
    "hashing",
    "tables",
    "sparse",
    "parsing",
    "gradients",
    "random",
    "images",
    "boxes",
    "tensor_arrays",
    "regex",
    "tokens",
    "counts",
    "optimizers",
    "variants",
    "variable_parts",
    "ragged",
    "crosses",
    "decoding",
    "unicode",
    "sequence_parsing",
    "image_decoding",
    "resampling",
    "warping",
    "quantization",
    "audio",
    "ctc",
    "fused",
)

add_families(*(f"{__name__}.{family}" for family in _FAMILIES))

_LOWERINGS = ("elementwise", "products", "shapes", "reductions", "indexing", "windows", "lists")

add_lowering_families(*(f"{__name__}.lowerings.{family}" for family in _LOWERINGS))
