"""Runs functions one after another, each to its very end, and keeps the exit status."""

import asyncio
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from asyncrt.cli.errors import DONE, FAILED, diagnose
from asyncrt.cli.failures import FailureLog, error_text
from asyncrt.cli.stopping import Watchdog
from asyncrt.frontend.runtime import Runtime
from asyncrt.ir import CHAIN_TYPE, Function, Program
from asyncrt.runtime.function import Execution
from asyncrt.values.chain import ready_chain


class Driver:
    """`timeout` is for all the functions together, and starts with the first."""

    def __init__(
        self, runtime: Runtime, program: Program, fallback: str | None, timeout: float | None
    ) -> None:
        self._runtime = runtime
        self._loaded = runtime.load(program, fallback=fallback)
        self._failures = FailureLog(program.file)
        self._timeout = timeout
        self._time_left = timeout
        self._status = DONE
        self.stopped = False  # by the timeout or a limit: nothing more may run

    @property
    def status(self) -> int:
        return max(self._status, self._failures.status)

    def link(self, functions: Iterable[Function]) -> None:
        """Refuse any of `functions` that cannot run, before the first has had an effect."""
        for function in functions:
            self._loaded[function.name]

    async def announce_and_run(self, function: Function, *, print_codes: bool) -> None:
        """Do with `function` what bef_executor does, and print what it prints."""
        if self.stopped:
            return
        if function.argument_types:
            print(f"--- Not running '{function.name}' because it has arguments.", flush=True)
            return
        if not function.name:
            return
        print(f"--- Running '{function.name}':", flush=True)
        if function.kind == "sync":
            self._print_sync_results(function, await self.run(function, ()))
        else:
            await self.run(function, (), functools.partial(_print_results, function, print_codes))
        self.report()

    async def run(
        self,
        function: Function,
        inputs: Sequence[Any],
        on_results: Callable[[Execution], None] = lambda execution: None,
    ) -> Execution:
        """Return once every kernel has ended. Kernels that no result needs outlast `on_results`."""
        values = iter(inputs)
        types = function.argument_types
        arguments = [ready_chain() if type_ == CHAIN_TYPE else next(values) for type_ in types]
        clock = asyncio.get_running_loop().time
        started = clock()
        timed_out = f"asyncrt: error: {function.name!r} timed out after {self._timeout} s"
        with self._failures.listening(), Watchdog(FAILED, timed_out) as watchdog:
            if self._time_left is not None:
                watchdog.arm(self._time_left)
            try:
                async with asyncio.timeout(self._time_left):
                    execution = self._loaded[function.name].execute(*arguments)
                    announcement = _Announcement(execution, on_results)
                    await self._runtime.quiesce()
            except TimeoutError:
                await self._runtime.aclose(0)
                self.stopped, self._status = True, FAILED
            except asyncio.CancelledError:  # by a signal or a closed pipe, which print nothing more
                announcement.withdraw()
                raise
            announcement.make()
        if self.stopped:
            diagnose(timed_out)
        if self._time_left is not None:
            self._time_left -= clock() - started
        for value in execution:
            if (error := value.exception()) is not None:
                self._failures.add(error)
                self._status = FAILED
        self.stopped |= self._failures.status != DONE
        return execution

    def report(self) -> None:
        """Print the failures since the last report."""
        self._failures.report()

    def _print_sync_results(self, function: Function, execution: Execution) -> None:
        """A sync function fails as a whole."""
        if self._failures.first is None:
            _print_results(function, False, execution)
        else:
            print(f"'{function.name}' returned {self._failures.first}", flush=True)


class _Announcement:
    """Calls back once, when the results have resolved and no inline kernel is ready.

    That is the moment at which bef_executor prints them, ahead of work that is still queued.
    """

    def __init__(self, execution: Execution, callback: Callable[[Execution], None]) -> None:
        self._execution = execution
        self._callback: Callable[[Execution], None] | None = callback
        self._unresolved = len(execution)
        for value in execution:
            value.and_then(self._resolved)

    def _resolved(self, _: object) -> None:
        self._unresolved -= 1
        if not self._unresolved:
            self._execution._when_idle(self.make)

    def withdraw(self) -> None:
        self._callback = None

    def make(self) -> None:
        callback, self._callback = self._callback, None
        if callback is not None:
            callback(self._execution)


def _print_results(function: Function, print_codes: bool, execution: Execution) -> None:
    texts = []
    for type_, value in zip(function.result_types, execution, strict=True):
        if (error := value.exception()) is not None:
            texts.append(error_text(error, with_code=print_codes))
        else:
            texts.append(_value_text(value.result(), type_))
    if texts:
        print(f"'{function.name}' returned {','.join(texts)}", flush=True)


def _value_text(value: Any, type_: str) -> str:
    if type_ in ("i1", "i32", "i64"):
        return str(int(value))
    if type_ in ("f32", "f64"):
        return f"{value:e}".replace("inf", "INF")  # as LLVM's streams print a double
    return f"{type_} value"
