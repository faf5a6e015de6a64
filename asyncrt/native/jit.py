"""The only module that calls LLVM: from IR to object code, and from that to executable memory."""

import contextlib
import functools
import os
import sys
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

import llvmlite.binding as llvm

from asyncrt.native import background
from asyncrt.native.codegen.builder import Function
from asyncrt.native.target import Target

# Parsing and compiling release the GIL, but a fork or an exit has to wait for them to end.
_MODULE_CHARACTERS = 150_000


@functools.cache
def host() -> Target:
    """Describe this processor. Raises `OSError` if the system forbids executable memory."""
    with background.fork_lock:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        llvm.check_jit_execution()
        return Target.of(llvm.get_host_cpu_name(), llvm.get_host_cpu_features(), architecture())


@functools.cache
def architecture() -> str:
    with background.fork_lock:
        return str(llvm.get_process_triple()).partition("-")[0]


def _new_machine(target: Target) -> Any:
    host()
    kind = llvm.Target.from_triple(llvm.get_process_triple())
    return kind.create_target_machine(target.cpu, target.features, opt=2, jit=True)


_machine = functools.cache(_new_machine)


def module_text(functions: Mapping[str, Function]) -> str:
    called = {entry for function in functions.values() for entry in function.declarations}
    declarations = sorted(text for name, text in called if name not in functions)
    definitions = [f"define {f.result} @{name}{f.definition}" for name, f in functions.items()]
    return "\n".join([*declarations, *definitions, ""])


def _modules(functions: Mapping[str, Function]) -> Iterator[str]:
    batch, size = {}, 0
    for name, function in functions.items():
        batch[name] = function
        size += len(function.definition)
        if size > _MODULE_CHARACTERS:
            yield module_text(batch)
            batch, size = {}, 0
    if batch:
        yield module_text(batch)


def _object_code(text: str, target: Target) -> bytes:
    # A context never forgets a constant, so each module has one to itself.
    with (
        background.fork_lock,
        contextlib.closing(llvm.create_context()) as context,
        llvm.parse_assembly(text, context) as module,
    ):
        module.triple = llvm.get_process_triple()
        module.data_layout = str(_machine(target).target_data)
        module.verify()
        with background.without_gil():
            return bytes(_machine(target).emit_object(module))


class Library:
    """Compiled functions, which stay in memory for as long as this object does."""

    def __init__(self, functions: Mapping[str, Function], target: Target) -> None:
        objects = []
        for text in _modules(functions):
            if os.environ.get("ASYNCRT_DUMP_CODE", "") not in ("", "0"):
                print(f"; LLVM IR for {target.cpu}\n{text}", file=sys.stderr)
            objects.append(_object_code(text, target))
            background.pause()
        self.size = sum(map(len, objects))  # in bytes
        with background.fork_lock:
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_machine(target))
            for code in objects:
                engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            self.addresses: dict[str, int] = {
                name: engine.get_function_address(name) for name in functions
            }
        # The last reference may go on an event loop, which must not wait for LLVM's lock.
        release = functools.partial(_close, engine)
        weakref.finalize(self, background.defer, release).atexit = False


def _close(engine: Any) -> None:
    with background.fork_lock:
        engine.close()
