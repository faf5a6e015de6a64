import numpy as np

from tests.kernels.tf.harness import case


@case("Const")
def const(t):
    dtype = t.dtype()
    t.check(value=t.tensor(dtype), dtype=dtype, reference=t.tf.constant)


@case("Identity", "Snapshot", "StopGradient", "PreventGradient", trials=10)
def identity(t):
    t.check(input=t.tensor(t.dtype({"float32", "int64", "bool"})))


@case("PlaceholderWithDefault", trials=10)
def placeholder_with_default(t):
    value = t.tensor()
    t.check(input=value, shape=value.shape)


@case("Placeholder", trials=1)
def placeholder(t):
    t.check(dtype=t.dtype({"float32"}))


@case("IdentityN", trials=10)
def identity_n(t):
    t.check(input=[t.tensor() for _ in range(t.integer(1, 3))])


@case("NoOp", trials=1)
def no_op(t):
    t.check()


@case("EnsureShape")
def ensure_shape(t):
    value = t.tensor()
    shape = tuple(t.choice(size, size, size, -1, -1, 2) for size in value.shape)
    t.check(
        input=value,
        shape=t.choice(shape, shape, shape, None, (*shape, 1)),
        reference=lambda input, shape: t.tf.raw_ops.EnsureShape(
            input=input, shape=shape and [None if size < 0 else size for size in shape]
        ),
    )


@case("CheckNumerics")
def check_numerics(t):
    t.check(tensor=t.tensor(special=t.chance(0.3)), message="here")


@case("Assert", trials=20)
def assertion(t):
    condition = np.array(t.choice(True, True, True, False, [True, True]))
    t.check(condition=condition, data=[t.tensor(), t.tensor()], summarize=t.integer(-1, 4))


@case("PrintV2", trials=5)
def print_v2(t):
    text = np.array(t.choice(b"", b"", b"", [b""]), object)
    t.check(input=text, output_stream=t.choice("stdout", "stderr"), end="")


@case("ToBool")
def to_bool(t):
    dtype = t.dtype({"float32", "int32", "bool", "string"})
    t.check(input=t.tensor(dtype, t.choice((), t.shape()), low=0, high=1))
