"""Random nests of loops and conditionals, in both of TensorFlow's encodings, against a session."""

import random

import numpy as np
import pytest

from tests.formats.tensorflow.support import assert_matches, load

tf = pytest.importorskip("tensorflow")
v1 = tf.compat.v1


def expression(rng, values, n, depth):
    """Return a new value made from `values`, which come from this scope and those around it."""
    a, b = rng.choice(values), rng.choice(values)

    def inner(*more):
        return expression(rng, [*values, *more], n, depth - 1)

    def step(i, u, v, _):
        return i + 1, inner(u, v), rng.choice([u, v, a]), inner(u)

    match rng.randrange(5) if depth else 0:
        case 0:
            return rng.choice([a, tf.constant(0.5), tf.sin(a) + b, a - b])
        case 1:
            return v1.cond(rng.choice([n > 1, a > b]), inner, inner)
        case 2 if v1.control_flow_v2_enabled():  # Sessions hang on some nests of the old form.
            return tf.switch_case(n, [inner, inner, inner])
        case 3:
            return rng.choice(v1.while_loop(lambda i, *_: i < n, step, (0, a, b, a))[1:])
    return inner(inner()) + inner()


@pytest.fixture(params=[v1.disable_control_flow_v2, v1.enable_control_flow_v2], ids=["v1", "v2"])
def encoding(request):
    request.param()
    yield
    v1.enable_control_flow_v2()


@pytest.mark.parametrize("seed", range(8))
async def test_nested_control_flow_matches_in_any_order_of_nodes(seed, encoding, tmp_path):
    rng = random.Random(seed)
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x, n = v1.placeholder(tf.float32, [], "x"), v1.placeholder(tf.int32, [], "n")
        y = tf.identity(expression(rng, [x, -x], n, 3) + x, "y")
        definition = graph.as_graph_def()
        expected = [session.run(y, {x: 0.7, n: turns}) for turns in range(4)]
    places = {node.name: rng.random() for node in definition.node}
    definition.node.sort(key=lambda node: places[node.name])
    (tmp_path / "graph.pb").write_bytes(definition.SerializeToString())
    main = load(tmp_path / "graph.pb", inputs={"x": "x", "n": "n"}, outputs={"y": "y"})["main"]
    for turns, value in enumerate(expected):
        assert_matches(await main(x=0.7, n=turns), {"y": np.float32(value)})
