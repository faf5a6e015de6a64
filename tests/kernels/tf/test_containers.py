"""Lists, TensorArrays and tables, without TensorFlow."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asyncrt import KernelError
from asyncrt.registry import dtypes
from asyncrt_kernels.tf.tensor_list import Elements
from tests.kernels.tf.direct import run_op

INT32, INT64, STRING = (dtypes.BY_NAME[name] for name in ("int32", "int64", "string"))
SCALARS = {"element_shape": np.int32([]), "element_dtype": INT32}


def set_item(handle, index, value):
    return run_op(
        "TensorListSetItem", input_handle=handle, index=np.int32(index), item=np.int32(value)
    )


def test_changing_a_list_leaves_its_earlier_versions_as_they_were():
    empty = run_op("TensorListReserve", num_elements=np.int32(2), **SCALARS)
    first = set_item(empty, 0, 5)
    versions = [empty, first, set_item(first, 1, 6), set_item(first, 0, 7)]
    stacked = [run_op("TensorListStack", input_handle=v, **SCALARS).tolist() for v in versions]
    assert stacked == [[0, 0], [5, 0], [5, 6], [7, 0]]


@given(st.integers(0, 1100), st.lists(st.none() | st.integers(0, 1100), max_size=8))
def test_elements_behave_as_a_python_list(length, changes):
    expected = list(range(length))
    elements = Elements.of(expected)
    for index in changes:
        if index is not None:
            elements = elements.set(index, "set")
            expected = expected + [None] * (index + 1 - len(expected))
            expected[index] = "set"
        elif expected:
            elements, expected = elements.without_last(), expected[:-1]
    assert elements.items() == expected


def test_setting_an_element_does_not_copy_the_list():
    handle = run_op(
        "TensorListFromTensor", tensor=np.zeros(100_000, np.int32), element_shape=np.int32([])
    )
    tracemalloc.start()
    try:
        set_item(handle, 77_777, 1)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 100_000


@pytest.mark.parametrize("index", [-1, 2])
def test_a_list_index_out_of_range_fails(index):
    handle = run_op("TensorListReserve", num_elements=np.int32(2), **SCALARS)
    with pytest.raises(ValueError, match=f"no element {index} in a list of 2"):
        run_op("TensorListGetItem", input_handle=handle, index=np.int32(index), **SCALARS)


def test_an_element_of_a_tensor_array_is_written_once_and_read_once():
    handle, flow = run_op("TensorArrayV3", size=np.int32(1), dtype=INT32)
    place = {"handle": handle, "flow_in": flow, "index": np.int32(0)}
    run_op("TensorArrayWriteV3", value=np.int32(4), **place)
    with pytest.raises(ValueError, match="already been written"):
        run_op("TensorArrayWriteV3", value=np.int32(5), **place)
    assert run_op("TensorArrayReadV3", dtype=INT32, **place) == 4
    with pytest.raises(ValueError, match="clear_after_read"):
        run_op("TensorArrayReadV3", dtype=INT32, **place)


def vocabulary(resources):
    return run_op(
        "HashTableV2", resources, key_dtype=STRING, value_dtype=INT64, shared_name="words"
    )


def fill(table, path=b"", **attributes):
    filename = np.array(bytes(path), object)
    attributes |= {"key_index": -2, "value_index": -1}
    run_op("InitializeTableFromTextFileV2", table_handle=table, filename=filename, **attributes)


def find(table, *words):
    keys = np.array(words, object)
    return run_op("LookupTableFindV2", table_handle=table, keys=keys, default_value=np.int64(-1))


def test_a_table_is_shared_by_name_within_one_program_only():
    resources = {}
    fill(vocabulary(resources), contents="a\nb\n")
    assert find(vocabulary(resources), b"b", b"c").tolist() == [1, -1]
    with pytest.raises(KernelError, match="not initialized"):
        find(vocabulary({}), b"b")


def test_a_vocabulary_file_may_have_windows_line_endings(tmp_path):
    table, path = vocabulary({}), tmp_path / "my words.txt"
    with pytest.raises(ValueError, match=r"cannot read .*my words\.txt"):
        fill(table, path)
    path.write_bytes(b"a\r\nb c")
    fill(table, path)
    assert find(table, b"a", b"b c").tolist() == [0, 1]


@pytest.mark.parametrize(
    ("contents", "message"), [("a\n\nb", "line 2 .* is empty"), ("a\na", "two values: 0 and 1")]
)
def test_a_bad_vocabulary_is_refused(contents, message):
    with pytest.raises((ValueError, KernelError), match=message):
        fill(vocabulary({}), contents=contents)
