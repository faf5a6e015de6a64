"""Functions exported from TensorFlow here and now, against its own answers."""

import numpy as np
import pytest

from asyncrt import ProgramError
from tests.formats.tensorflow.support import load

pytestmark = pytest.mark.filterwarnings("ignore:::(keras|tensorflow)")
tf = pytest.importorskip("tensorflow")


def export(folder, function, x, options=None, **tracked):
    module = tf.Module()
    for name, value in tracked.items():
        setattr(module, name, value)
    module.function = tf.function(function, [tf.TensorSpec.from_tensor(tf.constant(x), "x")])
    tf.saved_model.save(module, str(folder), module.function, options)


def draws_after_uneven_work(x):
    def step(size):
        matrix = tf.ones([size, size])
        return tf.random.uniform([tf.cast(tf.reduce_min(matrix @ matrix) > 0, tf.int32)], seed=3)[0]

    return tf.map_fn(step, x, fn_output_signature=tf.float32, parallel_iterations=1)


def draws_in_a_branch(x):
    def step(size):
        is_late = tf.reduce_min(tf.ones([size, size]) @ tf.ones([size, size])) > 0
        return tf.cond(
            is_late, lambda: tf.random.categorical([[0.0] * 99], 1, seed=5), lambda: none
        )

    none = tf.zeros([1, 1], tf.int64)
    return tf.map_fn(step, x, fn_output_signature=tf.int64, parallel_iterations=1)


def draws_in_a_condition(x):
    def goes_on(count):
        return tf.random.uniform([], seed=7) < 0.8

    return tf.while_loop(goes_on, lambda count: [count + 1], [x], parallel_iterations=1)[0]


@pytest.mark.parametrize(
    "function", [draws_after_uneven_work, draws_in_a_branch, draws_in_a_condition]
)
async def test_seeded_draws_keep_their_order(function, tmp_path):
    x = np.int32([400, 1, 1])
    export(tmp_path, function, x)
    theirs = tf.saved_model.load(str(tmp_path)).signatures["serving_default"]
    ours = load(tmp_path)["serving_default"]
    for _ in range(8):
        wanted = theirs(x=tf.constant(x))["output_0"]
        np.testing.assert_allclose((await ours(x=x))["output_0"], wanted)


def test_a_variable_that_only_the_object_graph_restores_is_refused_at_load(tmp_path):
    weights = tf.Variable([1.0, 2.0], name="weights")
    options = tf.saved_model.SaveOptions(experimental_skip_saver=True)
    export(tmp_path, lambda x: weights * x, np.float32(1), options, weights=weights)
    with pytest.raises(ProgramError, match="the variable 'weights' cannot be restored"):
        load(tmp_path)


async def test_local_variables_are_set_where_there_is_no_init_op(tmp_path):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [])
        scale = v1.Variable(2.0)
        shift = v1.Variable(5.0, collections=[v1.GraphKeys.LOCAL_VARIABLES])
        session.run(scale.initializer)
        v1.saved_model.simple_save(session, str(tmp_path / "m"), {"x": x}, {"y": x * scale + shift})
    assert float((await load(tmp_path / "m")["serving_default"](x=3))["y"]) == 11
