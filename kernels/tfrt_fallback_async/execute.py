"""`createop` and the `executeop`s, which run a TensorFlow op by its name.

The op is a user's kernel of that name, else the op table's, else TensorFlow's own if the program
was loaded with `fallback="tensorflow"`.
"""

import dataclasses
import functools
import inspect
from typing import Any

from asyncrt import ProgramError
from asyncrt.registry import (
    Binding,
    Compute,
    Constant,
    Kernel,
    Site,
    declare_linked,
    find_kernel,
    ir,
    register,
)
from asyncrt.registry.signature import parse_signature
from asyncrt.registry.tf_ops import Body, MissingOps, find_op
from asyncrt_kernels.tf.linking import link_op
from asyncrt_kernels.tf.support import Tensor
from asyncrt_kernels.tfrt_fallback_async import forms
from asyncrt_kernels.tfrt_fallback_async.attributes import op_attributes, plain_attributes

_CHAIN, _TENSORS = ir.CHAIN_TYPE, f"{ir.TENSOR_TYPE}..."
_ALLOCATOR = "!tfrt_fallback.tf_allocator"
_ATTRIBUTES = {
    "device": "string",
    "op_attrs": "aggregate",
    "op_func_attrs": "aggregate",
    "op_key": "i64",
    "op_name": "string",
}


@declare_linked(
    "tfrt_fallback_async.createop",
    f"({_CHAIN}) -> ({_CHAIN})",
    attributes={**_ATTRIBUTES, "num_args": "i64"},
    syntax=forms.read_createop,
)
def createop(site: Site) -> Constant:
    """Does nothing: an `executeop` repeats these attributes, and is prepared when linked."""
    return Constant(())


def _bind(site: Site) -> Binding:
    name = str(site.attributes["op_name"].plain()).removeprefix("tf.")
    if (kernel := find_kernel(f"tf.{name}")) is not None:
        return _bind_users(site, kernel)
    try:
        return _bind_built_in(site, name)
    except ProgramError:
        raise
    except ValueError as error:
        raise ProgramError(f"tf.{name}: {error}") from None


def _bind_users(site: Site, kernel: Kernel) -> Binding:
    given = op_attributes(site) | op_attributes(site, "op_func_attrs")
    if missing := sorted(kernel.attributes.keys() - given.keys()):
        raise ProgramError(f"{kernel.name}: the attribute {missing[0]!r} is missing")

    def bind(attributes: ir.Attributes) -> Binding:
        op = site.op._replace(name=kernel.name, attributes=attributes)
        binding = kernel.bind(site._replace(op=op))
        if isinstance(binding, Compute):  # With no device of its own, the executeop chooses.
            device = binding.device or None
            binding = dataclasses.replace(binding, device=device, delegate=kernel.name)
        return binding

    try:
        return bind(given)
    except ProgramError:
        # T, Tidx, N and the like only describe the operands, so a kernel need not take them.
        wanted = [name for name in given if not name[:1].isupper() or name in kernel.attributes]
        return bind({name: given[name] for name in wanted})


def _bind_built_in(site: Site, name: str) -> Compute | Constant:
    op = find_op(name)
    if op is None and site.fallback is None:
        raise MissingOps([name])
    if functions := op_attributes(site, "op_func_attrs"):
        raise ValueError(
            f"attributes that name functions are not supported: {', '.join(functions)}"
        )
    attributes = plain_attributes(site)
    if site.fallback is not None:
        from asyncrt_kernels.tfrt_fallback_async.eager import link_with_fallback

        return link_with_fallback(name, op, site, attributes)
    assert op is not None
    return link_op(op, site, attributes)


def _bind_with_allocator(site: Site) -> Binding:
    """NumPy allocates for itself, so the allocator is only waited for."""
    binding = _bind(
        site._replace(
            operand_types=tuple(type_ for type_ in site.operand_types if type_ != _ALLOCATOR),
            constants={i - 1: value for i, value in site.constants.items() if i},
            owned=frozenset(),
        )
    )
    if not isinstance(binding, Compute):
        return binding
    return dataclasses.replace(
        binding,
        body=_without_first(binding.body),
        work=binding.work and _without_first(binding.work),
        specialise=None,
    )


def _without_first(function: Body) -> Body:
    async def call_async(_: object, *operands: Tensor) -> Any:
        return await function(*operands)

    if inspect.iscoroutinefunction(function):
        return call_async
    return lambda _, *operands: function(*operands)


def _declare_executeop(suffix: str, summary: str) -> None:
    chained, allocated = ".seq" in suffix, ".allocator" in suffix
    chain = [_CHAIN] * chained
    operands, results = [*chain, *[_ALLOCATOR] * allocated, _TENSORS], [*chain, _TENSORS]
    register(
        Kernel(
            f"tfrt_fallback_async.executeop{suffix}",
            parse_signature(f"({', '.join(operands)}) -> ({', '.join(results)})"),
            _bind_with_allocator if allocated else _bind,
            _ATTRIBUTES,
            syntax=functools.partial(forms.read_executeop, chained=chained, allocated=allocated),
            summary=summary,
            error_code="InvalidArgument",
        )
    )


_declare_executeop("", "Run a TensorFlow op.")
_declare_executeop(".seq", "Run a TensorFlow op in the order of a chain.")
_declare_executeop(".allocator", "As `executeop`. The allocator is not used.")
_declare_executeop(".seq.allocator", "As `executeop.seq`. The allocator is not used.")
