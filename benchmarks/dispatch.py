"""What dispatching a kernel costs, and what it does to memory and to the loop.

Run `python benchmarks/dispatch.py`. Settings are the defaults, and inputs are arguments.
"""

import asyncio
import tracemalloc
from collections.abc import Awaitable, Callable
from typing import Any

import numpy as np
from measuring import heartbeat_p99, megabytes, row, run, side_by_side

import asyncrt

Graph = list[tuple[int, int]]  # the operands of each addition; values 0 and 1 are the arguments
ADDITIONS = 1000


def add(a: int, b: int) -> int:
    return (a + b + 0x80000000 & 0xFFFFFFFF) - 0x80000000


asyncrt.kernel(name="bench.add", cost=1)(add)


def chain() -> Graph:
    return [(0, 1)] + [(value, 1) for value in range(2, ADDITIONS + 1)]


def tree() -> Graph:
    """Half the additions are leaves, and the rest join them level by level."""
    graph = [(0, 1)] * (ADDITIONS // 2)
    graph += [(value, value + 1) for value in range(2, ADDITIONS, 2)]
    return [*graph, (ADDITIONS, 0)]


def chain_into_tree(*, mirrored: bool = False) -> Graph:
    """A chain of half the additions, whose every value then feeds a tree.

    Mirrored, the tree pairs the first value with the last, so no order keeps few of them alive.
    """
    graph = chain()[: ADDITIONS // 2]
    values = list(range(2, 2 + len(graph)))
    if mirrored:
        values = [v for pair in zip(values, values[::-1], strict=True) for v in pair][: len(values)]
    for first in range(0, ADDITIONS - 2, 2):
        graph.append((values[first], values[first + 1]))
        values.append(len(graph) + 1)
    return graph


def as_program(graph: Graph, kernel: str) -> Any:
    lines = ["func.func @main(%0: i32, %1: i32) -> i32 {"]
    lines += [
        f'%{i} = "{kernel}"(%{a}, %{b}) : (i32, i32) -> i32' for i, (a, b) in enumerate(graph, 2)
    ]
    lines += [f"tfrt.return %{len(graph) + 1} : i32", "}"]
    return asyncrt.load(asyncrt.parse("\n".join(lines)))["main"]


def as_plain_calls(graph: Graph) -> Callable[[int, int], Awaitable[int]]:
    lines = ["async def main(v0, v1):"]
    lines += [f" v{i} = add(v{a}, v{b})" for i, (a, b) in enumerate(graph, 2)]
    namespace: dict[str, Any] = {"add": add}
    exec("\n".join([*lines, f" return v{len(graph) + 1}"]), namespace)
    return namespace["main"]


async def as_tasks(graph: Graph, *arguments: int) -> int:
    async def node(a: Awaitable[int], b: Awaitable[int]) -> int:
        return add(await a, await b)

    values = [asyncio.get_running_loop().create_future() for _ in arguments]
    for value, argument in zip(values, arguments, strict=True):
        value.set_result(argument)
    for a, b in graph:
        values.append(asyncio.create_task(node(values[a], values[b])))
    return await values[-1]


async def additions(shape: str, graph: Graph) -> None:
    builtin, user = as_program(graph, "tfrt.add.i32"), as_program(graph, "bench.add")
    plain = as_plain_calls(graph)
    jobs = [
        lambda: builtin(3, 4),
        lambda: user(3, 4),
        lambda: plain(3, 4),
        lambda: as_tasks(graph, 3, 4),
    ]
    assert len({await job() for job in jobs}) == 1
    builtin_time, user_time, plain_time, tasks_time = await side_by_side(jobs)
    row(f"{shape}: `tfrt.add.i32` / plain calls", builtin_time, plain_time, at_most=0.45)
    row(f"{shape}: a task per kernel / `tfrt.add.i32`", tasks_time, builtin_time, at_least=60)
    row(f"{shape}: a user's `cost=1` kernel / plain calls", user_time, plain_time, at_most=1.3)


async def one_kernel() -> None:
    async def empty() -> None:
        pass

    function = as_program([(0, 1)], "tfrt.add.i32")
    times = await side_by_side([lambda: function(3, 4), lambda: asyncio.create_task(empty())])
    row("`await fn()` on one kernel / an empty task", *times, at_most=1)


EMPTY_SIGNATURE = """
func.func @main(%x: !tfrt_fallback.tf_tensor) -> !tfrt_fallback.tf_tensor attributes {
  asyncrt.inputs = [["x", f32, #corert.shape<?x8>]],
  asyncrt.outputs = [["y", f32, #corert.shape<?x8>]]
} {
  tfrt.return %x : !tfrt_fallback.tf_tensor
}
"""


async def call_entry() -> None:
    function, calls = asyncrt.load(asyncrt.parse(EMPTY_SIGNATURE))["main"], 100
    x = np.ones((1, 8), np.float32)

    async def job() -> None:
        for _ in range(calls):
            await function(x=x)

    (seconds,) = await side_by_side([job])
    row("`await fn(x=...)` on an empty signature / 1.5 µs", seconds / calls, 1.5e-6, at_most=1)


async def tensor_chain() -> None:
    tensor = "!tfrt_fallback.tf_tensor"
    lines = [f"func.func @main(%0: {tensor}) -> {tensor} {{"]
    for step in range(50):
        op = f'executeop key({step}) cost(1) device("/CPU:0") "tf.AddV2"(%{step}, %{step})'
        lines.append(f"%{step + 1} = tfrt_fallback_async.{op} {{T = f32}} : 1")
    lines += [f"tfrt.return %50 : {tensor}", "}"]
    function = asyncrt.load(asyncrt.parse("\n".join(lines)))["main"]
    tracemalloc.start()
    argument = np.ones(5_000_000, np.float32)
    for _ in range(30):  # through both tiers
        await function(argument)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    measure = "Peak memory of a 50-step chain, its input included / one tensor"
    row(measure, peak, argument.nbytes, at_most=4, show=megabytes)


ENDLESS = """
func.func @body(%n: i32) -> (i32, i1) {
  %one = tfrt.constant.i32 1
  %next = tfrt.add.i32 %n, %one
  %true = tfrt.constant.i1 true
  tfrt.return %next, %true : i32, i1
}
func.func @main(%n: i32) -> i32 {
  %true = tfrt.constant.i1 true
  %last = tfrt.while %true @body(%n) parallel_iterations(1) : (i32) -> (i32)
  tfrt.return %last : i32
}
"""


async def beside_an_endless_loop() -> None:
    execution = asyncrt.load(asyncrt.parse(ENDLESS))["main"].execute(0)
    lateness = await heartbeat_p99()
    execution.cancel()
    row("A 1 ms heartbeat's p99 lateness beside an endless loop / 5 ms", lateness, 0.005, at_most=1)


async def main() -> None:
    await additions("Chain", chain())
    await additions("Tree", tree())
    await additions("Chain into a tree", chain_into_tree())
    await additions("The same, mirrored", chain_into_tree(mirrored=True))
    await one_kernel()
    await call_entry()
    await tensor_chain()
    await beside_an_endless_loop()


if __name__ == "__main__":
    run(main())
