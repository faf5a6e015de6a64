"""Gives a dtype to a literal for a bare tensor parameter, whose type does not name one."""

from typing import Any

from asyncrt import ir
from asyncrt.registry.tf_ops import find_op
from asyncrt.values.dtypes import BY_MLIR, BY_NAME, DType
from asyncrt.values.tensor import as_array, convert

# What TensorFlow makes of Python's numbers.
_DEFAULTS = {"float64": BY_NAME["float32"], "int64": BY_NAME["int32"]}


def literal_tensor(value: Any, function: ir.Function, register: int) -> Any:
    """Convert to the dtype that the first op to read `register` asks for, else TensorFlow's."""
    dtype = wanted_dtype(function, register)
    return with_default_dtype(value) if dtype is None else convert(value, dtype)


def wanted_dtype(function: ir.Function, register: int) -> DType | None:
    """Return the dtype that the first op to read `register` asks for, if one does."""
    for op in function.ops:
        if register in op.operands and (dtype := _operand_dtype(function, op, register)):
            return dtype
    return None


def with_default_dtype(value: Any) -> Any:
    """Convert Python's numbers as TensorFlow does when it is given no dtype."""
    array = as_array(value)
    try:
        return convert(array, _DEFAULTS[array.dtype.name])
    except (KeyError, ValueError):  # It has no default, or is too large for it.
        return array


def _operand_dtype(function: ir.Function, op: ir.Op, register: int) -> DType | None:
    """Return None for any other kernel, and for a faulty op, which linking explains."""
    tensors = [r for r in op.operands if function.register_types[r] == ir.TENSOR_TYPE]
    try:
        declared = find_op(str(op.attributes["op_name"].plain()).removeprefix("tf."))
        if declared is None:
            return None
        pairs: Any = op.attributes["op_attrs"].plain()
        attributes = {**declared.defaults, **{name: _with_dtypes(item) for name, item in pairs}}
        dtypes = [dtype for argument in declared.inputs for dtype in argument.dtypes(attributes)]
        found = dtypes[tensors.index(register)]
    except (LookupError, TypeError, ValueError):
        return None
    return found if isinstance(found, DType) else None


def _with_dtypes(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_with_dtypes, value))
    return BY_MLIR.get(value, value) if isinstance(value, str) else value
