"""`tfrt_sht`: host tensors of strings."""

from asyncrt.registry import Constant, Site, declare_linked, dtypes
from asyncrt_kernels.tfrt_tensor import TENSOR
from asyncrt_kernels.tfrt_tensor.literals import constant_tensor, read_values


@declare_linked(
    "tfrt_sht.create_tensor",
    f"() -> ({TENSOR})",
    attributes={"shape": "array<i64>", "values": "aggregate"},
)
def create_tensor(site: Site) -> Constant:
    """Give a tensor of the strings `values`."""
    values = read_values("values", site.attributes["values"], dtypes.BY_NAME["string"])
    return Constant((constant_tensor(site.attributes["shape"], values),))
