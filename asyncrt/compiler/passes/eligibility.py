"""Which ops can be part of a tensor region, and why the others cannot."""

import enum
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from asyncrt import ir
from asyncrt.compiler.placement import device_of
from asyncrt.registry import dtypes, find_kernel
from asyncrt.registry.tf_ops import Argument, find_lowering, find_op

_FALLBACK = "tfrt_fallback_async."
_EXECUTE, _EXECUTE_IN_ORDER = f"{_FALLBACK}executeop", f"{_FALLBACK}executeop.seq"
_CONSTANTS = {
    f"{_FALLBACK}const_{kind}" for kind in ("tensor_proto", "dense_tensor", "string_tensor")
}
_SELECTORS = {f"{_FALLBACK}predicate", f"{_FALLBACK}tensor_to_int32"}
_CONTROL_FLOW = {"tfrt.call", "tfrt.if", "tfrt.cond", "tfrt.case", "tfrt.while"}
_BOOKKEEPING = {"tfrt.new.chain", "tfrt.merge.chains", f"{_FALLBACK}createop"}
_DEEPEST_CALL = 16


class Role(enum.Enum):
    CONSTANT = enum.auto()  # pure, with constant operands: a region that needs it gets a copy
    NATIVE = enum.auto()
    PROMPT = enum.auto()  # stays outside, but is built in and only computes
    LATE = enum.auto()  # stays outside, and may wait for anything, as a user's kernel may


class Verdict(NamedTuple):
    role: Role
    reason: str = ""  # why a TensorFlow op is not native
    heavy: bool = False  # it is worth compiling even alone
    shapes_only: bool = False  # its results do not depend on its operands' elements


class Survey(NamedTuple):
    verdicts: list[Verdict]  # one for each op
    lists: set[int]  # the registers that native ops use for lists of tensors


class Surveyor:
    """Judges the functions of one program."""

    def __init__(
        self, functions: Mapping[str, ir.Function], barred: Collection[ir.Op] = ()
    ) -> None:
        """`barred` has ops that looked native, but could not be compiled."""
        self._barred = set(map(id, barred))
        self._functions = functions
        self._callees: dict[int, Survey | None] = {}  # by id; None if it is not wholly native
        self._depth = 0

    def survey(self, function: ir.Function, *, as_callee: bool = False) -> Survey:
        """A callee's arguments may well be constants, so they are taken to be fixed."""
        constants: set[int] = set()
        # These have the same values in all calls with arguments of the same shapes.
        fixed = set(range(len(function.argument_types)) if as_callee else ())
        survey = Survey([], set())
        for op in function.ops:
            verdict = self._judge(op, constants, fixed, survey.lists)
            survey.verdicts.append(verdict)
            if verdict.role is Role.CONSTANT:
                constants.update(op.results)
            pure = verdict.role is not Role.LATE and op.name != _EXECUTE_IN_ORDER
            if verdict.shapes_only or (pure and fixed.issuperset(op.operands)):
                fixed.update(op.results)
        return survey

    def _judge(self, op: ir.Op, constants: set[int], fixed: set[int], lists: set[int]) -> Verdict:
        if device_of(op):
            return Verdict(Role.LATE)
        if id(op) in self._barred:
            return Verdict(Role.PROMPT)
        if op.name in _CONSTANTS:
            return Verdict(Role.CONSTANT)
        if op.name in _SELECTORS:
            return Verdict(Role.CONSTANT if constants.issuperset(op.operands) else Role.NATIVE)
        if op.name in _CONTROL_FLOW:
            return self._judge_control_flow(op, lists)
        if op.name not in (_EXECUTE, _EXECUTE_IN_ORDER):
            return Verdict(Role.PROMPT if op.name in _BOOKKEEPING else Role.LATE)
        try:
            return _judge_tensorflow(op, constants, fixed, lists)
        except (AttributeError, LookupError, TypeError, ValueError):
            return Verdict(Role.LATE)  # It is malformed, and the linker will say how.

    def _judge_control_flow(self, op: ir.Op, lists: set[int]) -> Verdict:
        symbols = [
            item
            for attribute in op.attributes.values()
            for item in (attribute.items if isinstance(attribute, ir.ArrayAttr) else (attribute,))
            if isinstance(item, ir.SymbolAttr)
        ]
        callees = [*(self._functions.get(symbol.name) for symbol in symbols), *op.regions]
        operands = op.operands[op.name != "tfrt.call" :]
        found: set[int] = set()
        for callee in callees:
            survey = None if callee is None else self._native_callee(callee)
            if callee is None or survey is None or len(callee.argument_types) != len(operands):
                return Verdict(Role.LATE, "it calls ops that are not native")
            found.update(r for place, r in enumerate(operands) if place in survey.lists)
            pairs = zip(op.results, callee.returns, strict=False)
            found.update(result for result, returned in pairs if returned in survey.lists)
        lists |= found
        return Verdict(Role.NATIVE, heavy=op.name == "tfrt.while")

    def _native_callee(self, function: ir.Function) -> Survey | None:
        if id(function) not in self._callees:
            self._callees[id(function)] = None  # So a function that calls itself is not native.
            plain = function.kind == "async" and ir.CHAIN_TYPE not in function.register_types
            if plain and self._depth < _DEEPEST_CALL:
                self._depth += 1
                survey = self.survey(function, as_callee=True)
                self._depth -= 1
                if all(each.role in (Role.CONSTANT, Role.NATIVE) for each in survey.verdicts):
                    self._callees[id(function)] = survey
        return self._callees[id(function)]


def tensorflow_name(op: ir.Op) -> str:
    return str(op.attributes["op_name"].plain()).removeprefix("tf.")


def _judge_tensorflow(op: ir.Op, constants: set[int], fixed: set[int], lists: set[int]) -> Verdict:
    name = tensorflow_name(op)
    declared = find_op(name)
    if declared is None or find_kernel(f"tf.{name}") is not None:
        return Verdict(Role.LATE, "it is not built in")
    if not declared.pure or op.name == _EXECUTE_IN_ORDER:
        return Verdict(Role.PROMPT, "it uses state")
    if constants.issuperset(op.operands):
        return Verdict(Role.CONSTANT)
    outside = Verdict(Role.PROMPT, shapes_only=declared.shapes_only)
    lowering = find_lowering(name)
    if lowering is None:
        return outside._replace(reason="it has no lowering")
    pairs: Any = op.attributes["op_attrs"]
    for label, value in (pair.items for pair in pairs.items):
        for item in value.items if isinstance(value, ir.ArrayAttr) else (value,):
            dtype = dtypes.BY_MLIR[item.type] if isinstance(item, ir.TypeAttr) else None
            if dtype is not None and not lowering.accepts(label.plain(), dtype):
                return outside._replace(reason=f"it works on {dtype.name}")
    attributes = dict(pairs.plain())
    known = lowering.known_operands(declared, attributes)
    if not fixed.issuperset(op.operands[position] for position in known):
        return outside._replace(reason="the shape of its result depends on data")
    lists.update(_lists(declared.inputs, op.operands), _lists(declared.outputs, op.results))
    return Verdict(Role.NATIVE, heavy=declared.calls_blas, shapes_only=declared.shapes_only)


def _lists(arguments: Sequence[Argument], registers: Sequence[int]) -> list[int]:
    return [r for each, r in zip(arguments, registers, strict=False) if each.type == "variant"]
