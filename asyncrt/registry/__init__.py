"""All that a dialect needs to declare kernels, beyond asyncrt's public names."""

from asyncrt import ir
from asyncrt.registry.bindings import (
    Binding,
    Branch,
    Callee,
    Compute,
    Constant,
    Control,
    Layout,
    Loop,
    Policy,
    Site,
    Suspend,
    Suspension,
    Template,
    no_work,
    total_size,
)
from asyncrt.registry.kernels import (
    Kernel,
    all_kernels,
    declare,
    declare_linked,
    find_kernel,
    register,
    unknown_kernel,
)
from asyncrt.registry.syntax import (
    PLAIN,
    Operand,
    OpParser,
    Syntax,
    attribute_pairs,
    parenthesized_operands,
)
from asyncrt.registry.value_types import ValueType, declare_type, find_type
from asyncrt.values import dtypes, limits
from asyncrt.values.errors import needs_extra

__all__ = [
    "PLAIN",
    "Binding",
    "Branch",
    "Callee",
    "Compute",
    "Constant",
    "Control",
    "Kernel",
    "Layout",
    "Loop",
    "OpParser",
    "Operand",
    "Policy",
    "Site",
    "Suspend",
    "Suspension",
    "Syntax",
    "Template",
    "ValueType",
    "all_kernels",
    "attribute_pairs",
    "declare",
    "declare_linked",
    "declare_type",
    "dtypes",
    "find_kernel",
    "find_type",
    "ir",
    "limits",
    "needs_extra",
    "no_work",
    "parenthesized_operands",
    "register",
    "total_size",
    "unknown_kernel",
]
