"""One loaded version of a model. It has a runtime of its own, and so its own queue and threads."""

import asyncio
import dataclasses
import functools
import weakref
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from asyncrt import ir
from asyncrt.compiler.analysis import callees_first
from asyncrt.formats.tensorflow.messages import blaming
from asyncrt.frontend.runtime import Runtime
from asyncrt.registry.row_batching import RowRules
from asyncrt.runtime.batched import can_batch, can_repeat
from asyncrt.runtime.loaded import LoadedProgram
from asyncrt.runtime.tiering import compile_mode
from asyncrt.serve.messages import API_SCHEMA
from asyncrt.serve.models.pruning import Ancestors, with_outputs
from asyncrt.serve.models.reading import Contents
from asyncrt.serve.models.signature import DEFAULT_SIGNATURE, Run, Signature, without_shapes
from asyncrt.serve.settings import Settings
from asyncrt.serve.status import Code, StatusError, log
from asyncrt.values.errors import ProgramError

_SET_UP_PREFIX = "_tfrt_"
_SAVED_MODEL = "tensorflow_savedmodel"  # the Open Inference Protocol's name for the platform


class Servable:
    """Making one links the model, which takes long, and needs no loop."""

    def __init__(
        self,
        model: str,
        number: int,
        path: Path,
        contents: Contents,
        settings: Settings,
        rules: RowRules | None,
    ) -> None:
        self.model = model
        self.number = number
        self.path = path
        self.labels = (model, str(number))  # in metrics
        self.checks_methods = settings.enable_signature_method_name_check
        self.users = 0  # the requests that have chosen this version and not yet ended
        self._unused: asyncio.Event | None = None
        # A request that waits for its batch is in flight, and the batches have their own bounds.
        waiting = (
            0
            if rules is None
            else int(rules.max_waiting_rows) + rules.rows_per_call * (rules.max_running or 1)
        )
        self.capacity = settings.max_in_flight + waiting + settings.max_queued  # of users
        self._runtime = Runtime(
            max_in_flight=settings.max_in_flight + waiting,
            max_queued=settings.max_queued,
            # Compiling as it links keeps that work on this thread, and off the loop.
            compile="never" if compile_mode(None) == "never" else "always",
        )
        program, stored = contents.program, contents.signature_defs
        with blaming(path):
            loose = tuple(map(without_shapes, program.functions))
            self.program = dataclasses.replace(program, functions=loose)
            self._loaded = self._runtime.load(self.program, fallback=settings.fallback or None)
            self.signatures = {}
            for function in _entry_points(program):
                ancestors = contents.ancestors.get(function.name, {})
                link = functools.partial(_link, self._loaded, function, ancestors, rules)
                self.signatures[function.name] = Signature(function, link)
            self.main = self._choose_main()
        self.platform = "asyncrt" if stored is None else _SAVED_MODEL
        self.signature_defs = self._describe(stored)
        # For decoding JSON, which may happen in another process.
        self.input_dtypes = {
            name: {key: spec.dtype for key, spec in signature.inputs.items()}
            for name, signature in self.signatures.items()
        }

    def _choose_main(self) -> Signature:
        """Return the signature for a protocol that names none. Any other may be unable to run."""
        main = max(self.signatures.values(), key=_rank)
        if main.refusal is not None:
            raise main.refusal
        for signature in self.signatures.values():
            if signature.refusal is not None:
                log.warning("%s: %s", self, signature.refusal.message)
        return main

    def _describe(self, stored: bytes | None) -> Any:
        """Return a SignatureDefMap: the one that is stored, or else one to match the program."""
        if stored is not None:
            described = API_SCHEMA.parse("SignatureDefMap", stored)
            for name, signature in self.signatures.items():
                signature.method_name = described.signature_def[name].method_name
            return described
        # A SavedModel has no default but the signature of that name. A program has no such custom.
        self.signatures.setdefault(DEFAULT_SIGNATURE, self.main)
        described = API_SCHEMA.new("SignatureDefMap")
        for name, signature in self.signatures.items():
            _fill_signature_def(described.signature_def[name], signature)
        return described

    def __str__(self) -> str:
        return f"{self.model} version {self.number}"

    async def prepare(self) -> None:
        """Set up the model's variables and tables."""
        for signature in self._runnable():
            await self._loaded[signature.name].warm_up()

    def is_stateless(self, name: str) -> bool:
        """Whether a call is sure to leave no trace. A program's own kernels could do anything."""
        return self.platform == _SAVED_MODEL and can_repeat(self._loaded[name]._plan)

    def unbatched(self, name: str) -> Run:
        return self._loaded[name]

    def signature(self, name: str, if_absent: Code = Code.INVALID_ARGUMENT) -> Signature:
        try:
            return self.signatures[name or DEFAULT_SIGNATURE]
        except KeyError:
            raise no_signature(name, list(self.signatures), if_absent) from None

    def queued(self) -> int:
        queues = self._runtime.stats()["queues"]
        return int(queues["admission"] + queues["batches"])

    def remains(self) -> Collection[object]:
        """Return a set that empties as this version's plans, which hold its weights, are freed."""
        linked = [self._loaded[each.name] for each in self._runnable()]
        return weakref.WeakSet([self, *callees_first(function._plan for function in linked)])

    def _runnable(self) -> list[Signature]:
        return [signature for signature in self.signatures.values() if signature.refusal is None]

    def release(self) -> None:
        self.users -= 1
        if self._unused is not None and not self.users:
            self._unused.set()

    async def close(self) -> None:
        """Wait for the last request. If this is cancelled, so are the requests."""
        try:
            if self.users:
                self._unused = asyncio.Event()
                await self._unused.wait()
        finally:
            await self._runtime.aclose(0)


def no_signature(name: str, known: list[str], code: Code = Code.INVALID_ARGUMENT) -> StatusError:
    name = name or DEFAULT_SIGNATURE
    return StatusError(code, f"there is no signature {name!r}; the signatures are {known}")


def _link(
    loaded: LoadedProgram,
    function: ir.Function,
    ancestors: Ancestors,
    rules: RowRules | None,
    outputs: Sequence[str],
) -> Run:
    if outputs:
        linked = loaded._link(with_outputs(without_shapes(function), outputs, ancestors))
    else:
        linked = loaded[function.name]
    return linked._batched_by(rules) if rules and can_batch(function) else linked


def _entry_points(program: ir.Program) -> list[ir.Function]:
    signatures = [f for f in program.functions if ir.SIGNATURE_OUTPUTS in f.attributes]
    functions = signatures or [
        f for f in program.functions if f.kind != "native" and not f.name.startswith(_SET_UP_PREFIX)
    ]
    if not functions:
        raise ProgramError("the program has no function to serve", program.file)
    return functions


def _rank(signature: Signature) -> tuple[bool, ...]:
    name = signature.name
    return (
        name == DEFAULT_SIGNATURE,
        signature.refusal is None,
        bool(signature.inputs),
        name == "main",
    )


def _fill_signature_def(message: Any, signature: Signature) -> None:
    message.method_name = signature.method_name
    for infos, specs in ((message.inputs, signature.inputs), (message.outputs, signature.outputs)):
        for name, (dtype, shape) in specs.items():
            info = infos[name]
            info.name = name
            info.dtype = dtype.number if dtype else 0
            info.tensor_shape.unknown_rank = shape is None
            for size in shape or ():
                info.tensor_shape.dim.add(size=size)
