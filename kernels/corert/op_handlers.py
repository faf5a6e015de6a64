"""Op handlers, and the names that one loaded program gives them."""

import enum

from asyncrt.registry import Compute, Site, declare, declare_linked
from asyncrt_kernels.support import attribute, failure

OP_HANDLER = "!corert.ophandler"
_NAMED = {"op_handler_name": "string"}


class OpHandler(enum.Enum):
    """A handler passes the ops that it lacks to another, so the null one ends every line."""

    NULL = enum.auto()
    CPU = enum.auto()


@declare("corert.create_null_op_handler", f"() -> ({OP_HANDLER})")
def create_null_op_handler() -> OpHandler:
    """Give the handler that refuses every op."""
    return OpHandler.NULL


@declare("corert.create_cpu_op_handler", f"({OP_HANDLER}) -> ({OP_HANDLER})")
def create_cpu_op_handler(fallback: OpHandler) -> OpHandler:
    """Give the handler that runs TFRT's test ops and TensorFlow's ops on the host."""
    return OpHandler.CPU


@declare("corert.create_kernel_fallback_op_handler", f"() -> ({OP_HANDLER})")
@declare("corert.create_runtime_fallback_op_handler", f"() -> ({OP_HANDLER})")
def create_fallback_op_handler() -> OpHandler:
    """Give a handler that runs TensorFlow's ops. It is the CPU's."""
    return OpHandler.CPU


@declare("corert.add_kernel_fallback_implicit_conversions", f"({OP_HANDLER}) -> (!tfrt.chain)")
@declare("corert.add_runtime_fallback_implicit_conversions", f"({OP_HANDLER}) -> (!tfrt.chain)")
def add_implicit_conversions(handler: OpHandler) -> None:
    """Does nothing: all handlers share one kind of tensor."""


def _registered(site: Site) -> dict[str, OpHandler]:
    handlers: dict[str, OpHandler] = site.resources.setdefault(OpHandler, {})
    return handlers


@declare_linked(
    "corert.register_op_handler",
    f"({OP_HANDLER}) -> (!tfrt.chain)",
    attributes=_NAMED,
    syntax="$op_handler $op_handler_name attr-dict",
)
def register_op_handler(site: Site) -> Compute:
    """Name a handler, for all functions of the loaded program."""
    handlers, name = _registered(site), attribute(site, "op_handler_name")

    def register(handler: OpHandler) -> None:
        handlers[name] = handler

    return Compute(register)


@declare_linked(
    "corert.get_op_handler",
    f"(!tfrt.chain) -> ({OP_HANDLER})",
    attributes=_NAMED,
    syntax="$in_op_chain $op_handler_name attr-dict",
)
def get_op_handler(site: Site) -> Compute:
    """Give the handler that was registered under a name."""
    handlers, name = _registered(site), attribute(site, "op_handler_name")

    def get() -> OpHandler:
        if name not in handlers:
            raise failure(f"op_handler not found: {name}")
        return handlers[name]

    return Compute(get)
