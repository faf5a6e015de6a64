"""Runs ops on TensorFlow's eager kernels, for a program loaded with `fallback="tensorflow"`.

Only `_TensorFlow` imports TensorFlow, when the first op that needs it is linked. Its tensors of
numbers enter registers as NumPy views that remember them, so they go back without a copy. Its
resources and variants are opaque, and any op that is given one runs on TensorFlow too.
"""

import contextlib
import dataclasses
import functools
import importlib
import uuid
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from asyncrt import KernelError, ProgramError
from asyncrt.registry import Compute, Constant, Site, dtypes, ir, needs_extra
from asyncrt.registry.tf_ops import Body, TfOp
from asyncrt_kernels.support import detached
from asyncrt_kernels.tf.linking import link_op
from asyncrt_kernels.tf.state import Variable
from asyncrt_kernels.tf.support import DType, Tensor, boxed, dtype_of

_OPAQUE = ("resource", "variant")
_ENDLESS_WORK = 1e15


class _Foreign:
    """One of TensorFlow's tensors. NumPy makes it the `base` of an array over its memory."""

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor

    @property
    def __array_interface__(self) -> dict[str, Any]:
        interface = np.asarray(memoryview(self.tensor)).__array_interface__
        return {**interface, "data": (interface["data"][0], True)}


def _is_foreign(operand: Tensor) -> bool:
    return operand.dtype.hasobject and not operand.ndim and type(operand[()]) is _Foreign


def link_with_fallback(
    name: str, op: TfOp | None, site: Site, attributes: Mapping[str, Any]
) -> Compute | Constant:
    """Bind the table's `op` where there is one and it can serve, and else TensorFlow's kernel."""
    site = detached(site)
    if op is None:
        return _link_eager(name, site, attributes)
    try:
        binding = link_op(op, site, attributes)
    except ValueError:
        return _link_eager(name, site, attributes)
    positions = op.input_positions(attributes)
    handles = [p for given in op.inputs if given.type in _OPAQUE for p in positions[given.name]]
    if any(_is_foreign(site.constants[p]) for p in handles if p in site.constants):
        return _link_eager(name, site, attributes)
    if isinstance(binding, Constant) or site.constants.keys() >= set(handles):
        return binding
    # Only each call can tell whose resource or variant it has.
    body, work = binding.body, binding.work
    assert work is not None
    eager = functools.cache(lambda: _eager_body(name, site, attributes))

    def foreign(operands: tuple[Tensor, ...]) -> bool:
        return any(_is_foreign(operands[position]) for position in handles)

    return dataclasses.replace(
        binding,
        body=lambda *operands: (eager() if foreign(operands) else body)(*operands),
        work=lambda *operands: _ENDLESS_WORK if foreign(operands) else work(*operands),
        fresh=False,
        specialise=None,
    )


def _link_eager(name: str, site: Site, attributes: Mapping[str, Any]) -> Compute | Constant:
    tensorflow = _tensorflow()
    definition = tensorflow.definition(name)
    outputs = [output.type for output in definition.output_arg]
    is_handle = outputs == [tensorflow.api.resource.as_datatype_enum] and not definition.input_arg
    if not is_handle or "shared_name" not in [attribute.name for attribute in definition.attr]:
        body = _eager_body(name, site, attributes)
        if definition.is_stateful:  # The definition does not say what it does with that state.
            return Compute(body, blocking=True, effect=True, state="writes", label=f"tf.{name}")
        return Compute(body, blocking=True, label=f"tf.{name}")
    # TensorFlow's names hold for the whole process, and a resource belongs to one loaded program.
    key = ("TensorFlow resource", name, attributes.get("shared_name") or object())
    if key not in site.resources:
        create = _eager_body(name, site, {**attributes, "shared_name": uuid.uuid4().hex})
        try:
            site.resources[key] = handle = create()
        except KernelError as error:
            raise ValueError(str(error)) from None
        weakref.finalize(handle[()], tensorflow.destroy, handle[()].tensor).atexit = False
    return Constant((site.resources[key],))


def _eager_body(name: str, site: Site, attributes: Mapping[str, Any]) -> Body:
    tensorflow = _tensorflow()
    count = site.result_types.count(ir.TENSOR_TYPE)
    order: Sequence[int] = range(count)
    if "asyncrt.results" in attributes:  # It was imported without its definition.
        attributes = dict(attributes)
        labels = tensorflow.output_labels(name, attributes)
        order = [labels.index(label) for label in attributes.pop("asyncrt.results")]
        execute = tensorflow.prepare(name, attributes, len(labels))
    else:
        execute = tensorflow.prepare(name, attributes, count)
    quantized = tensorflow.quantized_inputs(name, attributes)

    @functools.cache
    def constant(position: int) -> Any:
        return tensorflow.wrap(constants[position], quantized.get(position))

    constants = site.constants

    def body(*operands: Tensor) -> Any:
        variables = [v for o in operands if not o.ndim and type(v := o[()]) is Variable]
        with contextlib.ExitStack() as stack:
            # Locks are taken in one order everywhere, so that two updates cannot deadlock.
            ordered = sorted(set(variables), key=id)
            mirrors = {id(v): stack.enter_context(tensorflow.mirror(v)) for v in ordered}
            inputs = []
            for position, operand in enumerate(operands):
                if not operand.ndim and type(operand[()]) is Variable:
                    inputs.append(mirrors[id(operand[()])])
                elif position in constants:
                    inputs.append(constant(position))
                else:
                    inputs.append(tensorflow.wrap(operand, quantized.get(position)))
            outputs = execute(inputs)
            results = [_unwrap(outputs[position]) for position in order]
        return results[0] if count == 1 else results

    return body


@functools.cache
def _is_numpys_own(dtype: Any) -> bool:
    return bool(dtype.is_numpy_compatible and hasattr(np, dtype.name))


def _unwrap(tensor: Any) -> Tensor:
    name = tensor.dtype.name
    if name in _OPAQUE:
        if tensor.shape.rank:
            raise ValueError(f"a {name} tensor must be a scalar to leave TensorFlow")
        return boxed(_Foreign(tensor))
    if name == "string":
        return np.asarray(tensor.numpy(), object)
    if _is_numpys_own(tensor.dtype) and memoryview(tensor).nbytes:
        return np.asarray(_Foreign(tensor))
    return np.asarray(tensor.numpy()).view(dtypes.BY_NAME[name].numpy)


class _TensorFlow:
    """The little of TensorFlow that running a kernel by name takes."""

    def __init__(self) -> None:
        try:
            self.api = importlib.import_module("tensorflow")
        except ImportError as error:
            raise ProgramError(f"{needs_extra('the fallback', 'tensorflow')} ({error})") from None
        # `tf.raw_ops` lacks the ops of add-on libraries, and these two modules know them all.
        self._registry = importlib.import_module("tensorflow.python.framework.op_def_registry")
        self._execute = importlib.import_module("tensorflow.python.eager.execute")
        self._context = importlib.import_module("tensorflow.python.eager.context")
        # `tf.constant` spends most of its time deciding to call this module.
        self._constants = importlib.import_module("tensorflow.python.framework.constant_op")
        self._dtype = functools.cache(lambda storage: self.api.as_dtype(dtype_of(storage).number))

    def definition(self, name: str) -> Any:
        definition = self._registry.get(name)
        if definition is None:
            raise ValueError("neither asyncrt nor TensorFlow has this op")
        return definition

    def prepare(
        self, name: str, attributes: Mapping[str, Any], count: int
    ) -> Callable[[list[Any]], list[Any]]:
        """Return a function from the op's input tensors to its `count` outputs."""
        kinds = {attribute.name: attribute.type for attribute in self.definition(name).attr}
        flat: list[Any] = []
        for key, value in attributes.items():
            if key not in kinds:
                raise ValueError(f"unknown attribute {key!r}")
            flat += key, self._attribute(kinds[key], value)
        # Eager mode needs the types and the lengths of the inputs before it fills in any default.
        for declared in self.definition(name).attr:
            default = declared.default_value
            if declared.name in attributes:
                continue
            if default.type:
                flat += declared.name, default.type
            elif declared.type == "list(type)" and default.HasField("list"):
                flat += declared.name, list(default.list.type)
            elif default.HasField("i"):
                flat += declared.name, default.i

        def execute(inputs: list[Any]) -> list[Any]:
            context = self._context.context()
            try:
                outputs = self._execute.execute(name.encode(), count, inputs, tuple(flat), context)
            except self.api.errors.OpError as error:
                raise KernelError(
                    error.message, type(error).__name__.removesuffix("Error")
                ) from None
            if len(outputs or ()) != count:
                raise ValueError(f"the op has {len(outputs or ())} results, not {count}")
            return list(outputs or ())

        return execute

    def _attribute(self, kind: str, value: Any) -> Any:
        if kind.startswith("list(") and isinstance(value, tuple):
            return [self._attribute(kind[len("list(") : -1], item) for item in value]
        if kind == "shape" and isinstance(value, tuple):
            return self.api.TensorShape([None if size < 0 else size for size in value])
        if kind == "tensor":
            return self.api.make_tensor_proto(value)
        if isinstance(value, dtypes.DType):
            return value.number
        return value.encode("utf-8", "surrogateescape") if isinstance(value, str) else value

    def output_labels(self, name: str, attributes: Mapping[str, Any]) -> list[str]:
        """The outputs as a function's nodes refer to them, such as `values:0`."""
        labels = []
        for argument in self.definition(name).output_arg:
            types = attributes.get(argument.type_list_attr)
            length = attributes.get(argument.number_attr, 1) if types is None else len(types)
            labels += [f"{argument.name}:{index}" for index in range(length)]
        return labels

    def quantized_inputs(self, name: str, attributes: Mapping[str, Any]) -> dict[int, DType]:
        """The operands that are integers in registers, and quantized to TensorFlow."""
        types: list[DType | None] = []
        for argument in self.definition(name).input_arg:
            dtype = attributes.get(argument.type_attr) or dtypes.BY_NUMBER.get(argument.type)
            length = attributes.get(argument.number_attr, 1)
            types += attributes.get(argument.type_list_attr, [dtype] * length)
        return {i: dtype for i, dtype in enumerate(types) if dtype and dtype.name.startswith("q")}

    def wrap(self, operand: Tensor, quantized: DType | None = None) -> Any:
        if type(operand.base) is _Foreign:
            return operand.base.tensor
        if _is_foreign(operand):
            return operand[()].tensor
        if operand.dtype.hasobject and not operand.ndim and not isinstance(operand[()], bytes):
            kind = type(operand[()]).__name__
            raise ValueError(f"TensorFlow's kernels cannot use a {kind} that asyncrt's ops made")
        dtype = self._dtype(operand.dtype)
        tensor = self._constants.convert_to_eager_tensor(operand, self._context.context(), dtype)
        return (
            self.api.bitcast(tensor, self.api.as_dtype(quantized.number)) if quantized else tensor
        )

    @contextlib.contextmanager
    def mirror(self, variable: Variable) -> Iterator[Any]:
        """Lend TensorFlow a copy of a variable, and take back whatever it makes of it."""
        with variable.lock:
            copy = self.api.Variable(self.wrap(variable.read()))
            yield copy.handle
            variable.publish(_unwrap(copy.read_value()))

    def destroy(self, handle: Any) -> None:
        self.api.raw_ops.DestroyResourceOp(resource=handle, ignore_lookup_error=True)


_tensorflow = functools.cache(_TensorFlow)
