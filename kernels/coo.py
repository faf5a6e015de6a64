"""`coo`: sparse host tensors, as lists of coordinates and values."""

import numpy as np

from asyncrt.registry import declare, dtypes, total_size
from asyncrt_kernels.support import failure
from asyncrt_kernels.tfrt_dht.reading import COMPARISON, DEFAULT_ULPS, all_close
from asyncrt_kernels.tfrt_tensor import (
    TENSOR,
    Array,
    CooTensor,
    densify,
    format_list,
    require_dense,
)

_CONVERSION = f"({TENSOR}, !tfrt.chain) -> ({TENSOR}, !tfrt.chain)"


def _declare_family(dtype: dtypes.DType, rank: int) -> None:
    suffix = f"{dtype.mlir}.{rank}"

    def require_sparse(tensor: CooTensor) -> None:
        if not isinstance(tensor, CooTensor):
            raise failure("expected a sparse tensor")
        if len(tensor.shape) != rank:
            raise failure(f"expected a tensor of rank {rank}, not {format_list(tensor.shape)}")
        require_dense(dtype, tensor.values)

    @declare(f"coo.convert_dht_to_coo.{suffix}", _CONVERSION, work=total_size)
    def convert_dht_to_coo(dense: Array) -> CooTensor:
        """List the elements of a dense tensor that are not zero."""
        require_dense(dtype, dense, rank=rank)
        grid = dense.reshape(dense.shape[::-1])
        present = grid != 0
        return CooTensor(dense.shape, grid[present], np.argwhere(present), grid.shape)

    @declare(f"coo.convert_coo_to_dht.{suffix}", _CONVERSION, work=total_size)
    def convert_coo_to_dht(sparse: CooTensor) -> Array:
        """Write a sparse tensor out as a dense one."""
        require_sparse(sparse)
        return densify(sparse)

    @declare(f"coo.tensor_equal.{suffix}", COMPARISON, work=total_size)
    def tensor_equal(left: CooTensor, right: CooTensor) -> bool:
        """Say whether two sparse tensors list the same indices, and values that are close."""
        require_sparse(left)
        require_sparse(right)
        same_indices = np.array_equal(left.indices, right.indices)
        return same_indices and all_close(left.values, right.values, DEFAULT_ULPS)


for _type in ("i32", "f32"):
    for _rank in range(4):
        _declare_family(dtypes.BY_MLIR[_type], _rank)
