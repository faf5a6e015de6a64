"""The workloads: each is one graph of Python functions, which every library is given."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import numpy as np

INPUT = "x"
CHEAP, ASYNC, HEAVY = "cheap", "async", "heavy"
CHAIN_LENGTH, TREE_LEAVES, FETCHES, FIB = 1000, 512, 100, 15

Runner = Callable[[Any], Awaitable[Any]]


class Node(NamedTuple):
    name: str
    kind: str
    function: Callable[..., Any]
    operands: tuple[str | int, ...]  # the names of nodes, `INPUT`, or constants


class Graph(list[Node]):
    """Nodes in an order in which they can run. The last gives the result."""

    def add(self, kind: str, function: Callable[..., Any], *operands: str | int) -> str:
        self.append(Node(f"n{len(self)}", kind, function, operands))
        return self[-1].name


class Workload(NamedTuple):
    name: str
    graph: Graph
    argument: Any
    by_hand: Runner  # as one would write it on `TaskGroup`, with a task only where one helps
    serial: Runner | None = None
    mlir: str | None = None  # the same computation on built-in kernels, as `@main`


def add(left: int, right: int) -> int:
    return left + right


def total(*values: Any) -> Any:
    return sum(values)


async def fetch(key: int, offset: int) -> int:
    """Stands for I/O. It suspends once, so that what is timed is the scheduling."""
    await asyncio.sleep(0)
    return key + offset


def layers(matrix: np.ndarray, scale: int) -> float:
    hidden = matrix * scale
    for _ in range(4):
        hidden = np.tanh(hidden @ matrix)
    return float(hidden.sum())


def _as_mlir(graph: Graph) -> str:
    """Write a graph of additions as a program."""
    constants = {each for node in graph for each in node.operands if isinstance(each, int)}
    lines = [f"%c{constant} = tfrt.constant.i32 {constant}" for constant in sorted(constants)]
    for node in graph:
        operands = [f"%c{each}" if isinstance(each, int) else f"%{each}" for each in node.operands]
        lines.append(f"%{node.name} = tfrt.add.i32 {', '.join(operands)}")
    lines.append(f"tfrt.return %{graph[-1].name} : i32")
    return "\n  ".join([f"func.func @main(%{INPUT}: i32) -> i32 {{", *lines]) + "\n}\n"


def chain() -> Workload:
    graph, value = Graph(), INPUT
    for _ in range(CHAIN_LENGTH):
        value = graph.add(CHEAP, add, value, INPUT)

    async def by_hand(x: int) -> int:
        value = x
        for _ in range(CHAIN_LENGTH):
            value = add(value, x)
        return value

    return Workload("chain", graph, 3, by_hand, mlir=_as_mlir(graph))


def tree() -> Workload:
    graph = Graph()
    level = [graph.add(CHEAP, add, INPUT, leaf) for leaf in range(TREE_LEAVES)]
    while len(level) > 1:
        level = [graph.add(CHEAP, add, *pair) for pair in zip(level[::2], level[1::2], strict=True)]

    async def by_hand(x: int) -> int:
        level = [add(x, leaf) for leaf in range(TREE_LEAVES)]
        while len(level) > 1:
            level = list(map(add, level[::2], level[1::2]))
        return level[0]

    return Workload("tree", graph, 3, by_hand, mlir=_as_mlir(graph))


def async_fan_out() -> Workload:
    graph = Graph()
    graph.add(CHEAP, total, *[graph.add(ASYNC, fetch, INPUT, index) for index in range(FETCHES)])

    async def by_hand(x: int) -> int:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(fetch(x, index)) for index in range(FETCHES)]
        return total(*(task.result() for task in tasks))

    return Workload("async fan-out", graph, 3, by_hand)


def async_chain() -> Workload:
    graph, value = Graph(), INPUT
    for index in range(FETCHES):
        value = graph.add(ASYNC, fetch, value, index)

    async def by_hand(x: int) -> int:
        for index in range(FETCHES):
            x = await fetch(x, index)
        return x

    return Workload("async chain", graph, 3, by_hand)


def service_handler() -> Workload:
    """Four parallel fetches with five cheap steps after each, a join, and a last fetch."""
    graph, branches = Graph(), []
    for index in range(4):
        value = graph.add(ASYNC, fetch, INPUT, index)
        for step in range(5):
            value = graph.add(CHEAP, add, value, step)
        branches.append(value)
    graph.add(ASYNC, fetch, graph.add(CHEAP, total, *branches), 0)

    async def branch(x: int, index: int) -> int:
        value = await fetch(x, index)
        for step in range(5):
            value = add(value, step)
        return value

    async def by_hand(x: int) -> int:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(branch(x, index)) for index in range(4)]
        return await fetch(total(*(task.result() for task in tasks)), 0)

    return Workload("service handler", graph, 3, by_hand)


def numpy_branches() -> Workload:
    graph = Graph()
    graph.add(CHEAP, total, graph.add(HEAVY, layers, INPUT, 1), graph.add(HEAVY, layers, INPUT, 2))

    async def by_hand(x: np.ndarray) -> float:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(asyncio.to_thread(layers, x, scale)) for scale in (1, 2)]
        return total(*(task.result() for task in tasks))

    async def serial(x: np.ndarray) -> float:
        return total(layers(x, 1), layers(x, 2))

    matrix = np.random.default_rng(0).normal(0, 0.05, (512, 512)).astype(np.float32)
    return Workload("NumPy branches", graph, matrix, by_hand, serial)


_FIB_MLIR = """
func.func @main(%n: i32) -> i32 {
  %one = tfrt.constant.i32 1
  %small = "tfrt.lessequal.i32"(%n, %one) : (i32, i32) -> i1
  %result = tfrt.if %small, %n, %one : (i32, i32) -> (i32) {
    tfrt.return %n : i32
  } else {
    %n1 = "tfrt.minus.i32"(%n, %one) : (i32, i32) -> i32
    %n2 = "tfrt.minus.i32"(%n1, %one) : (i32, i32) -> i32
    %a = tfrt.call @main(%n1) : (i32) -> i32
    %b = tfrt.call @main(%n2) : (i32) -> i32
    %sum = tfrt.add.i32 %a, %b
    tfrt.return %sum : i32
  }
  tfrt.return %result : i32
}
"""


def fib() -> Workload:
    """The program and the hand-written code recurse. A graph cannot, so it gets the additions."""
    graph = Graph()

    def unroll(n: int) -> str | int:
        return n if n <= 1 else graph.add(CHEAP, add, unroll(n - 1), unroll(n - 2))

    def recurse(n: int) -> int:
        return n if n <= 1 else add(recurse(n - 1), recurse(n - 2))

    async def by_hand(x: int) -> int:
        return recurse(x)

    unroll(FIB)
    return Workload("recursive fib", graph, FIB, by_hand, mlir=_FIB_MLIR)


WORKLOADS = (chain, tree, async_fan_out, async_chain, service_handler, numpy_branches, fib)
