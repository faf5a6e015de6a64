"""Loops, branches and lists in machine code."""

import threading

import numpy as np
import pytest

from asyncrt.native.executable import Board
from asyncrt.native.graph import Unsupported
from tests.native.support import (
    ONE,
    UNKNOWN,
    ZERO,
    Compiled,
    Writer,
    numbers,
    program,
    recurrence,
    targets,
)


@pytest.mark.parametrize("reads_back", [False, True])
@pytest.mark.parametrize("batch", [1, 7])
def test_a_loop_runs_as_often_as_the_data_says(batch, reads_back):
    x, state = numbers(6, batch, 3), numbers(batch, 20)
    for target in targets()[:2]:
        compiled = Compiled(recurrence(6, reads_back), [x, np.array(4, np.int32), state], target)
        for count in (1, 4, 6):
            compiled.check(x, np.array(count, np.int32), state)
        assert compiled.native(x, np.array(7, np.int32), state) is None


def test_a_heavy_arm_is_not_run_by_a_caller_that_cannot_wait():
    light, heavy, main = Writer(1, "light"), Writer(1, "heavy"), Writer(2)
    arms = heavy.function(heavy.op("MatMul", 0, 0)), light.function(light.op("Neg", 0))
    x = numbers(200, 200)
    compiled = Compiled(
        program(*arms, main.function(main.cond("heavy", "light", 0, 1))), [np.array(False), x]
    )
    assert compiled.executable.run([np.array(False), x], fuel=40_000) is not None
    assert compiled.executable.run([np.array(True), x], fuel=40_000) is None


def counting(step):
    """A loop whose state, after the counter, is replaced by `step(writer, a, b)`."""
    body = Writer(3, "body")
    following = body.op("Sub", 0, ONE)
    returns = following, *step(body, 1, 2), body.predicate(following)
    main = Writer(3)
    return program(body.function(*returns), main.function(*main.loop("body", 0, 0, 1, 2)))


@pytest.mark.parametrize(
    "step",
    [
        lambda w, a, b: (b, a),
        lambda w, a, b: (b, w.op("AddV2", a, b)),
        lambda w, a, b: (w.op("Transpose", a, np.int32([1, 0])), a),
        lambda w, a, b: (same := w.op("Neg", b), same),
    ],
)
def test_a_loops_state_changes_all_at_once(step):
    a, b = numbers(5, 5), numbers(5, 5) ** 2
    compiled = Compiled(counting(step), [np.array(2, np.int32), a, b])
    for count in range(4):
        compiled.check(np.array(count, np.int32), a, b)


def test_a_loop_whose_shapes_change_is_refused():
    source = counting(lambda w, a, b: (w.op("ConcatV2", a, b, ZERO, N=2), b))
    with pytest.raises(Unsupported, match="a shape changes in a loop"):
        Compiled(source, [np.array(2, np.int32), numbers(2), numbers(2)])


def test_a_long_loop_can_be_stopped():
    compiled = Compiled(
        counting(lambda w, a, b: (b, a)), [np.array(2, np.int32), *[numbers(9999)] * 2]
    )
    board = Board()
    threading.Thread(target=board.stop).start()
    assert compiled.executable.run([UNKNOWN, *[numbers(9999)] * 2], board) is None


def branching(rare):
    usual, other, main = Writer(1, "usual"), Writer(1, "other"), Writer(2)
    return program(
        usual.function(usual.op("Exp", 0)),
        other.function(rare(other)),
        main.function(main.op("Neg", main.cond("usual", "other", 0, 1))),
    )


def test_a_branch_takes_either_arm():
    x = numbers(3, 3)
    compiled = Compiled(branching(lambda w: w.op("MatMul", 0, 0)), [np.array(True), x])
    compiled.check(np.array(True), x)
    compiled.check(np.array(False), x)


@pytest.mark.parametrize(
    "rare",
    [
        lambda w: w.op("Acos", 0),
        lambda w: w.op("Sum", 0, ZERO),
        lambda w: w.op("Reshape", 0, np.int32([4])),
    ],
    ids=["no lowering", "another shape", "an error"],
)
def test_an_arm_that_cannot_be_compiled_bails_out(rare):
    x = numbers(3, 3)
    compiled = Compiled(branching(rare), [np.array(True), x])
    compiled.check(np.array(True), x)
    assert compiled.native(np.array(False), x) is None
