"""Runs the compiler's stages on a graph, and holds the code that results."""

import array
import ctypes
import functools
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from asyncrt.native import background, jit
from asyncrt.native.codegen import driver, entry, team
from asyncrt.native.codegen.entry import Layout
from asyncrt.native.graph import Array, Graph
from asyncrt.native.helpers import summon
from asyncrt.native.schedule import memory
from asyncrt.native.schedule.bounds import check_bounds
from asyncrt.native.schedule.nests import schedule
from asyncrt.native.schedule.packing import is_packed, pack
from asyncrt.native.schedule.prefetching import prefetch_panels
from asyncrt.native.schedule.statements import Nest, Switch, While, buffers_of, walk
from asyncrt.native.schedule.tiling import tile
from asyncrt.native.schedule.varying import History
from asyncrt.native.target import Target

_BYTE = np.dtype(np.uint8)
_POINTER = ctypes.c_void_p
_RUN = ctypes.CFUNCTYPE(ctypes.c_bool, _POINTER, _POINTER, _POINTER, ctypes.c_int64)
_HELP = ctypes.CFUNCTYPE(None, _POINTER)
_ENDLESS = (1 << 63) - 1
_LARGEST_SHARED_ARENA = 16 << 20


class Board:
    """What the threads of one run share. Any thread may `stop` the run."""

    def __init__(self) -> None:
        self.fields = (ctypes.c_int64 * team.BOARD_FIELDS)()

    def stop(self) -> None:
        self.fields[team.Field.STOPPED] = 1


class Arenas:
    """The scratch memory of one model: an arena for each run that is under way at one time."""

    def __init__(self) -> None:
        self._idle: list[Array] = []
        self._shared: Callable[[], Array | None] = lambda: None

    def take(self, size: int) -> Array:
        try:
            arena = self._idle.pop()
        except IndexError:
            return memory.allocate([size], _BYTE)
        return arena if arena.size >= size else memory.allocate([size], _BYTE)

    def give_back(self, arena: Array) -> None:
        self._idle.append(arena)

    def shared(self, size: int) -> Array:
        """An arena for runs that hold the GIL. Sizes double, so that only a few are ever made."""
        arena = self._shared()
        if arena is None or arena.size < size:
            arena = memory.allocate([1 << size.bit_length()], _BYTE)
            self._shared = weakref.ref(arena)
        return arena


@dataclass(eq=False)
class _Compiled:
    address: int
    library: jit.Library


class Kernels:
    """What the code for one model's shapes has in common."""

    def __init__(self) -> None:
        # By their keys, each for as long as the code for some shape calls it.
        self.compiled: weakref.WeakValueDictionary[str, _Compiled] = weakref.WeakValueDictionary()
        self.history = History()


class Executable:
    """The machine code of one graph.

    `entry(*arrays)` is the quick way to call short code, and `run` the way that releases the GIL.
    Both give None if the code bails out. `entry` also does so once its loops and arms take about
    `fuel` nanoseconds, and is itself None for code that is sure to take far longer than that.
    """

    def __init__(
        self,
        graph: Graph,
        arenas: Arenas,
        fuel: int = _ENDLESS,
        target: Target | None = None,
        calls: "array.array[int] | None" = None,
        kernels: Kernels | None = None,
    ) -> None:
        """`entry` adds one to `calls[0]` each time that it gives an answer."""
        if not entry.structs_are_as_expected():
            raise OSError("this Python or NumPy lays out its objects in an unknown way")
        calls = calls or array.array("q", [0])
        target, kernels = target or jit.host(), kernels or Kernels()
        self.inputs = [Layout(entry.canonical(node.dtype), node.shape) for node in graph.inputs]
        self.outputs = [Layout(each.node.dtype, each.view.shape) for each in graph.top.results]
        program = schedule(graph)
        statements = list(walk(program.statements))
        # The code has the addresses of the constants, both as they are given and once packed.
        kept: list[object] = [b.array for each in statements for b in buffers_of(each)]
        for position, nest in enumerate(statements):
            if isinstance(nest, Nest):
                background.pause()
                check_bounds(nest)
                tile(nest, target, is_packed)
                pack(nest, target)
                kernels.history.generalise(nest, position)
                prefetch_panels(nest)
                kept += [buffer.array for buffer in nest.buffers]
        arrays = [each for each in kept if isinstance(each, np.ndarray)]
        self.constant_bytes = {each.ctypes.data: each.nbytes for each in arrays}  # by address
        plan = memory.plan_memory(program)

        def compiled(key: str) -> int | None:
            kept.append(found := kernels.compiled.get(key))
            return None if found is None else found.address

        functions, names = driver.emit_schedule(program, plan, target, compiled)
        self.burns_fuel = any(isinstance(each, While | Switch) for each in statements)
        self.is_shared = driver.LEAD in dict(functions[driver.RUN].declarations)
        if self.is_shared:
            functions[driver.LEAD] = team.emit_lead(jit.architecture())
            functions["help"] = team.emit_help(jit.architecture())
        if plan.size <= _LARGEST_SHARED_ARENA and driver.nanoseconds(program.statements) / 8 < fuel:
            kept += [arena := arenas.shared(plan.size), calls]
            functions[entry.ENTRY] = entry.emit_entry(
                self.inputs, self.outputs, arena.ctypes.data, fuel, calls.buffer_info()[0]
            )
        library = jit.Library(functions, target)
        for key, name in names.items():
            kept.append(
                kernels.compiled.setdefault(key, _Compiled(library.addresses[name], library))
            )
        self.code_bytes = library.size
        self._owner, self._addresses = (library, kept), library.addresses
        self._arenas, self._arena_size = arenas, plan.size
        self._run = _RUN(library.addresses[driver.RUN])
        self.entry: Callable[..., Any] | None = None
        if entry.ENTRY in functions:
            self.entry = entry.as_builtin(library.addresses[entry.ENTRY], self._owner)

    def run(
        self,
        operands: Sequence[Any],
        board: Board | None = None,
        helpers: int = 0,
        fuel: int = _ENDLESS,
    ) -> tuple[Array, ...] | None:
        """Run on this thread and up to `helpers` others. A board serves for one run."""
        if [(each.dtype, each.shape) for each in operands] != self.inputs:
            raise ValueError("the operands are not those that the code was compiled for")
        arrays = self.plain_arrays(operands)
        results = tuple([memory.allocate(shape, dtype) for dtype, shape in self.outputs])
        addresses = [each.ctypes.data for each in (*arrays, *results)]
        board = board or Board()
        arena = self._arenas.take(self._arena_size)
        try:
            if self.is_shared:
                summon(functools.partial(self._help, board), helpers)
            tensors = (_POINTER * len(addresses))(*addresses)
            finished = self._run(tensors, arena.ctypes.data, board.fields, fuel)
        finally:
            board.stop()
            self._arenas.give_back(arena)
        return results if finished else None

    def plain_arrays(self, operands: Sequence[Any]) -> list[Array]:
        """The operands as the code reads them: row-major, aligned, and never NumPy's scalars.

        Each also gets the very dtype object that the entry expects, which an unpickled array lacks.
        """
        pairs = zip(operands, self.inputs, strict=True)
        arrays = [np.asarray(each, order="C").view(layout.dtype) for each, layout in pairs]
        return [each if each.flags.aligned else each.copy() for each in arrays]

    def _help(self, board: Board) -> None:
        _HELP(self._addresses["help"])(board.fields)
