"""Exports the small models in `models/` and records TensorFlow's answers beside them.

Run it with TensorFlow installed: python -m tests.formats.tensorflow.export_fixtures
"""

import contextlib
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
MODELS = Path(__file__).resolve().parent / "models"
RANDOM = np.random.default_rng(0)
FLOAT, INT = tf.TensorSpec([], tf.float32), tf.TensorSpec([], tf.int32)
ROWS = tf.TensorSpec([None, 2], tf.float32)


def numbers(*shape, low=-1):
    return RANDOM.uniform(low, 1, shape).round(2).astype(np.float32)


def plain(tensor):
    array = np.asarray(tensor)
    return (array.astype(str) if array.dtype.kind in "OS" else array).tolist()


def record(name, calls, run):
    """Make `calls`, each a signature and its inputs, in order on one loaded model."""
    lines = []
    for signature, inputs in calls:
        outputs = {key: plain(value) for key, value in sorted(run(signature, inputs).items())}
        inputs = {key: plain(value) for key, value in inputs.items()}
        lines.append(json.dumps({"signature": signature, "inputs": inputs, "outputs": outputs}))
    (MODELS / name / "calls.jsonl").write_text("\n".join(lines) + "\n")


def export(name, module, calls, **options):
    signatures = {signature: getattr(module, signature) for signature, _ in calls}
    tf.saved_model.save(module, MODELS / name, signatures, tf.saved_model.SaveOptions(**options))
    (MODELS / name / "fingerprint.pb").unlink()
    loaded = tf.saved_model.load(MODELS / name)

    def run(signature, inputs):
        return loaded.signatures[signature](**{k: tf.constant(v) for k, v in inputs.items()})

    record(name, calls, run)


class Layers(tf.Module):
    """Weights that nothing writes, under both forms of batch normalisation and in control flow."""

    def __init__(self):
        self.filter = tf.Variable(numbers(2, 2, 1, 2))
        self.matrix = tf.Variable(numbers(2, 2))
        self.statistics = tf.Variable(numbers(4, 2, low=0.1))

    @tf.function(input_signature=[tf.TensorSpec([None, 2, 3, 1], tf.float32)])
    def normalize(self, image):
        gamma, beta, mean, variance = tf.unstack(self.statistics)
        x = tf.nn.bias_add(tf.nn.conv2d(image, self.filter, 1, "VALID"), beta)
        x = v1.nn.fused_batch_norm(x, gamma, beta, mean, variance, is_training=False)[0]
        x = tf.reduce_mean(tf.nn.relu(x), [1, 2]) @ self.matrix
        return {"y": tf.nn.batch_normalization(x, mean, variance, beta, gamma, 1e-3)}

    @tf.function(input_signature=[ROWS, INT])
    def recur(self, x, steps):
        for step in tf.range(steps):
            x = tf.tanh(x @ self.matrix) if step % 2 == 0 else x + 1
        return {"y": tf.switch_case(steps, [lambda: x, lambda: -x, lambda: x @ self.matrix])}


class Account(tf.Module):
    """Variables that signatures write, with a check before the write."""

    def __init__(self):
        self.totals = tf.Variable([1.0, 1.0])
        self.weight = tf.Variable([[0.5], [-0.5]])
        self.owners = tf.Variable(["ada", "", "grace"])

    @tf.function(input_signature=[FLOAT])
    def deposit(self, amount):
        tf.Assert(amount > 0, ["the amount must be positive"])
        before = self.totals.read_value()
        self.totals.assign_add([amount, amount])
        return {"before": before, "after": self.totals.read_value()}

    @tf.function(input_signature=[INT])
    def repeat(self, times):
        for _ in tf.range(times):
            self.totals.assign_add([1.0, 1.0])
        return {"totals": self.totals.read_value(), "owner": tf.gather(self.owners, times)}

    @tf.function(input_signature=[ROWS])
    def train(self, x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.square(x @ self.weight - 1))
        self.weight.assign_sub(0.1 * tape.gradient(loss, self.weight))
        return {"loss": loss}


class Service(tf.Module):
    """Tables from an asset and from constants, batching, and an op that has no kernel."""

    def __init__(self, vocabulary):
        lookup = tf.lookup
        line = lookup.TextFileIndex
        words = lookup.TextFileInitializer(
            vocabulary, tf.string, line.WHOLE_LINE, tf.int64, line.LINE_NUMBER
        )
        self.words = lookup.StaticHashTable(words, -1)
        self.prices = lookup.StaticHashTable(lookup.KeyValueTensorInitializer(["tea"], [2.5]), 0.0)
        self.matrix = tf.Variable(numbers(2, 2))
        self.menu = tf.saved_model.Asset(vocabulary)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def find(self, words):
        menu = tf.io.read_file(self.menu)
        return {"ids": self.words.lookup(words), "prices": self.prices.lookup(words), "menu": menu}

    @tf.function(input_signature=[ROWS])
    def batched(self, x):
        @tf.nondifferentiable_batch_function(1, 4, 50_000)
        def project(rows):
            return rows @ self.matrix, tf.fill(tf.shape(rows)[:1], tf.shape(rows)[0])

        y, batch_size = project(x)
        return {"y": y, "batch_size": batch_size}

    @tf.function(input_signature=[FLOAT])
    def rare(self, x):
        return {"y": tf.math.zeta(x, 1.0) + tf.math.digamma(x)}


def nested_control_flow(x, n, weight):
    """A loop in a branch in a loop, and two conditionals in a row on one predicate."""

    def inner(i, y):
        return v1.while_loop(lambda j, _: j < i, lambda j, z: (j + 1, z * weight), (0, y))[1]

    def step(i, y):
        return i + 1, v1.cond(tf.equal(i % 2, 0), lambda: inner(i, y), lambda: y + 1)

    y = v1.while_loop(lambda i, _: i < n, step, (0, x))[1]
    large = n > 2
    y = v1.cond(large, lambda: y - 1, lambda: y)
    return v1.cond(large, lambda: y * 2, lambda: -y)


def export_version_1(vocabulary):
    """Reference variables, a partitioned one, a table, and control flow as cycles."""
    with tf.Graph().as_default(), v1.Session() as session:
        x, n = v1.placeholder(tf.float32, [2], "x"), v1.placeholder(tf.int32, [], "n")
        word = v1.placeholder(tf.string, [], "word")
        count = v1.get_variable("count", initializer=10, use_resource=False)
        rows = v1.get_variable(
            "rows",
            [130, 2],
            initializer=lambda shape, **_: numbers(*shape),
            partitioner=v1.fixed_size_partitioner(2),
            use_resource=False,
        )
        words = v1.lookup.TextFileInitializer(vocabulary, tf.string, -2, tf.int64, -1)
        row = tf.convert_to_tensor(rows)[v1.lookup.StaticHashTable(words, -1).lookup(word)]
        with tf.control_dependencies([v1.cond(n > 0, lambda: count.assign_add(n), lambda: n)]):
            counted = count + 0
        signatures = {
            "flow": ({"x": x, "n": n, "word": word}, {"y": nested_control_flow(x, n, row)}),
            "count": ({"n": n}, {"count": counted}),
        }
        session.run([v1.global_variables_initializer(), v1.tables_initializer()])
        builder = v1.saved_model.Builder(str(MODELS / "version_1"))
        builder.add_meta_graph_and_variables(
            session,
            ["serve"],
            {k: v1.saved_model.predict_signature_def(*v) for k, v in signatures.items()},
            assets_collection=v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
            main_op=v1.tables_initializer(),
            strip_default_attrs=True,
        )
        builder.save()

        def run(signature, inputs):
            feeds, fetches = signatures[signature]
            return session.run(fetches, {feeds[key]: value for key, value in inputs.items()})

        turns = [(0, "tea"), (2, "milk"), (5, "unknown")]
        calls = [("flow", {"x": numbers(2), "n": n, "word": word}) for n, word in turns]
        record("version_1", calls + [("count", {"n": n}) for n in (3, -1, 2)], run)


def main():
    shutil.rmtree(MODELS, ignore_errors=True)
    x = numbers(3, 2)
    turns = [("recur", {"x": x, "steps": steps}) for steps in (0, 1, 2, 5, -1)]
    calls = [("normalize", {"image": numbers(2, 2, 3, 1)}), *turns]
    # Shards this small cut the variables into slices.
    sharding = tf.train.experimental.MaxShardSizePolicy(24)
    export("layers", Layers(), calls, experimental_sharding_callback=sharding)
    deposits = [("deposit", {"amount": amount}) for amount in (2.0, 0.5)]
    export("account", Account(), [*deposits, ("repeat", {"times": 2}), *[("train", {"x": x})] * 2])
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        vocabulary = Path("words.txt")  # The models keep this path, so it is a relative one.
        vocabulary.write_text("coffee\ntea\nmilk\n")
        calls = [("find", {"words": ["tea", "milk", "?"]}), ("batched", {"x": x})]
        export("service", Service(str(vocabulary)), [*calls, ("rare", {"x": 3.0})])
        v1.disable_control_flow_v2()
        export_version_1(str(vocabulary))


if __name__ == "__main__":
    main()
