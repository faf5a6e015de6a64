"""Compiled code hands over to the interpreter with its own call's values, and only when it must."""

import asyncio
import re
import threading

import pytest

import asyncrt
from asyncrt import function, kernel, recover
from asyncrt.compiler.interface import Activation, Turn
from asyncrt.runtime.core.frame import Frame
from tests.runtime.support import Boom, func, inline, later, load, op, outcomes, wait

SHARED = Boom("shared")


def compiled(python):
    return asyncrt.Runtime(compile="always").load(function(python))


class Reraised:
    """While one call unwinds, a call on another thread raises the same exception to its end."""

    def __init__(self):
        self.other_result = None
        account = kernel(cost=1)(lambda user: f"account of {user}")
        extras = kernel(cost=1)(self._extras)
        self.handle = lambda user: [account(user), recover(extras(user), default=None)]

    def _extras(self, user):
        try:
            raise SHARED.with_traceback(None)
        finally:
            if user == "a":
                other = threading.Thread(target=lambda: asyncio.run(self._call_other()))
                other.start()
                other.join()

    async def _call_other(self):
        self.other_result = await self.function("b")


@pytest.mark.parametrize(
    "around",
    [
        lambda handle, user: handle(user),
        lambda handle, user: asyncrt.cond(user, handle, handle, user),
        lambda handle, user: handle(kernel(asyncio.sleep)(0, user)),
        lambda handle, user: asyncrt.while_loop(
            lambda s: s[0], lambda s: (False, handle(s[1])), (True, user)
        )[1],
    ],
    ids=["flat", "plain call", "segment", "loop"],
)
async def test_a_shared_exception_brings_no_other_calls_values(around):
    scene = Reraised()
    scene.function = compiled(lambda user: around(scene.handle, user))
    assert await scene.function("a") == ["account of a", None]
    assert scene.other_result == ["account of b", None]


async def test_nor_does_one_that_still_lists_an_older_call():
    failed = asyncio.get_running_loop().create_future()
    failed.set_exception(Boom())
    cached = kernel(cost=1)(asyncio.Future.result)  # It raises from C, with no frame of its own.
    traced = compiled(lambda x: asyncrt.cond(x, lambda: [x, recover(cached(failed))], lambda: 0))
    assert [await traced(x) for x in (1, 2, 3)] == [[1, None], [2, None], [3, None]]


@pytest.fixture
def interpreted(monkeypatch):
    """The labels of the steps that the interpreter has dispatched."""
    labels, dispatch = [], Frame._dispatch
    monkeypatch.setattr(
        Frame, "_dispatch", lambda self, step, *_: labels.append(step.label) or dispatch(self, step)
    )
    return labels


async def test_threads_batches_maps_and_costly_kernels_all_run_in_segments(stage, interpreted):
    costly = kernel(cost=200)(inline.__wrapped__)
    timed = kernel(timeout=60, max_concurrency=2)(later.__wrapped__)
    model = asyncrt.batched(max_batch_size=1)(lambda xs: xs)
    write = kernel(effect=True)(inline.__wrapped__)

    def request(x):
        items = asyncrt.map(timed, [x, recover(later(x))], limit=1)
        return write(costly(model(kernel(sum)(items))))

    assert await compiled(request)(0) == 5
    assert interpreted == []


async def test_a_recovered_error_leaves_the_later_segments_compiled(stage, interpreted):
    traced = compiled(lambda: inline(later(recover(later(tag="bad"), default=0))))
    assert await traced() == 2
    assert interpreted == ["py.recover", "t.later"]


async def test_a_value_that_turns_out_late_holds_back_only_its_readers(stage):
    def request():
        late, other = recover(inline(tag="bad"), handler=lambda e: wait(tag="handler")), later()
        return inline(late, other, tag="reader"), inline(other, tag="free")

    reader, free = compiled(request).execute()
    assert await free == 2 and "reader" not in stage.ran
    stage.release("handler")
    assert await reader == 3


async def test_an_integer_that_crosses_segments_unwrapped_is_wrapped_for_the_interpreter(stage):
    lines = ["%a = tfrt.add.i32 %x, %x", op("bad", "later"), "%b = tfrt.add.i32 %a, %bad"]
    lines += [op("one", "later"), "%c = tfrt.add.i32 %a, %one", "%d = tfrt.add.i32 %c, %b"]
    c, d = await outcomes(load(func("x", "c d", *lines), compile="always").execute(2**30))
    assert c == 1 - 2**31 and isinstance(d, Boom)


async def test_generated_code_uses_only_the_declared_interface(stage, monkeypatch, capsys):
    monkeypatch.setenv("ASYNCRT_DUMP_CODE", "1")

    def request(x):
        shared = inline(x)
        return inline(later(shared), shared), inline(later(x), shared)

    await compiled(request)(0)
    source = capsys.readouterr().err
    for name, protocol in (("frame", Activation), ("turn", Turn)):
        declared = {*protocol.__annotations__, *vars(protocol)}
        assert set() < set(re.findall(rf"\b{name}\.(\w+)", source)) <= declared


def test_a_linked_plan_cannot_change():
    plan = load(func("x", "y", "%y = tfrt.add.i32 %x, %x"))._plan
    for frozen, name in ((plan, "flat"), (plan.steps[0], "cost")):
        with pytest.raises(AttributeError, match="linked"):
            setattr(frozen, name, 0)
