"""How the threads of one run share a kernel's tasks, with no lock and no system call.

A run has a *board*, which is an array of 64-bit fields. The thread that leads the run cuts a
kernel's tasks into chunks and posts it there. Each thread claims chunks until none is left, and
the leader goes on once all are done. It waits only for chunks that were claimed, so a helper that
starts late, or never, delays nothing.

A thread reads which kernel to run only after its claim has succeeded. The leader cannot post
another until that chunk is done, so what the thread reads belongs to the chunk that it claimed.
"""

import enum
import sys

from asyncrt.native.codegen.builder import I1, I32, I64, POINTER, Builder, Function, Value

_SPINS_PER_YIELD = 256
_YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"


class Field(enum.IntEnum):
    STOPPED = 0  # The run has ended, or its caller wants it to.
    KERNEL = 1
    BUFFERS = 2
    TASKS = 3
    CHUNKS = 4
    UNCLAIMED = 5  # a range of chunks: its start in the high half, and its end in the low half
    DONE = 6


BOARD_FIELDS = 8


def read(board: Value, field: Field) -> Value:
    return board.builder.emit(I64, f"load atomic i64, {board.offset(field, I64)} acquire, align 8")


def write(board: Value, field: Field, value: Value) -> None:
    board.builder.do(f"store atomic {value}, {board.offset(field, I64)} release, align 8")


def _replace(board: Value, field: Field, old: Value, new: Value) -> Value:
    """Compare and swap. Return whether the field still held `old`."""
    builder, address = board.builder, board.offset(field, I64)
    pair = builder.emit(I64, f"cmpxchg {address}, {old}, {new} acq_rel acquire")
    return builder.emit(I1, f"extractvalue {{i64, i1}} {pair.name}, 1")


def _try_a_chunk(board: Value, leads: bool) -> Value:
    """Claim a chunk and run it. Return whether there was one to claim.

    The leader claims from the start and helpers from the end. So from one kernel to the next a
    thread tends to get the same part of a tensor, which is still in its cache.
    """
    builder = board.builder
    unclaimed = read(board, Field.UNCLAIMED)
    start, end = unclaimed >> 32, unclaimed & 0xFFFFFFFF
    chunk, rest = (start, unclaimed + (1 << 32)) if leads else (end - 1, unclaimed - 1)
    any_left = start < end
    with builder.when(any_left), builder.when(_replace(board, Field.UNCLAIMED, unclaimed, rest)):
        with builder.when(read(board, Field.STOPPED).equals(0)):
            tasks, chunks = read(board, Field.TASKS), read(board, Field.CHUNKS)
            kernel, buffers = (
                read(board, field).cast("inttoptr", POINTER)
                for field in (Field.KERNEL, Field.BUFFERS)
            )
            builder.call_void(kernel, buffers, chunk * tasks / chunks, (chunk + 1) * tasks / chunks)
        builder.emit(I64, f"atomicrmw add {board.offset(Field.DONE, I64)}, i64 1 acq_rel")
    return any_left


def _spin(spins: Value, architecture: str) -> Value:
    """Wait a moment. Now and then give way, in case the thread waited for needs this core."""
    builder = spins.builder
    if architecture == "x86_64":
        builder.call_void("llvm.x86.sse2.pause")
    with builder.when((spins % _SPINS_PER_YIELD).equals(_SPINS_PER_YIELD - 1)):
        builder.call(I32, _YIELD)
    return spins + 1


def emit_lead(architecture: str) -> Function:
    """`void lead(board, kernel, buffers, tasks, chunks)` runs a kernel, with whoever helps."""
    builder = Builder(None, POINTER, POINTER, POINTER, I64, I64)
    board, kernel, buffers, tasks, chunks = builder.parameters
    write(board, Field.KERNEL, kernel.cast("ptrtoint", I64))
    write(board, Field.BUFFERS, buffers.cast("ptrtoint", I64))
    write(board, Field.TASKS, tasks)
    write(board, Field.CHUNKS, chunks)
    write(board, Field.DONE, chunks.like(0))
    write(board, Field.UNCLAIMED, chunks)
    builder.repeat([], lambda _: ([], _try_a_chunk(board, leads=True)))
    with builder.when(read(board, Field.DONE) < chunks):
        builder.repeat(
            [chunks.like(0)],
            lambda spins: ([_spin(spins[0], architecture)], read(board, Field.DONE) < chunks),
        )
    builder.ret()
    return builder.finish()


def emit_help(architecture: str) -> Function:
    """`void help(board)` runs chunks until the run stops."""
    builder = Builder(None, POINTER)
    (board,) = builder.parameters

    def step(spins: list[Value]) -> tuple[list[Value], Value]:
        builder.repeat([], lambda _: ([], _try_a_chunk(board, leads=False)))
        return [_spin(spins[0], architecture)], read(board, Field.STOPPED).equals(0)

    builder.repeat([builder.constant(I64, 0)], step)
    builder.ret()
    return builder.finish()
