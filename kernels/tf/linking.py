"""From an op of the table and its attributes to a binding, with the checks that all ops share."""

import functools
from collections.abc import Collection, Mapping, Sequence
from contextvars import Context
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from asyncrt.registry import Compute, Constant, Layout, Site, dtypes, ir, no_work
from asyncrt.registry.tensors import convert
from asyncrt.registry.tf_ops import Argument, Body, State, TfOp, find_lowering
from asyncrt_kernels.support import detached
from asyncrt_kernels.tf.precision import unwidened
from asyncrt_kernels.tf.support import NUMBERS, DType, Tensor, dtype_of, is_small

if TYPE_CHECKING:
    from asyncrt.native.lowering import Call

# TensorFlow overflows and divides by zero in silence. NumPy keeps that choice in the context.
QUIET = Context()
QUIET.run(np.seterr, all="ignore")

_PROGRAM_STATE: Mapping[State | None, Literal["uses", "writes"]] = {
    "handle": "uses",
    "reads": "uses",
    "random": "uses",
    "writes": "writes",
}
_KINDS = {
    bool: "a bool",
    int: "an integer",
    float: "a float",
    str: "a string",
    tuple: "a list",
    DType: "a type",
}


def link_op(op: TfOp, site: Site, attributes: Mapping[str, Any]) -> Compute | Constant:
    """Bind `op`, whose attributes are plain values. Raises `ValueError` to refuse them."""
    site = detached(site)  # Binders keep it, to bind again once they know dtypes or shapes.
    _check_attributes(op, attributes)
    attributes = {**op.defaults, **attributes}
    _check_count("operands", op.inputs, _count_tensors(site.operand_types), attributes)
    _check_count("results", op.outputs, _count_tensors(site.result_types), attributes)
    if inferred := _types_to_infer(op, attributes):
        body = _bind_by_dtype(op, site, attributes, inferred)
    else:
        bound = _bind(op, site, attributes)
        if isinstance(bound, Constant):
            return bound
        body = _guard_dtypes(bound, _operand_dtypes(op, attributes), site)
    return Compute(
        body,
        work=op.work or no_work,
        calls_blas=op.calls_blas,
        holds_gil=op.holds_gil,
        context=QUIET,
        pure=op.pure,
        fresh=op.fresh,
        effect=op.state in ("writes", "effect"),
        state="uses" if op.transient else _PROGRAM_STATE.get(op.state),
        label=f"tf.{op.name}",
        specialise=functools.partial(_specialise, op, site, attributes) if op.pure else None,
        lower=functools.partial(_lower, op, attributes) if op.pure else None,
    )


def _lower(op: TfOp, attributes: Mapping[str, Any], call: "Call", *operands: Any) -> Any:
    """Call the op's lowering, with arrays for the operands that it needs to know."""
    found = find_lowering(op.name)
    if found is None:
        call.refuse("it has no lowering")
    for dtype, sample in zip(_operand_dtypes(op, attributes), call.samples, strict=True):
        if dtype is not None and dtype.numpy != sample.dtype:
            call.refuse(f"an operand has to be converted to {dtype.name}")
    known = found.known_operands(op, attributes)
    arguments = [call.known(i) if i in known else each for i, each in enumerate(operands)]
    wanted = {name: attributes[name] for name in found.parameters if name in attributes}
    return found.lower(call, *arguments, **wanted)


def _specialise(
    op: TfOp,
    site: Site,
    attributes: Mapping[str, Any],
    constants: Mapping[int, Tensor],
    layouts: Sequence[Layout],
) -> Compute | Constant:
    """Bind `op` again without its guards. Raises `ValueError` if an operand needs converting."""
    site = site._replace(constants=constants, owned=site.owned - set(constants), layouts=layouts)
    inferred = _types_to_infer(op, attributes)
    attributes = {**attributes, **{k: dtype_of(layouts[i].dtype) for k, i in inferred.items()}}
    for position, dtype in enumerate(_operand_dtypes(op, attributes)):
        if dtype is not None and dtype.numpy != layouts[position].dtype:
            raise _mismatch(position, layouts[position].dtype, dtype)
    body = _bind(op, site, attributes)
    if isinstance(body, Constant):
        return body
    has_objects = any(layout.dtype.hasobject for layout in layouts)  # Their lengths may vary.
    if op.shapes_only and (op.work is None or (is_small(site) and not has_objects)):
        results = body(*[np.broadcast_to(np.empty((), dtype), shape) for dtype, shape in layouts])
        return Constant((results,) if _count_tensors(site.result_types) == 1 else tuple(results))
    positions = op.input_positions(attributes)
    regular = (
        op.shaped_by is not None
        and all(i in constants for name in op.shaped_by for i in positions[name])
        and not has_objects
    )
    return Compute(unwidened(body, site), work=op.work or no_work, context=QUIET, regular=regular)


def _operand_dtypes(op: TfOp, attributes: Mapping[str, Any]) -> list[DType | None]:
    return [dtype for argument in op.inputs for dtype in argument.dtypes(attributes)]


def _count_tensors(types: Sequence[str]) -> int:
    return len(types) - types.count(ir.CHAIN_TYPE)


def _check_attributes(op: TfOp, attributes: Mapping[str, Any]) -> None:
    known = op.attribute_names
    kinds = {name: type(default) for name, default in op.defaults.items()}
    for argument in (*op.inputs, *op.outputs):
        kinds[argument.type] = DType
        if argument.count is not None:
            kinds[argument.count] = tuple if argument.count == argument.type else int
    for name, value in attributes.items():
        if name not in known:
            listed = ", ".join(sorted(known)) or "none"
            raise ValueError(f"unknown attribute {name!r}; its attributes are: {listed}")
        kind = kinds.get(name)
        fits = type(value) is kind or (kind, type(value)) in ((float, int), (tuple, type(None)))
        if kind in _KINDS and not fits:
            raise ValueError(f"the attribute {name!r} must be {_KINDS[kind]}")
    for name, allowed in op.allowed.items():
        given = attributes.get(name, ())
        for dtype in [given] if isinstance(given, dtypes.DType) else given:
            if dtype.name not in allowed:
                listed = ", ".join(sorted(allowed))
                raise ValueError(f"{name} = {dtype.name} is not supported; it can be {listed}")


def _check_count(
    what: str, arguments: Sequence[Argument], count: int, attributes: Mapping[str, Any]
) -> None:
    for argument in arguments:
        if argument.count is not None and argument.count not in attributes:
            raise ValueError(f"the attribute {argument.count!r} is missing")
    expected = sum(argument.length(attributes) for argument in arguments)
    if count != expected or any(argument.length(attributes) < 0 for argument in arguments):
        raise ValueError(f"the number of {what} must be {expected}, not {count}")


def _types_to_infer(op: TfOp, attributes: Mapping[str, Any]) -> dict[str, int]:
    """The type attributes that are left out and do matter, each with an operand that shows it."""
    inputs = [argument for argument in op.inputs for _ in range(argument.length(attributes))]
    first: dict[str, int] = {}
    inferred = {}
    for position, argument in enumerate(inputs):
        name = argument.type
        if name not in attributes and name not in dtypes.BY_NAME:
            if name in first or name in op.parameters:
                inferred[name] = first.get(name, position)
            first.setdefault(name, position)
    return inferred


def _bind_by_dtype(
    op: TfOp, site: Site, attributes: Mapping[str, Any], inferred: Mapping[str, int]
) -> Body:
    """Take the missing types from each call's operands, as eager TensorFlow does."""

    @functools.cache
    def specialize(*found: np.dtype[Any]) -> Body:
        types = dict(zip(inferred, map(dtype_of, found), strict=True))
        binding = link_op(op, site, {**attributes, **types})
        assert isinstance(binding, Compute)
        return binding.body

    _require_parameters(op, {*attributes, *inferred})
    positions = tuple(inferred.values())
    return lambda *operands: specialize(*[operands[i].dtype for i in positions])(*operands)


def _require_parameters(op: TfOp, given: Collection[str]) -> None:
    for name in op.parameters:
        if name not in given:
            raise ValueError(f"the attribute {name!r} is missing")


def _bind(op: TfOp, site: Site, attributes: Mapping[str, Any]) -> Body | Constant:
    _require_parameters(op, attributes)
    try:
        body = op.bind(site, **{name: attributes[name] for name in op.parameters})
    except (TypeError, AttributeError, IndexError, OverflowError) as error:
        raise ValueError(f"an attribute is of the wrong kind ({error})") from error
    listed = any(output.count for output in op.outputs)
    if listed and _count_tensors(site.result_types) == 1 and not isinstance(body, Constant):
        return lambda *operands: body(*operands)[0]
    return body


def _guard_dtypes(body: Body, types: Sequence[DType | None], site: Site) -> Body:
    """Keep out operands of other dtypes than the op declares, which NumPy would promote."""
    known = {position: value.dtype for position, value in site.constants.items()}
    declared = {position: dtype for position, dtype in enumerate(types) if dtype is not None}
    for position in declared.keys() & known.keys():
        if known[position] != (dtype := declared.pop(position)).numpy:
            raise _mismatch(position, known[position], dtype)
    if not declared:
        return body
    checks = [(position, dtype.numpy) for position, dtype in declared.items()]

    def guarded(*operands: Tensor) -> Any:
        for position, storage in checks:
            if operands[position].dtype is not storage:
                return body(*[_conform(i, x, declared.get(i)) for i, x in enumerate(operands)])
        return body(*operands)

    if len(types) > 2:
        return guarded
    # Most ops have one operand or two, and for them the loop would cost a tenth of their time.
    first, second, *_ = (*(dtype and dtype.numpy for dtype in types), None)

    def guarded_one(x: Tensor) -> Any:
        return body(x) if x.dtype is first else guarded(x)

    def guarded_first(x: Tensor, y: Tensor) -> Any:
        return body(x, y) if x.dtype is first else guarded(x, y)

    def guarded_both(x: Tensor, y: Tensor) -> Any:
        return body(x, y) if x.dtype is first and y.dtype is second else guarded(x, y)

    if len(types) == 1:
        return guarded_one
    return guarded_both if 1 in declared else guarded_first


def _conform(position: int, operand: Tensor, dtype: DType | None) -> Tensor:
    if dtype is None or operand.dtype == dtype.numpy:
        return operand
    # A tensor argument declares no dtype, so a caller's Python numbers arrive as these two.
    if operand.dtype in (np.int64, np.float64) and dtype.name in NUMBERS:
        return convert(operand, dtype)
    raise _mismatch(position, operand.dtype, dtype)


def _mismatch(position: int, actual: np.dtype[Any], expected: DType) -> ValueError:
    return ValueError(f"operand {position} must be {expected.name}, not {dtype_of(actual).name}")
