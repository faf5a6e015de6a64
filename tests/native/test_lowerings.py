"""Each lowering against its op's NumPy body, on the calls that are made up for TensorFlow's.

`ASYNCRT_TEST_TRIALS=20` runs twenty times as many.
"""

import contextlib
import importlib
import pkgutil
from unittest import mock

import numpy as np
import pytest

from asyncrt.compiler.regions.tracing import SampleFailed, trace
from asyncrt.native.graph import Unsupported
from asyncrt.registry import dtypes
from asyncrt.registry.tf_ops import NATIVE_DTYPES, all_ops, find_lowering, find_op
from tests.kernels.tf import cases
from tests.kernels.tf.direct import result_count, run_op, split_arguments
from tests.kernels.tf.harness import CASES, Trial
from tests.native.support import TRIALS, Compiled, Writer, assert_close, general, program, targets

for module in pkgutil.iter_modules(cases.__path__):
    importlib.import_module(f"{cases.__name__}.{module.name}")

# Lists cannot be a region's operands, so `test_control_flow.py` has those ops.
LOWERED = [
    name
    for name, op in all_ops().items()
    if find_lowering(name) and op.inputs and not name.startswith("TensorList")
]


class Done(Exception):
    pass


class RawOps:
    """Stands in for TensorFlow's, where a case needs a forward op to make up its operands."""

    def __getattr__(self, name):
        return lambda **arguments: mock.Mock(numpy=lambda: run_op(name, **arguments))


class NativeTrial(Trial):
    def __init__(self, name, seed, target):
        super().__init__(mock.MagicMock(raw_ops=RawOps(), constant=np.asarray), name, seed)
        self.target = target
        self.compared = False

    def dtype(self, among="T"):
        names = self.op.allowed.get(among, NATIVE_DTYPES) if isinstance(among, str) else among
        names = (set(names) & NATIVE_DTYPES) or names
        return super().dtype({"float32"} if "float32" in names and self.chance() else names)

    def shape(self, min_rank=0, max_rank=4, *, empty=True):
        """One axis may be long enough for several vectors and a remainder."""
        shape = list(super().shape(min_rank, max_rank, empty=empty and self.chance(0.1)))
        if shape and self.chance(0.6):
            shape[self.choice(-1, self.integer(0, len(shape) - 1))] = self.integer(5, 70)
        return tuple(shape)

    def call(self, op_name, /, *, tolerance=None, reference=None, compare=None, **arguments):
        op, lowering = find_op(op_name), find_lowering(op_name)
        operands, attributes = split_arguments(op, arguments)
        operands = list(map(np.asarray, operands))
        types = [(k, v) for k, v in attributes.items() if isinstance(v, dtypes.DType)]
        native = all(x.dtype.name in NATIVE_DTYPES for x in operands)
        if lowering and native and all(lowering.accepts(*pair) for pair in types):
            self._compare(op, operands, attributes, max(tolerance or 0, 2e-5))
        raise Done

    def _compare(self, op, operands, attributes, tolerance):
        varying = [i for i in range(len(operands)) if self.chance(0.6)] or [0]
        writer, count = Writer(len(varying)), result_count(op, attributes)
        given = [varying.index(i) if i in varying else x for i, x in enumerate(operands)]
        if "shape" in attributes:
            attributes["shape"] = attributes["shape"] or ()
        results = writer.op(op.name, *given, results=count, **attributes)
        source = program(writer.function(*([results] if count == 1 else results)))
        samples = [operands[i] for i in varying]
        try:
            compiled = Compiled(
                source, samples, self.target, general() if self.chance(0.3) else None
            )
        except (Unsupported, ValueError):
            return
        except Exception as error:
            error.add_note(f"{op.name} of {operands} with {attributes}")
            raise
        # Other values may make the op fail, or change a shape. Then the code must bail out.
        shuffled = [
            self.rng.permuted(x) + x.dtype.type(self.chance(0.3)) if x.ndim else x for x in samples
        ]
        for values in (samples, shuffled):
            if (results := compiled.native(*values)) is not None:
                try:
                    assert_close(results, trace(compiled.plan, values)[1], tolerance)
                except (AssertionError, SampleFailed) as error:
                    error.add_note(f"{op.name} of {operands}, {varying} as {values}, {attributes}")
                    raise
                self.compared = True


@pytest.mark.parametrize("name", LOWERED)
def test_a_lowering_agrees_with_numpy(name):
    available, compared = targets(), 0
    for seed in range(60 * TRIALS):
        generate, _ = CASES[name][seed % len(CASES[name])]
        trial = NativeTrial(name, seed, available[compared % len(available)])
        with contextlib.suppress(Done):
            generate(trial)
        compared += trial.compared
        if compared == 3 * TRIALS:
            break
    assert compared >= 2 * TRIALS
