"""`@function`: what plain Python becomes, and what it must not do."""

import copy
import dataclasses
import inspect
import pickle
import sys
import threading
from collections import namedtuple

import pytest

import asyncrt
from asyncrt import function, kernel
from tests.frontend.support import add, bound, echo
from tests.runtime.support import func, op, outcomes

pytestmark = pytest.mark.usefixtures("tier")


@dataclasses.dataclass(frozen=True)
class Pair:
    left: object
    right: object


Point = namedtuple("Point", "x y")


async def test_it_is_traced_once_and_keeps_its_signature():
    traces = []

    def total(a, b=2, *, c=3):
        """Adds."""
        traces.append(1)
        return add(add(b=a, a=b), c)

    traced = bound(total)
    assert [await traced(1), await traced(1, c=0), await traced(b=5, a=5)] == [6, 3, 13]
    assert traces == [1]
    assert inspect.signature(traced) == inspect.signature(total) and traced.__doc__ == "Adds."
    with pytest.raises(TypeError, match=r"total\(\): missing"):
        await traced()


async def test_structures_go_in_and_come_out():
    def rearrange(pair, rows):
        inner = echo({"k": [pair.left, (rows[0], 1)], rows[1]: None})
        return {"pair": Pair(inner, Point(add(pair.right), 0)), "rest": rows[pair.left :]}, []

    result = await bound(rearrange)(Pair(1, 2), ["a", "b"])
    assert result == (
        {"pair": Pair({"k": [1, ("a", 1)], "b": None}, Point(12, 0)), "rest": ["b"]},
        [],
    )


@pytest.mark.parametrize("value", [None, (), (1,), 0, "text"])
async def test_a_constant_result_comes_back_as_it_is(value):
    assert await bound(lambda: value)() == value


async def test_returned_containers_are_new_each_call_and_operands_are_shared():
    log = []
    append = kernel(cost=1, effect=True)(lambda target, item: target.append(item))
    traced = bound(lambda x: (append(log, x), {"items": []})[1])
    (await traced(1))["items"].append("spoiled")
    assert await traced(2) == {"items": []}
    assert log == [1, 2]


async def test_a_tuple_is_one_value_unless_results_says_otherwise():
    whole, split = kernel(cost=1)(divmod), kernel(cost=1, results=2)(divmod)

    def both(x):
        quotient, remainder = split(x, 4)
        return whole(x, 4), quotient, remainder

    assert await bound(both)(9) == ((2, 1), 2, 1)


async def test_a_missing_key_raises_pythons_own_error_at_the_users_line():
    with pytest.raises(KeyError) as raised:
        await bound(lambda row: row["absent"])({})
    assert f"{__file__}:{inspect.currentframe().f_lineno - 1}:" in raised.value.__notes__[0]


class Scaler:
    def __init__(self, factor):
        self.factor = factor

    @kernel(cost=1)
    def scale(self, x):
        return x * self.factor

    @function
    def run(self, x):
        return add(self.scale(x), self.factor)


async def test_methods_bind_to_their_own_instance():
    double = Scaler(2)
    assert await double.run(5) == 12
    for clone in (copy.copy(double), pickle.loads(pickle.dumps(double))):
        clone.factor = 3
        assert await clone.run(5) == 18
    assert await double.run(5) == 12


async def test_outside_a_trace_a_kernel_is_the_plain_function():
    assert (add(1), await echo(2), Scaler(2).scale(3)) == (11, 2, 6)
    assert pickle.loads(pickle.dumps(add)) is add


async def test_a_nested_function_is_inlined_so_it_is_not_strict(stage):
    inner = function(lambda slow, quick: (add(slow), add(quick)))
    late = asyncrt.AsyncValue()
    slow, quick = bound(lambda a, b: inner(a, b)).execute(late, 1)
    assert await quick == 11
    late.set_result(2)
    assert await slow == 12


async def test_a_loaded_function_is_called_like_a_kernel(stage):
    set_up = func("ch", "ch1", op("ch1", "later", "ch"), name="_tfrt_resource_init")
    loaded = asyncrt.load(asyncrt.parse(set_up + func("ch x", "ch y", op("y", "inline", "x"))))
    traced = bound(lambda x: add(loaded["main"](x=add(x))))
    assert await traced(1) == 22
    assert stage.ran == ["ch1", "y"]
    with pytest.raises(TypeError, match="input 'x' of main is i32"):
        await traced(0.5)


async def test_a_loaded_function_with_effects_takes_its_place_on_the_chain(stage):
    write = asyncrt.load(asyncrt.parse(func("ch", "ch1", op("ch1", "wait", "ch"))))["main"]
    after = kernel(effect=True, cost=1)(lambda: stage.note("after"))
    execution = bound(lambda: (write(), after())[1]).execute(asyncrt.ready_chain())
    await stage.started("ch1")
    assert stage.ran == ["ch1"]
    stage.release("ch1")
    await outcomes(execution)
    assert stage.ran == ["ch1", "after"]


@pytest.mark.parametrize(
    ("misuse", "fix"),
    [
        (lambda x: 1 if x else 2, "asyncrt.cond"),
        (lambda x: x == 1, "asyncrt.cond"),
        (lambda x: f"{x}", "inside a @kernel"),
        (lambda x: list(x), "asyncrt.map"),
        (lambda x: x + 1, "inside a @kernel"),
        (lambda x: x.lower(), "inside a @kernel"),
        (lambda x: kernel(lambda *, k: k)(k=x), "positional"),
        (lambda x: add(), "missing"),
        (lambda *x: x, "one parameter"),
    ],
)
def test_misusing_a_traced_value_shows_the_fix_and_the_line(misuse, fix):
    with pytest.raises(TypeError, match=fix) as raised:
        asyncrt.Runtime().load(function(misuse))
    assert str(raised.value).startswith(f"{__file__}:")


@pytest.mark.parametrize(
    "use",
    [
        lambda x: x[0],
        lambda x: x.name,
        bool,
        add,
        function(lambda x: x),
        lambda x: bound(lambda: add(x)),
    ],
)
def test_a_traced_value_is_useless_after_its_trace(use):
    leaked = []
    bound(lambda x: leaked.append(x))
    with pytest.raises(TypeError, match=r"after its trace ended.*return it"):
        use(leaked[0])


async def test_a_trace_holds_only_on_its_thread():
    seen = []

    def traced(x):
        thread = threading.Thread(target=lambda: seen.append(add(1)))
        thread.start()
        thread.join()
        return x

    assert await bound(traced)(3) == 3
    assert seen == [11]


def test_declarations_that_cannot_work_are_refused():
    with pytest.raises(ValueError, match="timeout"):
        kernel(timeout=-1)
    with pytest.raises(ValueError, match="built-in"):
        kernel(name="tfrt.add.i32")(add)
    with pytest.raises(TypeError, match="only inside"):
        asyncrt.recover(1)


async def test_an_async_kernel_can_itself_be_made_a_function():
    @kernel
    async def double(x):
        return 2 * x

    assert await bound(double)(2) == await bound(function(double))(2) == 4


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are lazy from Python 3.14")
async def test_annotations_may_name_what_is_never_imported():
    @kernel(cost=1)
    def less(a: Absent, *, than: int) -> Absent:  # noqa: F821
        return a < than

    def step(a: Absent, b: Absent) -> Absent:  # noqa: F821
        return add(a), b

    def count(a: Absent) -> Absent:  # noqa: F821
        return asyncrt.while_loop(lambda a, b: less(a, than=25), step, (a, 0))

    traced = bound(count)
    assert await traced(1) == (31, 0) and "Absent" in repr(traced)
