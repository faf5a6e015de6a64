import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from asyncrt import KernelError
from asyncrt_kernels.tf.support import FLOAT32, INT32
from tests.kernels.tf.direct import run_op


def variable(resources, value=None, name="v"):
    handle = run_op("VarHandleOp", resources, dtype=FLOAT32, shared_name=name)
    if value is not None:
        run_op("AssignVariableOp", resource=handle, value=np.float32(value))
    return handle


def read(handle, dtype=FLOAT32):
    return run_op("ReadVariableOp", resource=handle, dtype=dtype)


def test_name_means_one_variable_within_one_program():
    resources = {}
    variable(resources, [1])
    assert read(variable(resources)).tolist() == [1]
    for other in (variable({}), variable(resources, name="w")):
        with pytest.raises(KernelError, match="has not been initialized"):
            read(other)


def test_variable_keeps_its_dtype():
    with pytest.raises(ValueError, match="holds float32, not int32"):
        read(variable({}, [1]), INT32)


def test_value_that_was_read_never_changes():
    handle = variable({}, [1, 2])
    before = read(handle)
    run_op("ResourceScatterAdd", resource=handle, indices=np.int32([0, 0]), updates=np.float32(5))
    between = read(handle)
    run_op("ResourceScatterUpdate", resource=handle, indices=np.int32(1), updates=np.float32(0))
    assert [value.tolist() for value in (before, between, read(handle))] == [
        [1, 2],
        [11, 2],
        [11, 0],
    ]
    assert not between.flags.writeable


def test_failed_scatter_changes_nothing():
    handle = variable({}, [1, 2])
    with pytest.raises(ValueError, match=r"indices\[1\] = -1"):
        run_op(
            "ResourceScatterAdd", resource=handle, indices=np.int32([0, -1]), updates=np.float32(1)
        )
    assert read(handle).tolist() == [1, 2]


def test_references_of_tensorflow_1_are_handles():
    ref = run_op("VariableV2", {}, dtype=FLOAT32, shape=(1,), shared_name="v")
    ref = run_op("Assign", ref=ref, value=np.float32([5]))
    assert read(run_op("AssignSub", ref=ref, value=np.float32([2]))).tolist() == [3]


def test_updates_are_atomic_and_reads_are_whole_across_threads():
    ones, rounds = np.ones(5000, np.float32), 50
    handle, everywhere = variable({}, 0 * ones), np.arange(ones.size)

    def work(_):
        for _ in range(rounds):
            run_op("AssignAddVariableOp", resource=handle, value=ones)
            run_op("ResourceScatterAdd", resource=handle, indices=everywhere, updates=ones)
            assert np.ptp(read(handle)) == 0

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert (read(handle) == 4 * 2 * rounds).all()
