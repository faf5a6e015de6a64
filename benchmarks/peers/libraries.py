"""Each way to run a workload. One gives None for a workload that it has no means to run."""

import asyncio
import os
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from workloads import ASYNC, CHEAP, HEAVY, INPUT, Graph, Node, Runner, Workload

import asyncrt

TRACED, PROGRAM, SERIAL = "asyncrt", "asyncrt (MLIR)", "serial"
HAMILTON, AIODAG, DASK = "Hamilton", "aiodag", "Dask"
_KERNEL_OPTIONS: dict[str, dict[str, Any]] = {
    CHEAP: {"cost": 1},
    ASYNC: {},
    HEAVY: {"cost": 10_000},
}

os.environ["HAMILTON_TELEMETRY_ENABLED"] = "false"  # read when Hamilton is imported


def _operands(node: Node, values: Mapping[str, Any]) -> list[Any]:
    return [values[each] if isinstance(each, str) else each for each in node.operands]


def _names(node: Node) -> list[str]:
    return list(dict.fromkeys(each for each in node.operands if isinstance(each, str)))


def traced(workload: Workload) -> Runner:
    kinds = {node.function: node.kind for node in workload.graph}
    kernels = {body: asyncrt.kernel(**_KERNEL_OPTIONS[kind])(body) for body, kind in kinds.items()}

    @asyncrt.function
    def run(x: Any) -> Any:
        values = {INPUT: x}
        for node in workload.graph:
            values[node.name] = kernels[node.function](*_operands(node, values))
        return values[workload.graph[-1].name]

    return run


def program(workload: Workload) -> Runner | None:
    return asyncrt.load(asyncrt.parse(workload.mlir))["main"] if workload.mlir else None


def task_per_node(workload: Workload) -> Runner:
    async def run_node(node: Node, operands: list[Any]) -> Any:
        values = [await each if isinstance(each, asyncio.Task) else each for each in operands]
        if node.kind == HEAVY:
            return await asyncio.to_thread(node.function, *values)
        return await node.function(*values) if node.kind == ASYNC else node.function(*values)

    async def run(x: Any) -> Any:
        tasks = {INPUT: x}
        for node in workload.graph:
            tasks[node.name] = asyncio.create_task(run_node(node, _operands(node, tasks)))
        return await tasks[workload.graph[-1].name]

    return run


def _as_module(graph: Graph, cheap_keyword: str) -> ModuleType:
    """Write a function for each node, whose parameters name the nodes that it needs."""
    from hamilton.ad_hoc_utils import module_from_source

    lines = ["import asyncio", "import workloads"]
    for node in graph:
        body, operands = f"workloads.{node.function.__name__}", ", ".join(map(str, node.operands))
        call = {
            CHEAP: f"{body}({operands})",
            ASYNC: f"await {body}({operands})",
            HEAVY: f"await asyncio.to_thread({body}, {operands})",
        }[node.kind]
        keyword = cheap_keyword if node.kind == CHEAP else "async def"
        parameters = ", ".join(f"{name}: object" for name in _names(node))
        lines.append(f"{keyword} {node.name}({parameters}) -> object: return {call}")
    return module_from_source("\n".join(lines))


def hamilton(workload: Workload) -> Runner:
    """One async driver, built once from a module of functions."""
    from hamilton import async_driver

    builder = async_driver.Builder().with_modules(_as_module(workload.graph, "def"))
    driver = builder.build_without_init()  # there are no hooks to initialise
    last = workload.graph[-1].name

    async def run(x: Any) -> Any:
        return (await driver.execute([last], inputs={INPUT: x}))[last]

    return run


def aiodag(workload: Workload) -> Runner:
    """Coroutine functions under `@task`, called with each other's results."""
    from aiodag import task

    module = _as_module(workload.graph, "async def")
    steps = [(node.name, task(getattr(module, node.name)), _names(node)) for node in workload.graph]

    async def run(x: Any) -> Any:
        values = {INPUT: x}
        for name, step, operands in steps:
            values[name] = step(*(values[each] for each in operands))
        return await values[workload.graph[-1].name]

    return run


def dask(workload: Workload) -> Runner | None:
    """A prebuilt graph on `dask.get`, or on the threaded scheduler where threads help."""
    import dask.threaded
    from dask.task_spec import DataNode, Task, TaskRef

    kinds = {node.kind for node in workload.graph}
    if ASYNC in kinds:
        return None
    get = dask.threaded.get if HEAVY in kinds else dask.get
    references = {name: TaskRef(name) for name in (INPUT, *(node.name for node in workload.graph))}
    tasks = {
        node.name: Task(node.name, node.function, *_operands(node, references))
        for node in workload.graph
    }

    async def run(x: Any) -> Any:
        return get({INPUT: DataNode(INPUT, x), **tasks}, workload.graph[-1].name)

    return run


LIBRARIES: dict[str, Callable[[Workload], Runner | None]] = {
    TRACED: traced,
    PROGRAM: program,
    "TaskGroup by hand": lambda workload: workload.by_hand,
    "task per node": task_per_node,
    HAMILTON: hamilton,
    AIODAG: aiodag,
    DASK: dask,
    SERIAL: lambda workload: workload.serial,
}
