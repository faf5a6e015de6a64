"""Every op of the table against TensorFlow. `ASYNCRT_TEST_TRIALS=10` runs ten times as many."""

import contextlib
import importlib
import os
import pkgutil

import pytest

from asyncrt.registry import dtypes
from asyncrt.registry.tf_ops import Argument, all_ops
from tests.kernels.tf import cases
from tests.kernels.tf.harness import CASES, BothFailed, NoReference, Trial

for module in pkgutil.iter_modules(cases.__path__):
    importlib.import_module(f"{cases.__name__}.{module.name}")

OPS = all_ops()
every_op = pytest.mark.parametrize("name", OPS, ids=[f"{op.family}-{n}" for n, op in OPS.items()])
ALWAYS_FAIL = {"Placeholder"}


def test_every_op_has_a_case():
    assert sorted(CASES) == sorted(OPS)


@every_op
def test_op_agrees_with_tensorflow(tf, name):
    agreed = failed = 0
    for generate, trials in CASES[name]:
        for seed in range(trials * int(os.environ.get("ASYNCRT_TEST_TRIALS", "1"))):
            trial = Trial(tf, name, f"{generate.__name__}/{seed}")
            with contextlib.suppress(NoReference):
                try:
                    generate(trial)
                except BothFailed:
                    failed += 1
            agreed += name in trial.agreed
    if name in ALWAYS_FAIL:
        assert failed
    else:
        assert agreed > failed / 2, f"only {agreed} calls succeeded, and {failed} failed"


def declared(argument):
    """One of TensorFlow's `ArgDef`s as the table would have it. A reference is a resource."""
    if argument.is_ref:
        return Argument(argument.name, "resource")
    if argument.type_list_attr:
        return Argument(argument.name, argument.type_list_attr, argument.type_list_attr)
    type_ = argument.type_attr or dtypes.BY_NUMBER[argument.type].name
    return Argument(argument.name, type_, argument.number_attr or None)


def plain(value):
    """One of TensorFlow's `AttrValue`s as a binder would get it."""
    match value.WhichOneof("value"):
        case "s":
            return value.s.decode()
        case "f":
            return pytest.approx(value.f)
        case "type":
            return dtypes.BY_NUMBER.get(value.type)
        case "shape":
            return None if value.shape.unknown_rank else tuple(d.size for d in value.shape.dim)
        case "list":
            types = [dtypes.BY_NUMBER[number] for number in value.list.type]
            return (*value.list.i, *value.list.f, *(s.decode() for s in value.list.s), *types)
        case field:
            return getattr(value, field)


@every_op
def test_op_is_declared_as_in_tensorflow(tf, name):
    from tensorflow.python.framework import op_def_registry

    op, definition = OPS[name], op_def_registry.get(name)
    assert op.inputs == tuple(map(declared, definition.input_arg))
    assert op.outputs == tuple(map(declared, definition.output_arg))
    assert op.attribute_names >= {attribute.name for attribute in definition.attr}
    assert {*op.allowed, *(op.shaped_by or ())} <= op.attribute_names | {i.name for i in op.inputs}
    for attribute in definition.attr:
        if attribute.name in op.parameters and attribute.HasField("default_value"):
            assert op.defaults[attribute.name] == plain(attribute.default_value), attribute.name
