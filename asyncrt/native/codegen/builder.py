"""A typed builder of LLVM IR, whose values have Python's operators.

llvmlite has a builder too, but it keeps a cyclic graph of objects for each function. For a large
model, collecting that garbage stops the event loop. This one keeps a line of text for each
instruction.
"""

from __future__ import annotations

import contextlib
import itertools
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from asyncrt.native import background
from asyncrt.native.graph.nodes import DType


class Type(NamedTuple):
    kind: str  # as in NumPy: "f", "i", "u" or "b"; or "p" for a pointer
    bits: int
    lanes: int = 1  # 1 is a scalar

    @staticmethod
    def of(dtype: DType, lanes: int = 1) -> Type:
        return Type(dtype.kind, 1 if dtype.kind == "b" else 8 * dtype.itemsize, lanes)

    def times(self, lanes: int) -> Type:
        return Type(self.kind, self.bits, lanes)

    @property
    def suffix(self) -> str:
        """How the type is spelled in the name of an intrinsic."""
        element = {"f": "f32", "p": "p0"}.get(self.kind) or f"i{self.bits}"
        return element if self.lanes == 1 else f"v{self.lanes}{element}"

    def __str__(self) -> str:
        element = {"f": "float", "p": "ptr"}.get(self.kind) or f"i{self.bits}"
        return element if self.lanes == 1 else f"<{self.lanes} x {element}>"


I1, I8, I32, I64 = Type("b", 1), Type("u", 8), Type("i", 32), Type("i", 64)
F32, POINTER = Type("f", 32), Type("p", 64)

Operand: TypeAlias = "Value | float"  # A number takes the type of the value beside it.


def _binary(floats: str, signed: str, unsigned: str = "") -> Callable[[Value, Operand], Value]:
    def operator(self: Value, other: Operand) -> Value:
        x, y = self.builder.unify(self, other)
        opcode = {"f": floats, "i": signed}.get(x.type.kind, unsigned or signed)
        result = I1.times(x.type.lanes) if "cmp" in opcode else x.type
        return self.builder.emit(result, f"{opcode} {x}, {y.name}")

    return operator


class Value:
    """A register or a constant. A scalar beside a vector is repeated in every lane."""

    __slots__ = ("builder", "name", "number", "type")

    def __init__(self, builder: Builder, type: Type, name: str, number: float | None = None):
        self.builder = builder
        self.type = type
        self.name = name
        self.number = number  # in every lane, if it is a constant

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    __add__ = _binary("fadd", "add")
    __sub__ = _binary("fsub", "sub")
    __mul__ = _binary("fmul", "mul")
    __truediv__ = _binary("fdiv", "sdiv", "udiv")
    __mod__ = _binary("frem", "srem", "urem")
    __and__ = _binary("", "and")
    __or__ = _binary("", "or")
    __xor__ = _binary("", "xor")
    __lshift__ = _binary("", "shl")
    __rshift__ = _binary("", "ashr", "lshr")
    __lt__ = _binary("fcmp olt", "icmp slt", "icmp ult")
    __le__ = _binary("fcmp ole", "icmp sle", "icmp ule")
    __gt__ = _binary("fcmp ogt", "icmp sgt", "icmp ugt")
    __ge__ = _binary("fcmp oge", "icmp sge", "icmp uge")
    equals = _binary("fcmp oeq", "icmp eq")
    differs = _binary("fcmp une", "icmp ne")

    def __neg__(self) -> Value:
        if self.type.kind == "f":
            return self.builder.emit(self.type, f"fneg {self}")
        return self.like(0) - self

    def __invert__(self) -> Value:
        return self ^ -1

    def like(self, number: float) -> Value:
        return self.builder.constant(self.type, number)

    def select(self, chosen: Operand, otherwise: Operand) -> Value:
        x, y = self.builder.unify(chosen, otherwise, lanes=self.type.lanes)
        return self.builder.emit(x.type, f"select {self}, {x}, {y}")

    def intrinsic(self, name: str, *others: Operand) -> Value:
        """Call an intrinsic whose operands and result all have one type."""
        operands = self.builder.unify(self, *others)
        type = operands[0].type
        return self.builder.call(type, f"llvm.{name}.{type.suffix}", *operands)

    def convert(self, element: Type) -> Value:
        """Convert each lane as C would."""
        old, new = self.type, element.times(self.type.lanes)
        if new.kind == "b":
            return self.differs(0)
        if old.kind == "f" and new.kind != "f":
            opcode = "fptosi" if new.kind == "i" else "fptoui"
            # A float out of range gives poison, which must not reach an address or a branch.
            return self.builder.emit(new, f"freeze {self.cast(opcode, new)}")
        if new.kind == "f" and old.kind != "f":
            return self.cast("sitofp" if old.kind == "i" else "uitofp", new)
        if new.bits == old.bits:
            return Value(self.builder, new, self.name)
        widen = "sext" if old.kind == "i" else "zext"
        return self.cast("trunc" if new.bits < old.bits else widen, new)

    def reinterpret(self, element: Type) -> Value:
        return self.cast("bitcast", element.times(self.type.lanes))

    def cast(self, opcode: str, type: Type) -> Value:
        return self.builder.emit(type, f"{opcode} {self} to {type}")

    def splat(self, lanes: int) -> Value:
        if self.type.lanes == lanes:
            return self
        assert self.type.lanes == 1
        type = self.type.times(lanes)
        if self.number is not None:
            return self.builder.constant(type, self.number)
        first = self.builder.emit(type, f"insertelement {type} poison, {self}, i32 0")
        return first.shuffle([0] * lanes)

    def shuffle(self, lanes: Sequence[int], other: Value | None = None) -> Value:
        """Pick lanes by number. Those of `other` are numbered after this vector's own."""
        type = self.type.times(len(lanes))
        if len(lanes) == 1:
            return self.builder.emit(type, f"extractelement {self}, i32 {lanes[0]}")
        mask = self.builder.vector(I32, lanes)
        return self.builder.emit(type, f"shufflevector {self}, {other or self}, {mask}")

    def joined(self, other: Value) -> Value:
        """These lanes, and then as many of `other`."""
        if self.type.lanes == 1:
            pair = self.splat(2)
            return self.builder.emit(pair.type, f"insertelement {pair}, {other}, i32 1")
        return self.shuffle(range(2 * self.type.lanes), other)

    def repeated(self, times: int) -> Value:
        """All the lanes, again and again. A scalar stays one, since it stands for any number."""
        lanes = self.type.lanes
        return self if 1 in (times, lanes) else self.shuffle([*range(lanes)] * times)

    def resize(self, lanes: int, filler: float = 0) -> Value:
        """Drop the last lanes, or add some that hold `filler`."""
        old = self.type.lanes
        if old == lanes:
            return self
        if old == 1:
            rest = self.like(filler).splat(lanes)
            return self.builder.emit(rest.type, f"insertelement {rest}, {self}, i32 0")
        return self.shuffle([min(lane, old) for lane in range(lanes)], self.like(filler))

    def offset(self, count: Value | int, element: Type = I8) -> Value:
        """This pointer, moved by `count` elements. A vector of counts gives one of pointers."""
        if isinstance(count, int):
            if not count:
                return self
            count = self.builder.constant(I64, count)
        type = POINTER.times(count.type.lanes)
        return self.builder.emit(type, f"getelementptr {element}, {self}, {count}")

    def load(self, type: Type) -> Value:
        return self.builder.emit(type, f"load {type}, {self}, align {type.bits // 8}")

    def store(self, value: Value) -> None:
        self.builder.do(f"store {value}, {self}, align {value.type.bits // 8}")


class Function(NamedTuple):
    """A finished function. It has no name yet."""

    result: str
    definition: str
    declarations: frozenset[tuple[str, str]]  # the name and declaration of each that it calls


class Builder:
    """Builds one function."""

    def __init__(self, result: Type | None, *parameters: Type, scales_floats: bool = False) -> None:
        self.scales_floats = scales_floats  # as `Target` has it
        self._result = result
        self._numbers = itertools.count()
        self._lines: list[str] = []
        self._allocations: list[str] = []
        self._declarations: set[tuple[str, str]] = set()
        self._label = "entry"
        self.parameters = [self._register(type) for type in parameters]

    def finish(self, optimised: bool = True) -> Function:
        """Code that is not optimised compiles several times sooner."""
        attributes = "nounwind" if optimised else "nounwind noinline optnone"
        body = "\n".join(["entry:", *self._allocations, *self._lines])
        definition = f"({', '.join(map(str, self.parameters))}) {attributes} {{\n{body}\n}}"
        self.parameters = []  # They refer to this builder, and that would make a cycle.
        return Function(str(self._result or "void"), definition, frozenset(self._declarations))

    def _register(self, type: Type) -> Value:
        return Value(self, type, f"%v{next(self._numbers)}")

    def do(self, instruction: str) -> None:
        self._lines.append(f"  {instruction}")
        if not len(self._lines) % 32:
            background.pause()

    def emit(self, type: Type, instruction: str) -> Value:
        result = self._register(type)
        self.do(f"{result.name} = {instruction}")
        return result

    def constant(self, type: Type, number: float) -> Value:
        if type.kind == "f":  # LLVM wants the bits of the double that equals the float.
            (rounded,) = struct.unpack("f", struct.pack("f", number))
            text = f"0x{struct.pack('>d', rounded).hex()}"
        elif type.kind == "p":
            text = f"inttoptr (i64 {int(number)} to ptr)" if number else "null"
        else:
            text = str(int(number) % (1 << type.bits))
        if type.lanes > 1:
            text = f"splat ({type.times(1)} {text})"
        return Value(self, type, text, number)

    def vector(self, element: Type, numbers: Sequence[int]) -> Value:
        lanes = ", ".join([f"{element} {number}" for number in numbers])
        return Value(self, element.times(len(numbers)), f"<{lanes}>")

    def unify(self, *operands: Operand, lanes: int = 1) -> list[Value]:
        """Give the operands one type, and at least `lanes` lanes."""
        types = [each.type for each in operands if isinstance(each, Value)]
        lanes = max(lanes, *[type.lanes for type in types])
        type = types[0].times(lanes)
        values = [
            each.splat(lanes) if isinstance(each, Value) else self.constant(type, each)
            for each in operands
        ]
        if any(value.type != type for value in values):
            raise TypeError(f"operands of different types: {types}")
        return values

    def interleave(self, steps: Sequence[Callable[[], Value]]) -> list[Value]:
        """Emit pieces of code that have no branch and share no result, a line of each in turn.

        A processor looks only so far ahead for work. A polynomial is a chain in which each
        instruction waits for the last, so one such chain after another would leave it idle.
        """
        lines, pieces, results = self._lines, [], []
        for step in steps:
            self._lines = []
            results.append(step())
            pieces.append(self._lines)
        self._lines = lines
        lines += filter(None, itertools.chain(*itertools.zip_longest(*pieces)))
        return results

    def stack(self, element: Type, count: int) -> Value:
        """Room for `count` elements, for as long as the function runs."""
        pointer = self._register(POINTER)
        self._allocations.append(f"  {pointer.name} = alloca {element}, i32 {count}, align 64")
        return pointer

    def symbol(self, name: str, result: Type | None, parameters: Sequence[Type]) -> Value:
        """The address of a function that is defined elsewhere."""
        declaration = f"declare {result or 'void'} @{name}({', '.join(map(str, parameters))})"
        self._declarations.add((name, declaration))
        return Value(self, POINTER, f"@{name}")

    def call(self, result: Type, callee: str | Value, *arguments: Value) -> Value:
        return self.emit(result, self._call(result, callee, arguments))

    def call_void(self, callee: str | Value, *arguments: Value) -> None:
        self.do(self._call(None, callee, arguments))

    def _call(self, result: Type | None, callee: str | Value, arguments: Sequence[Value]) -> str:
        if isinstance(callee, str):
            callee = self.symbol(callee, result, [argument.type for argument in arguments])
        return f"call {result or 'void'} {callee.name}({', '.join(map(str, arguments))})"

    def label(self) -> str:
        return f"b{next(self._numbers)}"

    def start(self, label: str) -> None:
        self._lines.append(f"{label}:")
        self._label = label

    def jump(self, label: str) -> None:
        self.do(f"br label %{label}")

    def branch(self, condition: Value, if_true: str, if_false: str) -> None:
        self.do(f"br {condition}, label %{if_true}, label %{if_false}")

    def leave_unless(self, condition: Value, label: str) -> None:
        following = self.label()
        self.branch(condition, following, label)
        self.start(following)

    def ret(self, value: Value | None = None) -> None:
        self.do(f"ret {value or 'void'}")

    @contextlib.contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        after = self.label()
        self.leave_unless(condition, after)
        yield
        self.jump(after)
        self.start(after)

    def repeat(
        self, initial: Sequence[Value], step: Callable[[list[Value]], tuple[list[Value], Value]]
    ) -> list[Value]:
        """A do-while loop. `step` gives the next values, and whether to go round again."""
        before, head, after = self._label, self.label(), self.label()
        self.jump(head)
        self.start(head)
        at = len(self._lines)
        current = [self._register(value.type) for value in initial]
        following, again = step(current)
        self._lines[at:at] = [
            f"  {phi.name} = phi {phi.type} [{old.name}, %{before}], [{new.name}, %{self._label}]"
            for phi, old, new in zip(current, initial, following, strict=True)
        ]
        self.branch(again, head, after)
        self.start(after)
        return following

    def count(
        self,
        start: Value | int,
        stop: Value | int,
        step: Callable[[Value, list[Value]], list[Value] | None],
        initial: Sequence[Value] = (),
    ) -> list[Value]:
        """Call `step(index, values)` for the next values, over a range that is not empty."""
        first = start if isinstance(start, Value) else self.constant(I64, start)
        if isinstance(start, int) and stop == start + 1:
            return step(first, list(initial)) or []

        def advance(values: list[Value]) -> tuple[list[Value], Value]:
            following = step(values[0], values[1:]) or []
            index = values[0] + 1
            return [index, *following], index.differs(stop)

        return self.repeat([first, *initial], advance)[1:]
