"""The function that runs a whole schedule, by calling its kernels.

It is `bool run(void **tensors, void *arena, int64 *board, int64 fuel)`, where `tensors` lists the
inputs and then the outputs. It returns false if it bails out. Each iteration and each arm burns
its estimated nanoseconds of fuel, so a caller that cannot wait can bound a run's length.
"""

from collections.abc import Callable, Sequence

from asyncrt.native.codegen import team, vectors
from asyncrt.native.codegen.builder import I8, I64, POINTER, Builder, Function, Value
from asyncrt.native.codegen.nests import KERNEL_PARAMETERS, emit_nest
from asyncrt.native.codegen.selection import emit_selection
from asyncrt.native.schedule import statements as s
from asyncrt.native.schedule.kernels import SHARED_NANOSECONDS, Kernel, kernel_of
from asyncrt.native.schedule.memory import MemoryPlan
from asyncrt.native.target import Target

RUN, LEAD = "run", "lead"

Lookup = Callable[[str], int | None]  # from a kernel's key to its address, if it is compiled

_SLOW_NANOSECONDS = 200  # for each statement, on average
_CHUNKS = 32  # for a kernel of middling length: enough to even out the threads' shares
_LONGEST_CHUNK_NANOSECONDS = 500_000  # A run that is stopped ends with its current chunks.


def nanoseconds(statements: Sequence[s.Statement]) -> float:
    """The estimated time, with each loop's body and each arm counted once."""
    return sum(getattr(statement, "nanoseconds", 1) for statement in s.walk(statements))


def _most_arguments(statements: Sequence[s.Statement]) -> int:
    """A kernel takes its addresses, the size of its first axis, and the numbers that vary."""
    counts = (
        len(s.buffers_of(each)) + len(getattr(each, "varying", ())) for each in s.walk(statements)
    )
    return 1 + max(counts, default=0)


def emit_schedule(
    schedule: s.Schedule, memory: MemoryPlan, target: Target, compiled: Lookup
) -> tuple[dict[str, Function], dict[str, str]]:
    """Return `RUN` and the new kernels by name, and those kernels' names by their keys.

    `RUN` calls `LEAD` if any kernel is shared among threads.
    """
    driver = _Driver(schedule, memory, target, compiled)
    return driver.functions, driver.names


class _Driver:
    def __init__(
        self, schedule: s.Schedule, memory: MemoryPlan, target: Target, compiled: Lookup
    ) -> None:
        self._compiled = compiled
        self._builder = builder = Builder(I8, POINTER, POINTER, POINTER, I64)
        self._tensors, self._arena, self._board, fuel = builder.parameters
        self._places = {buffer: i for i, buffer in enumerate([*schedule.inputs, *schedule.outputs])}
        self._offsets = memory.offsets
        self._target = target
        self.functions: dict[str, Function] = {}
        self.names: dict[str, str] = {}
        self._arguments = builder.stack(POINTER, _most_arguments(schedule.statements))
        self._fuel = builder.stack(I64, 1)
        self._fuel.store(fuel)
        self._bail_out = builder.label()
        self._statements(schedule.statements)
        builder.ret(builder.constant(I8, 1))
        builder.start(self._bail_out)
        builder.ret(builder.constant(I8, 0))
        # Beside slow kernels, the time that it takes to call them does not show.
        count = sum(1 for _ in s.walk(schedule.statements))
        is_quick = nanoseconds(schedule.statements) < _SLOW_NANOSECONDS * count
        self.functions[RUN] = builder.finish(optimised=is_quick)

    def _statements(self, statements: Sequence[s.Statement]) -> None:
        for statement in statements:
            match statement:
                case s.Guard(condition):
                    self._builder.leave_unless(self._read(condition), self._bail_out)
                case s.While():
                    self._while(statement)
                case s.Switch():
                    self._switch(statement)
                case _:
                    self._call(statement)

    def _address(self, buffer: s.Buffer) -> Value:
        if buffer.array is not None:
            return self._builder.constant(POINTER, buffer.array.ctypes.data)
        if buffer in self._places:
            return self._tensors.offset(self._places[buffer], POINTER).load(POINTER)
        return self._arena.offset(self._offsets[buffer])

    def _start(self, access: s.Access) -> Value:
        buffer, view, _ = access
        return self._address(buffer).offset(view.offset, vectors.stored_type(buffer.dtype))

    def _read(self, scalar: s.Access) -> Value:
        return vectors.load(self._start(scalar), scalar.buffer.dtype, 1, 0, self._target)

    def _kernel(self, kernel: Kernel) -> Value:
        key = kernel.key
        if (address := self._compiled(key)) is not None:
            return self._builder.constant(POINTER, address)
        if key not in self.names:
            self.names[key] = name = f"kernel{len(self.names)}"
            statement, outer, inner, parameters = kernel
            if isinstance(statement, s.Nest):
                self.functions[name] = emit_nest(statement, outer, inner, parameters, self._target)
            else:
                self.functions[name] = emit_selection(statement, self._target)
        return self._builder.symbol(self.names[key], None, KERNEL_PARAMETERS)

    def _call(self, statement: s.Nest | s.Selection) -> None:
        builder = self._builder
        described, values, tasks = kernel_of(statement, self._target)
        kernel = self._kernel(described)
        if isinstance(statement, s.Nest):
            numbers = [builder.constant(I64, value) for value in values]
            arguments = [*map(self._start, statement.accesses), *numbers]
        else:
            arguments = list(map(self._address, statement.buffers))
        for place, argument in enumerate(arguments):
            self._arguments.offset(place, POINTER).store(argument)
        count, time = builder.constant(I64, tasks), statement.nanoseconds
        if tasks == 1 or time < SHARED_NANOSECONDS:
            builder.call_void(kernel, self._arguments, count.like(0), count)
            return
        chunks = max(
            min(4 * time // SHARED_NANOSECONDS, _CHUNKS), time // _LONGEST_CHUNK_NANOSECONDS
        )
        shares = count.like(min(chunks, tasks))
        builder.call_void(LEAD, self._board, kernel, self._arguments, count, shares)
        self._unless_stopped()

    def _unless_stopped(self) -> None:
        running = team.read(self._board, team.Field.STOPPED).equals(0)
        self._builder.leave_unless(running, self._bail_out)

    def _burn(self, statements: Sequence[s.Statement]) -> None:
        """Pay for the statements' own time in advance. Nested loops and arms pay for theirs."""
        own = sum(getattr(statement, "nanoseconds", 1) for statement in statements)
        fuel = self._fuel.load(I64) - (1 + own)
        self._fuel.store(fuel)
        self._builder.leave_unless(fuel >= 0, self._bail_out)

    def _while(self, loop: s.While) -> None:
        builder = self._builder

        def iteration(_: object) -> tuple[list[Value], Value]:
            self._burn(loop.body)
            self._unless_stopped()
            self._statements(loop.body)
            return [], self._read(loop.condition)

        with builder.when(self._read(loop.condition)):
            builder.repeat([], iteration)

    def _switch(self, switch: s.Switch) -> None:
        builder, index = self._builder, self._read(switch.condition).convert(I64)
        after = builder.label()
        for number, arm in enumerate(switch.arms[:-1]):
            following = builder.label()
            builder.leave_unless(index.equals(number), following)
            self._burn(arm)
            self._statements(arm)
            builder.jump(after)
            builder.start(following)
        self._burn(switch.arms[-1])
        self._statements(switch.arms[-1])
        builder.jump(after)
        builder.start(after)
