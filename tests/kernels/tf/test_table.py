import runpy

import pytest

from asyncrt.registry.tf_ops import find_op, tf_op
from tests.support import ROOT


def test_manual_lists_the_ops_as_the_registry_has_them():
    script = runpy.run_path(str(ROOT / "docs" / "op_table.py"))
    written = script["PAGE"].read_text(encoding="utf-8").partition(script["MARKER"])[2]
    assert written == f"\n{script['tables']()}", "run python docs/op_table.py"


def test_outputs_are_found_by_name_where_one_is_a_list():
    assert find_op("Split").output_positions({"num_split": 3}) == {"output": range(3)}
    assert find_op("ConcatV2").input_positions({"N": 2}) == {
        "values": range(2),
        "axis": range(2, 3),
    }


def test_op_cannot_be_declared_twice():
    assert find_op("Neg") is not None
    with pytest.raises(ValueError, match="declared twice"):
        tf_op("Neg", "x: T -> y: T")(lambda site: abs)
