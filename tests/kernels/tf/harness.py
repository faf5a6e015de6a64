"""Compares ops of the table with `tf.raw_ops`, call by call.

A case is a function that makes up one call from a `Trial`'s seeded choices:

    @case("Maximum", "Minimum")
    def binary(t):
        dtype = t.dtype()
        t.check(x=t.tensor(dtype), y=t.tensor(dtype))

Keywords are those of `tf.raw_ops`, with NumPy arrays for tensors and `DType`s for types. Both
sides must give the same results, or both must fail. `t.call("Other", ...)` runs another op in the
same way, so a case can build up resources and variants and look into them afterwards.
"""

import random
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from asyncrt import KernelError
from asyncrt.registry import dtypes
from asyncrt.registry.tf_ops import find_op
from asyncrt_kernels.tf.support import NUMBERS, dtype_of
from tests.kernels.tf.direct import frozen, run_linked, split_arguments

ANY = NUMBERS | {"bool", "string"}
TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 2e-5, "complex64": 2e-5}
WORDS = (b"", b"a", b"B c", b"hello", "caf\u00e9".encode(), b"\xff\x00")

REFUSALS = (ValueError, IndexError, KernelError)
CASES = defaultdict(list)


class Case(NamedTuple):
    generate: Any
    trials: int


def case(*names, trials=40):
    """Register a generator of calls for each of the ops named."""

    def decorate(generate):
        for name in names:
            CASES[name].append(Case(generate, trials))
        return generate

    return decorate


class Opaque(NamedTuple):
    """A resource or a variant, as each side has it."""

    ours: Any
    theirs: Any


class BothFailed(Exception):
    """Ends a trial, unless the case catches it to go on."""


class NoReference(Exception):
    """TensorFlow has no CPU kernel for these types."""


class Trial:
    def __init__(self, tf, name, seed):
        self.tf = tf
        self.name = name
        self.op = find_op(name)
        self.random = random.Random(f"{name}/{seed}")
        self.rng = np.random.default_rng(self.random.getrandbits(64))
        self.resources = {}
        self.agreed = set()  # the ops that gave equal results

    def choice(self, *options):
        return self.random.choice(options)

    def chance(self, probability=0.5):
        return self.random.random() < probability

    def integer(self, low, high):
        """From `low` to `high`, both included."""
        return self.random.randint(low, high)

    def dtype(self, among="T"):
        """One of a set of names, or of those that the op allows for a type attribute."""
        names = self.op.allowed.get(among, ANY) if isinstance(among, str) else among
        names = set(names) - {"variant"}  # Those have cases of their own.
        if "float32" in names and self.chance(0.25):
            return dtypes.BY_NAME["float32"]
        return dtypes.BY_NAME[self.choice(*sorted(names))]

    def shape(self, min_rank=0, max_rank=4, *, empty=True):
        sizes = (0, *[1, 2, 3, 4] * 4) if empty else (1, 2, 3, 4)
        return tuple(self.choice(*sizes) for _ in range(self.integer(min_rank, max_rank)))

    def broadcastable(self, shape):
        """A shape that broadcasts to `shape`."""
        kept = shape[self.choice(0, self.integer(0, len(shape))) :]
        return tuple(1 if self.chance(0.2) else size for size in kept)

    def tensor(self, dtype=None, shape=None, *, low=-5, high=5, special=False):
        """Random elements. `special` mixes in zeros, infinities, NaN and the integers' extremes."""
        dtype = dtype or self.dtype()
        shape = self.shape() if shape is None else tuple(shape)
        storage = dtype.numpy
        if dtype.name == "string":
            return np.array(self.rng.choice(np.array(WORDS, object), shape), object)
        if dtype.name == "bool":
            return np.array(self.rng.random(shape) < 0.5)
        if storage.kind in "iu":
            limits = np.iinfo(storage)
            values = self.rng.integers(max(low, limits.min), high, shape, endpoint=True)
            odd = [0, 1, limits.max, limits.min + 1]
        else:
            values = self.rng.uniform(low, high, shape)
            if storage.kind == "c":
                return np.array(values + 1j * self.rng.uniform(low, high, shape), storage)
            odd = [0.0, -0.0, 1.0, -2.0, 0.5, 2.5, np.inf, -np.inf, np.nan]
        values = np.array(values).astype(storage)
        if special:
            picks = self.rng.choice(np.array(odd, storage), shape)
            values = np.where(self.rng.random(shape) < 0.3, picks, values)
        return values

    def indices(self, values, dtype=None):
        """`values` as int32 or int64."""
        return np.array(values, (dtype or self.dtype({"int32", "int64"})).numpy)

    def check(self, **arguments):
        """`call` the op under test."""
        return self.call(self.name, **arguments)

    def call(self, op_name, /, *, tolerance=None, reference=None, compare=None, **arguments):
        """Run an op on both sides. Returns its result, or a list where there is not just one.

        `tolerance` is relative and absolute. `reference(**arguments)` stands in for the raw op, and
        `compare(ours, theirs)` for the comparison of each result's elements.
        """
        op = find_op(op_name)
        operands, attributes = split_arguments(op, arguments, _type_of)
        ours = [o.ours if isinstance(o, Opaque) else frozen(o) for o in operands]
        described = f"{op_name}({arguments})"
        try:
            expected = self._reference(reference or getattr(self.tf.raw_ops, op_name), arguments)
        except (self.tf.errors.OpError, ValueError, TypeError) as error:
            if _lacks_kernel(error):
                raise NoReference from None
            for mode in self._modes(op, ours):
                try:
                    results = self._run(op, ours, attributes, mode)
                except REFUSALS as refusal:
                    _compare_codes(refusal, error, described)
                    continue
                raise AssertionError(f"{described} gave {results}, and not: {error}") from None
            raise BothFailed from None
        for mode in self._modes(op, ours):
            try:
                results = self._run(op, ours, attributes, mode)
                assert len(results) == len(expected)
                for result, wanted in zip(results, expected, strict=True):
                    _compare(result, wanted, tolerance, compare)
                if mode == "plain":
                    self._check_claims(op, ours, attributes, results)
            except Exception as error:
                error.add_note(f"with {mode} operands in {described}")
                raise
        self.agreed.add(op_name)
        paired = [
            Opaque(result, wanted) if _is_opaque(wanted) else np.asarray(result)
            for result, wanted in zip(results, expected, strict=True)
        ]
        return paired[0] if len(paired) == 1 else paired

    def _reference(self, function, arguments):
        results = function(**{name: self._for_tensorflow(v) for name, v in arguments.items()})
        return [] if results is None else self.tf.nest.flatten(results)

    def _for_tensorflow(self, value):
        if isinstance(value, Opaque):
            return value.theirs
        if isinstance(value, dtypes.DType):
            return self.tf.as_dtype(value.number)
        if isinstance(value, np.ndarray | np.generic):
            return self.tf.constant(value, self.tf.as_dtype(dtype_of(value.dtype).number))
        if isinstance(value, list | tuple):
            return [self._for_tensorflow(item) for item in value]
        return value

    def _modes(self, op, operands):
        """An op with state runs once, in any mode. A pure one runs in each."""
        modes = ["plain", "constant", "constant tail", "owned", "scalar"]
        if op.pure and not any(_holds_objects(operand) for operand in operands):
            return modes
        return [self.choice(*modes)]

    def _run(self, op, operands, attributes, mode):
        positions = range(len(operands))
        constants = {"constant": positions, "constant tail": positions[1:]}.get(mode, ())
        owned = [p for p in positions if mode == "owned" and not _holds_objects(operands[p])]
        operands = [o.copy() if p in owned else o for p, o in enumerate(operands)]
        if mode == "scalar":
            operands = [o if o.dtype.hasobject else o[()] for o in operands]
        return run_linked(
            op, operands, attributes, self.resources, constants=constants, owned=owned
        )

    def _check_claims(self, op, operands, attributes, results):
        """What the table says of the op must hold, since the compiler relies on it."""
        arrays = [result for result in results if isinstance(result, np.ndarray)]
        for index, result in enumerate(arrays if op.fresh else ()):
            assert result.flags.writeable, "a fresh result is read-only"
            others = [*operands, *arrays[:index]]
            assert not any(np.shares_memory(result, o) for o in others), "a fresh result is shared"
        if not op.pure or op.shaped_by is None or any(map(_holds_objects, operands)):
            return
        inputs = op.input_positions(attributes)
        kept = {position for name in op.shaped_by for position in inputs[name]}
        changed = [
            o if p in kept or o.dtype.hasobject else np.ones_like(o) for p, o in enumerate(operands)
        ]
        try:
            again = self._run(op, changed, attributes, "plain")
        except REFUSALS:
            return
        assert [r.shape for r in again] == [r.shape for r in results], "`shaped_by` lacks an input"
        if op.shapes_only:
            np.testing.assert_equal(again, results)


def _type_of(operand):
    if isinstance(operand, Opaque):
        return dtypes.BY_NAME[operand.theirs.dtype.name]
    return dtype_of(operand.dtype)


def _holds_objects(operand):
    """Whether this is a resource or a variant."""
    return operand.dtype.hasobject and not all(isinstance(item, bytes) for item in operand.flat)


def _is_opaque(tensor):
    return getattr(tensor.dtype, "name", None) in ("resource", "variant")


def _lacks_kernel(error):
    phrases = (
        "Could not find device for node",
        "No OpKernel",
        "not in the list of allowed values",
        "The input data type is not supported",
        "No WhereOp available",
    )
    return any(phrase in str(error) for phrase in phrases)


def _compare_codes(ours, theirs, described):
    """TensorFlow's Python layer raises errors without a code, for what it checks itself."""
    code = ours.code if isinstance(ours, KernelError) else "InvalidArgument"
    wanted = type(theirs).__name__.removesuffix("Error")
    # For TruncateDiv and TruncateMod by zero, TensorFlow reports an internal error of its own.
    if hasattr(theirs, "error_code") and "Unexpected error in binary operator" not in str(theirs):
        assert code == wanted, f"{described} failed with {ours!r}, and not {theirs!r}"


def _compare(result, wanted, tolerance, compare):
    assert isinstance(result, np.ndarray | np.generic), f"{result!r} is not a tensor"
    assert result.shape == tuple(wanted.shape), f"shape {result.shape}, not {wanted.shape}"
    if _is_opaque(wanted):
        assert result.dtype.hasobject
        return
    name = wanted.dtype.name
    storage = wanted.dtype if isinstance(wanted.dtype, np.dtype) else dtypes.BY_NAME[name].numpy
    wanted = np.array(wanted.numpy() if hasattr(wanted, "numpy") else wanted, storage)
    assert result.dtype == storage, f"dtype {result.dtype}, not {storage}"
    if compare is not None:
        compare(result, wanted)
    elif storage.kind in "iubO":
        assert result.tolist() == wanted.tolist(), f"{result!r}, not {wanted!r}"
    else:
        tolerance = max(tolerance or 0, TOLERANCES.get(name, 1e-11))
        wide = np.complex128 if storage.kind == "c" else np.float64
        with np.errstate(invalid="ignore"):
            np.testing.assert_allclose(
                result.astype(wide), wanted.astype(wide), tolerance, tolerance
            )
