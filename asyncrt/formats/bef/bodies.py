"""Decodes one function's record in the functions section. Loading spends its time here."""

import struct
from collections.abc import Callable, Container, Mapping, Sequence
from typing import NamedTuple

from asyncrt.formats.bef.encoding import KERNEL_HEADER_WORDS, WORD
from asyncrt.formats.bef.ordering import is_in_order, reorder
from asyncrt.formats.bef.sections import Section
from asyncrt.ir import NO_ATTRIBUTES, Attributes, Function, Location, Op
from asyncrt.values.errors import ProgramError

# From a kernel's index, name, attribute offsets and function list, to its attributes and regions.
# It refuses a kernel by raising `BadKernel`.
Resolve = Callable[
    [int, str, tuple[int, ...], tuple[int, ...]], tuple[Attributes, tuple[Function, ...]]
]


class BadKernel(Exception):
    """What is wrong with the kernel being read. The body's reader adds where it is."""


class Body(NamedTuple):
    ops: list[Op]
    returns: list[int]
    stored_registers: Sequence[int]  # for each register of the IR, its number in the file


class BodyReader:
    """Reads the tables at the start of `section` at once, and the kernels on request."""

    def __init__(self, section: Section, result_count: int) -> None:
        self._section = section
        self.location = section.number("a function's location")
        self.register_count = section.number("a count of registers")
        section.skip_numbers(self.register_count, "the register table")
        self.kernel_count = section.number("a count of kernels")
        if not self.kernel_count:
            raise section.error("a function lacks its entry kernel")
        self._table_at = section.position
        table = section.numbers(3 * self.kernel_count, "the kernel table")
        self._returns_at = section.position
        self._returns = section.numbers(result_count, "the list of result registers")
        section.align(WORD)
        self._kernels_at = section.position
        size = (len(section.data) - section.position) // WORD
        self._words: tuple[int, ...] = struct.unpack_from(
            f"<{size}I", section.data, section.position
        )
        self._operand_counts = table[1::3]
        self._starts = self._kernel_starts(table[0::3])

    def _kernel_starts(self, offsets: list[int]) -> list[int]:
        """Return the index of each kernel's first word."""
        starts = [offset // WORD for offset in offsets]
        if max(starts) + KERNEL_HEADER_WORDS > len(self._words):
            message = f"kernel offset {max(offsets)} is out of range"
            raise self._section.error(message, self._table_at)
        if sum(starts) * WORD != sum(offsets):
            raise self._section.error("a kernel offset is not a multiple of 4", self._table_at)
        return starts

    def _kernel_limits(self) -> list[int]:
        """Return where each kernel must have ended: at the one that follows it in the file."""
        ordered = sorted(self._starts)
        limits = [*ordered[1:], len(self._words)]
        if ordered == self._starts:
            return limits
        following = dict(zip(ordered, limits, strict=True))
        if len(following) < len(ordered):
            raise self._section.error("two kernels have the same offset", self._table_at)
        return [following[start] for start in self._starts]

    def _error(self, message: str, kernel: int) -> ProgramError:
        return self._section.error(message, self._kernels_at + WORD * self._starts[kernel])

    def read(
        self,
        argument_count: int,
        names: Sequence[str],
        locations: Mapping[int, Location],
        resolve: Resolve,
        annotated: Container[int],
    ) -> Body:
        """Read the kernels. Those that are `annotated` are resolved although they have no slots."""
        limits = self._kernel_limits()
        arguments = self._arguments(argument_count, limits[0])
        ops: list[Op] = []
        try:
            self._read_ops(ops, limits, names, locations, resolve, annotated)
        except BadKernel as error:
            raise self._error(str(error), len(ops) + 1) from None

        count = self.register_count
        if (
            arguments == tuple(range(argument_count))
            and max(self._returns, default=-1) < count
            and is_in_order(ops, argument_count, count)
        ):
            return Body(ops, self._returns, range(count))
        ops, numbers = reorder(ops, arguments, count, lambda text, op: self._error(text, op + 1))
        for register in self._returns:
            if register not in numbers:
                message = f"result register {register} is out of range or undefined"
                raise self._section.error(message, self._returns_at)
        return Body(ops, [numbers[register] for register in self._returns], list(numbers))

    def _arguments(self, count: int, limit: int) -> tuple[int, ...]:
        """Return the arguments' registers: the entry kernel's results, after its trigger."""
        table = self._starts[0] + KERNEL_HEADER_WORDS
        if self._words[table - 4 : table] != (0, 0, 0, count + 1):
            raise self._error(f"the entry kernel does not give {count} arguments", 0)
        results = table + count + 1
        users = results + count + 1
        end = users + sum(self._words[table:results])
        if end > limit or max(self._words[users:end], default=0) >= self.kernel_count:
            raise self._error("the entry kernel's users are out of range", 0)
        arguments = self._words[results + 1 : users]
        if len(set(arguments)) < count or max(arguments, default=-1) >= self.register_count:
            raise self._error("an argument's register is out of range or repeated", 0)
        return arguments

    def _read_ops(
        self,
        ops: list[Op],
        limits: list[int],
        names: Sequence[str],
        locations: Mapping[int, Location],
        resolve: Resolve,
        annotated: Container[int],
    ) -> None:
        words, kernel_count, name_count = self._words, self.kernel_count, len(names)
        new = tuple.__new__  # builds a NamedTuple without a call into Python
        rows = zip(range(kernel_count), self._starts, limits, self._operand_counts, strict=True)
        next(rows)
        for index, start, limit, awaited in rows:
            table = start + KERNEL_HEADER_WORDS  # of each result's count of users
            code, location, operands, slots, functions, results = words[start:table]
            operands_at = table + results
            slots_at = operands_at + operands
            results_at = slots_at + slots + functions
            users_at = results_at + results
            end = users_at
            if end <= limit:
                end += words[table] if results == 1 else sum(words[table:operands_at])
            if end > limit:
                raise BadKernel("a kernel's counts are out of range: it runs past its end")
            for user in words[users_at:end]:
                if user >= kernel_count:
                    raise BadKernel(f"user {user} of a kernel's result is out of range")
            if awaited != operands:
                raise BadKernel(f"a kernel of {operands} operands has {awaited} in the table")
            if code >= name_count:
                raise BadKernel(f"kernel code {code} is out of range")

            attributes: Attributes = NO_ATTRIBUTES
            regions: tuple[Function, ...] = ()
            if slots or functions or index in annotated:
                functions_at = slots_at + slots
                attributes, regions = resolve(
                    index, names[code], words[slots_at:functions_at], words[functions_at:results_at]
                )
            inputs, outputs = words[operands_at:slots_at], words[results_at:users_at]
            fields = names[code], inputs, outputs, attributes, regions, locations[location], None
            ops.append(new(Op, fields))
