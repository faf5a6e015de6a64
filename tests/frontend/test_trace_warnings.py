"""Python that a trace cannot honour gives one `TraceWarning`, and sound code gives none.

In each trap, the line that the warning must name ends in `# here`.
"""

import collections.abc
import contextlib
import dataclasses
import functools
import inspect
import logging
import sys
import threading
import types
import warnings

import numpy as np
import pytest

import asyncrt
from asyncrt import TraceWarning, cond, kernel, recover
from tests.frontend.support import add, bound, echo

TRAPS, SOUND = {}, []
SHARED = {"hits": 0}
NOTHING = None
lock = threading.Lock()
log = logging.Logger("formats at once")
log.addHandler(logging.StreamHandler())


def trap(remedy):
    return lambda body: TRAPS.setdefault(body, remedy) and body


def sound(body):
    SOUND.append(body)
    return body


@kernel(cost=1)
def count(target, _):
    target["hits"] += 1


@kernel(cost=1)
def collect(item, *, into):
    into.append(item)


@dataclasses.dataclass
class Reply:
    score: object
    tags: list = dataclasses.field(default_factory=list)


@trap("asyncrt.cond")
def result_is_none(x):
    return 0 if add(x) is None else 1  # here


@trap("asyncrt.cond")
def argument_is_not_none(x):
    given = x is not None  # here
    return given


@trap("asyncrt.cond")
def is_on_the_right(x):
    return True is echo(x)  # here


@trap("asyncrt.cond")
def is_in_a_helper(x):
    def missing(value):
        return value is None  # here

    return missing(1), missing(add(x)), missing(x)


@trap("asyncrt.cond")
def is_of_an_item_of_a_plain_dict(x):
    found = {"user": add(x)}
    return found["user"] is None, found  # here


@trap("asyncrt.cond")
def is_of_a_get(x):
    found = {"user": add(x)}
    return found.get("user") is None, found  # here


@trap("asyncrt.cond")
def is_of_a_field(x):
    reply = Reply(x)
    return reply.score is None  # here


@trap("asyncrt.cond")
def is_of_a_traced_attribute(x):
    return x.real is NOTHING  # here


@trap("asyncrt.cond")
def is_in_a_comprehension(x):
    return [value for value in [add(x)] if value is not None]  # here


@trap("asyncrt.cond")
def is_after_a_walrus(x):
    if (y := add(x)) is None:  # here
        return 0
    return y


@trap("asyncrt.cond")
def is_in_a_branch(x):
    return cond(x, lambda: x is None, lambda: 0)  # here


@trap("isinstance")
def instance(x):
    return isinstance(x, int | str)  # here


@trap("isinstance")
def abstract_instance(x):
    return isinstance(add(x), collections.abc.Mapping)  # here


@trap("`type`")
def exact_type(x):
    return type(x) is int  # here


@trap("`hasattr`")
def has_attribute(x):
    return hasattr(x, "real")  # here


@trap("`hasattr`")
def has_special_attribute(x):
    return hasattr(add(x), "__len__")  # here


@trap("default")
def attribute_or_default(x):
    return getattr(x, "real", 0)  # here


@trap("`match`")
def match_classes(x):
    match add(x):
        case int():  # here
            return 1
        case str() | None | [_]:
            return 2


@trap("`match`")
def match_shapes(x):
    match x:
        case {"kind": _}:  # here
            return 1
        case [_, _] | int():
            return 2


@trap("case None")
def match_none(x):
    match x:
        case None:  # here
            return 1
        case int():
            return 2


@trap("case None")
def match_in_a_tuple(x):
    match 1, x:
        case _, None:  # here
            return 1


@trap("look it up inside")
def in_a_set(x):
    return x in {1, 2}  # here


@trap("look it up inside")
def key_of_a_table(x):
    return SHARED.get(x, 0)  # here


@trap("build the text")
def formatted(x):
    return f"{x!r} and {[x]}"  # here


@trap("build the text")
def logged(x):
    log.warning("got %s", x)  # here


@trap("build the text")
def logged_at_a_level_that_is_off(x):
    logging.getLogger("quiet").debug("got %s", add(x))  # here


@trap("asyncrt.cond")
def is_of_items_of_which_one_is_none(x):
    return [0 if value is None else value for value in (None, add(x))]  # here


@trap("asyncrt.recover")
def try_except(x):
    try:
        y = add(x)  # here
        return [add(y) for _ in range(2)]
    except ValueError:
        return 0


@trap("asyncrt.recover")
def try_around_a_comprehension(x):
    try:
        return [add(x) for _ in range(2)]  # here
    except ValueError:
        return 0


@trap("asyncrt.recover")
def try_around_an_attribute(x):
    try:
        return x.real  # here
    except AttributeError:
        return 0


@trap("submit")
def try_finally_around_a_helper(x):
    def helper():
        return add(x)

    try:
        return helper()  # here
    finally:
        pass


@trap("move it into the kernel")
def with_a_lock(x):
    with lock:
        return add(add(x))  # here


@trap("move it into the kernel")
def context_as_a_decorator(x):
    return contextlib.contextmanager(lambda: (yield))()(add)(x)  # here


@trap("copy it")
def changed_literal(x):
    return count({"hits": 0}, x)  # here


@trap("copy it")
def changed_inside_a_literal(x):
    append = kernel(lambda reply, item: reply[0].tags.append(item))
    return append((Reply(0),), x)  # here


@trap("copy it")
def changed_attribute(x):
    return collect(x, into=[])  # here


@trap("copy it")
def changed_array(x):
    return kernel(lambda total, x: total.__iadd__(x))(np.zeros(2), x)  # here


@trap("pass a copy")
def changed_after_it_was_passed(x):
    page = {"number": 1}
    first = echo(page)  # here
    page["number"] = 2
    return first, echo(page)


@trap("asyncrt.map")
def generator_result(x):
    numbers = (add(x, step) for step in range(2))
    return numbers  # here


@trap("asyncrt.map")  # here
def generator_function(x):
    yield add(x)


@trap("asyncrt.map")
def iterator_operand(x):
    return kernel(lambda items: list(items))(zip("ab", "cd", strict=True))  # here


@trap("with @kernel")
def coroutine_result(x):
    async def undeclared(value):
        return value

    value = add(x)
    return {"value": undeclared(value)}  # here


@trap("effect=True")
def unused(x):
    add(add(x)).real  # noqa: B018  # here


@trap("effect=True")
def unused_in_a_map(x):
    asyncrt.map(
        lambda item: add(item),  # here
        [x],
    )


@sound
def questions_about_constants(x):
    scale = SHARED.get("scale")
    if scale is None and isinstance(SHARED, dict) and not hasattr(SHARED, "real"):
        scale = add(x)
    match NOTHING:
        case None:
            return scale, f"{SHARED!r}", type(SHARED) is dict


@sound
def a_variable_that_is_not_set_yet(x):
    total = None
    for step in range(3):
        total = add(x, step) if total is None else add(total, step)
    return total


@sound
def an_omitted_argument(x):
    def scaled(value, by=None):
        if by is None:
            by = add(value)
        return add(value, by)

    return scaled(x)


@sound
def a_sentinel_for_an_omitted_argument(x):
    def scaled(by=...):
        return add(1) if by is ... else add(1, by)

    return scaled(), scaled(x)


@sound
def a_memo_of_traced_values(x):
    memo = {}
    for key in (x, add(x), x):
        if key not in memo:
            memo[key] = add(key)
    return memo.get(x), list(memo.values())


@sound
def structures(x):
    name = "real"
    reply = dataclasses.replace(Reply(0), score=x, tags=[getattr(x, name)])
    return reply, {x: 1}, functools.reduce(add, [x, x]), functools.partial(add, x)(1)


@sound
def blocks_beside_the_kernels(x):
    with lock:
        step = 1
    try:
        step = SHARED["step"]
    except KeyError as error:
        x = add(x, len(error.args))
    return [add(x, step) for _ in range(2)], list(add(x, step) for _ in range(2))  # noqa: C400


@sound
def literals_that_are_only_read(x):
    return echo({"a": [1, float("nan")]}), echo(np.ones(2)), recover(add(x), default=[])


@sound
def a_global_that_is_changed(x):
    return count(SHARED, x), kernel(lambda both, x: count(both[0], x))([SHARED], x)


@sound
def results_that_only_steer_or_are_ignored_on_purpose(x):
    recover(add(x))
    write = kernel(effect=True)(lambda value: None)
    cond(add(x), lambda: write(add(x)), lambda: None)
    asyncrt.map(write, [add(x)])
    return kernel(results=2)(divmod)(x, 2)[0]


@sound
def a_long_computation(x):
    return add(x, sum(1 for step in range(100_000) if step is not None))


async def warnings_of(body):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        traced = bound(body)
        for x in range(3):
            await traced(x)
    return caught


@pytest.mark.parametrize("body", TRAPS)
async def test_a_trap_gives_one_warning_with_the_line_and_the_remedy(body):
    lines, first = inspect.getsourcelines(body)
    (line,) = [number for number, text in enumerate(lines, first) if text.endswith("# here\n")]
    (warning,) = await warnings_of(body)
    assert (warning.category, warning.filename, warning.lineno) == (TraceWarning, __file__, line)
    assert str(warning.message).startswith(f"{__file__}:{line}: ")
    assert TRAPS[body] in str(warning.message)


@pytest.mark.parametrize("body", SOUND)
async def test_sound_code_gives_none(body):
    assert [str(warning.message) for warning in await warnings_of(body)] == []


@pytest.mark.parametrize("body", [result_is_none, changed_literal])
async def test_the_filter_error_fails_the_call(body, tier):
    with warnings.catch_warnings(), pytest.raises(TraceWarning):
        warnings.simplefilter("error")
        await bound(body)(1)


async def test_a_literal_stays_shared_and_a_late_change_is_found(tier):
    note = kernel(cost=1)(lambda seen, x: len(seen) if x != 50 else seen.append(x))
    traced = bound(lambda x: note([], x))
    with pytest.warns(TraceWarning, match="changed a list"):
        assert [await traced(x) for x in range(100)][-1] == 1


def test_a_long_function_is_followed_too():
    assignments = "".join(f"    v{index} = {index}.5\n" for index in range(300))
    namespace = {}
    exec(f"def body(x):\n{assignments}    y = x\n    return y is None", namespace)
    with pytest.warns(TraceWarning, match="<string>:303"):
        bound(namespace["body"])


def test_a_debugger_keeps_its_events():
    lines = []

    def hook(frame, event, argument):
        if frame.f_code is argument_is_not_none.__code__ and event == "line":
            lines.append(frame.f_lineno - frame.f_code.co_firstlineno)
        return hook

    earlier = sys.gettrace()
    sys.settrace(hook)
    try:
        with pytest.warns(TraceWarning):
            bound(argument_is_not_none)
        assert sys.gettrace() is hook
    finally:
        sys.settrace(earlier)
    assert lines == [2, 3]


class Slotted:
    __slots__ = ("value",)

    def __init__(self, value):
        self.value = value


def filled_later(x):
    values = []
    result = echo(values)
    values.append(x)
    return result


def in_an_array(x):
    array = np.empty(1, object)
    array[0] = [x]
    return array


@pytest.mark.parametrize(
    "body",
    [
        lambda x: types.SimpleNamespace(score=add(x)),
        lambda x: echo([x, Slotted(x)]),
        lambda x: echo(collections.deque([x])),
        lambda x: echo(lambda: x),
        lambda x: kernel(lambda: x)(),
        lambda x: collect(1, into=Slotted(x)),
        lambda x: recover(add(x), default=ValueError(x)),
        filled_later,
        in_an_array,
    ],
)
def test_a_stand_in_that_would_reach_a_kernel_or_the_caller_is_refused(body):
    with pytest.raises(TypeError, match=f"^{__file__}:.*traced value"):
        bound(body)


async def test_a_generator_over_stand_ins_never_yields_one():
    with pytest.warns(TraceWarning):
        generator = await bound(lambda x: (value for value in [x]))(1)
    with pytest.raises(TypeError, match="build a list"):
        next(generator)


async def test_a_method_that_keeps_a_traced_value_on_self_still_runs():
    class Service:
        @kernel(cost=1)
        def double(self, x):
            return 2 * x

        @asyncrt.function
        def run(self, x):
            self.first = self.double(x)
            return self.double(self.first)

    with pytest.warns(TraceWarning, match="local variable") as caught:
        assert await Service().run(1) == 4
    assert len(caught) == 1
