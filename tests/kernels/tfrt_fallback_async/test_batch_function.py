import asyncio

import numpy as np
import pytest

import asyncrt
from asyncrt import KernelError, ProgramError
from tests.kernels.tfrt_fallback_async.programs import floats, listed, load

FOREVER = "batch_timeout_micros = 60000000"
AT_ONCE = "batch_timeout_micros = 0"


@pytest.fixture
def batches():
    """What each call of the batched function was given."""
    seen = []

    @asyncrt.kernel(name="tf.TestRecord", cost=1)
    def record(x):
        if (x.numpy() < 0).any():
            raise ValueError("negative")
        seen.append(listed(x))
        return x

    return seen


def batched(attributes, op="Mul"):
    text = f"""
    func.func @scale(%ch: !ch, %x: !t, %factor: !t) -> (!ch, !t) {{
      %seen = "tf.TestRecord"(%x) : 1
      %y = "tf.{op}"(%seen, %factor) : 1
      tfrt.return %ch, %y : !ch, !t
    }}
    func.func @f(%x: !t, %factor: !t) -> !t {{
      %y = fb.batch_function device("/CPU:0") @scale(%x, %factor)
        {{Tin = [f32], Tcaptured = [f32], num_batch_threads = 1, {attributes}}} : 1
      tfrt.return %y : !t
    }}
    """
    return load(text)["f"]


async def together(function, *tensors):
    calls = [function(tensor, np.float32(10)) for tensor in tensors]
    results = await asyncio.gather(*calls, return_exceptions=True)
    return [r if isinstance(r, Exception) else listed(r) for r in results]


async def test_requests_share_a_call_and_get_their_own_rows(batches, tier):
    function = batched(f"max_batch_size = 3, {FOREVER}")
    assert await together(function, floats(1, 2), floats(3)) == [[10, 20], [30]]
    assert batches == [[1, 2, 3]]


async def test_requests_are_grouped_by_the_shape_of_a_row(batches, tier):
    function = batched(f"max_batch_size = 2, {FOREVER}")
    await together(function, floats([1]), floats([2, 3]), floats([4]), floats([5, 6]))
    assert sorted(batches) == [[[1], [4]], [[2, 3], [5, 6]]]


async def test_requests_that_capture_different_values_do_not_mix(batches, tier):
    function = batched(f"max_batch_size = 2, {FOREVER}")
    calls = [function(floats(1), np.float32(factor)) for factor in (2, 3, 2, 3)]
    assert list(map(listed, await asyncio.gather(*calls))) == [[2], [3], [2], [3]]


async def test_batch_is_padded_to_an_allowed_size(batches, tier):
    function = batched(f"max_batch_size = 8, allowed_batch_sizes = [2, 4, 8], {AT_ONCE}")
    assert await together(function, floats(1, 2, 3)) == [[10, 20, 30]]
    assert batches == [[1, 2, 3, 1]]


async def test_padding_can_be_disabled(batches, tier):
    sizes = "max_batch_size = 4, allowed_batch_sizes = [4]"
    function = batched(f"{sizes}, disable_padding = true, {AT_ONCE}")
    assert await together(function, floats(1, 2, 3)) == [[10, 20, 30]]
    assert batches == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("first", "second", "wanted"),
    [
        ('shared_name = "q"', 'shared_name = "q"', [[1, 2]]),
        ('shared_name = "q"', 'shared_name = "r"', [[1], [2]]),
        ('shared_name = "q"', 'shared_name = "q", container = "c"', [[1], [2]]),
        ('shared_name = ""', 'shared_name = ""', [[1], [2]]),
    ],
)
async def test_ops_of_one_name_share_a_queue(first, second, wanted, batches, tier):
    timeout = FOREVER if len(wanted) == 1 else AT_ONCE
    options = f"Tin = [f32], max_batch_size = 2, {timeout}"
    text = f"""
    func.func @note(%x: !t) -> !t {{
      %y = "tf.TestRecord"(%x) : 1
      tfrt.return %y : !t
    }}
    func.func @f(%a: !t, %b: !t) -> (!t, !t) {{
      %c = fb.batch_function device("/CPU:0") @note(%a) {{{options}, {first}}} : 1
      %d = fb.batch_function device("/CPU:0") @note(%b) {{{options}, {second}}} : 1
      tfrt.return %c, %d : !t, !t
    }}
    """
    assert list(map(listed, await load(text)["f"](floats(1), floats(2)))) == [[1], [2]]
    assert sorted(map(sorted, batches)) == wanted


async def test_large_request_is_split_where_that_is_enabled(batches, tier):
    sizes = "max_batch_size = 8, allowed_batch_sizes = [2], enable_large_batch_splitting = true"
    assert await together(batched(f"{sizes}, {AT_ONCE}"), floats(1, 2, 3)) == [[10, 20, 30]]
    assert batches == [[1, 2], [3, 3]]


async def test_request_with_no_rows_gets_none(batches, tier):
    assert await together(batched(f"max_batch_size = 2, {AT_ONCE}"), floats()) == [[]]


async def test_bad_request_fails_alone(batches, tier):
    function = batched(f"max_batch_size = 3, {FOREVER}")
    first, bad, last = await together(function, floats(1), floats(-1), floats(2))
    assert (first, last) == ([10], [20])
    assert "negative" in str(bad)


@pytest.mark.parametrize(
    ("tensor", "message"),
    [(floats(1, 2, 3), "Task size 3 is larger"), (np.float32(1), "at least one dimension")],
)
async def test_request_that_cannot_be_batched_fails(batches, tensor, message, tier):
    with pytest.raises(KernelError, match=message):
        await batched(f"max_batch_size = 2, {AT_ONCE}")(tensor, np.float32(1))


async def test_result_without_a_row_for_each_input_fails(batches, tier):
    with pytest.raises(KernelError, match=r"batch of 2 rows gave a result of shape \[\]"):
        await batched(f"max_batch_size = 2, {AT_ONCE}", "Sum")(floats(1, 2), np.int32(0))


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        (AT_ONCE, "max_batch_size must be"),
        (f"max_batch_size = 4, allowed_batch_sizes = [4, 2], {AT_ONCE}", "increasing"),
        (f"max_batch_size = 4, allowed_batch_sizes = [2], {AT_ONCE}", "must equal"),
        (f"max_batch_size = 4, speed = 1, {AT_ONCE}", "unknown attribute 'speed'"),
    ],
)
def test_bad_attributes_are_refused(batches, attributes, message):
    with pytest.raises(ProgramError, match=message):
        batched(attributes)
