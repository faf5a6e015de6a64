import numpy as np

from tests.kernels.tf.harness import case


def shape(t):
    return t.indices([*t.shape(), *[-1] * t.chance(0.1)])


@case("RandomUniform", "RandomStandardNormal")
def seeded(t):
    seeds = {"seed": t.integer(-(2**62), 2**62), "seed2": t.integer(-(2**62), 2**62)}
    t.check(shape=shape(t), dtype=t.dtype("dtype"), **seeds)


@case("StatelessRandomUniformV2", "StatelessRandomNormalV2")
def stateless(t):
    key, *counter = t.rng.integers(2**64, size=3, dtype=np.uint64)
    counter[0] = t.choice(counter[0], 2**64 - 2)
    t.check(
        shape=shape(t),
        key=np.array([key]),
        counter=np.array(counter, np.uint64),
        alg=np.int32(t.choice(1, 1, 3, 7)),
        dtype=t.dtype("dtype"),
    )


@case("StatelessRandomGetKeyCounter", trials=15)
def key_and_counter(t):
    t.check(seed=t.tensor(t.dtype("Tseed"), [t.choice(2, 2, 2, 3)], low=-(2**31), high=2**31 - 1))


@case("Multinomial", "StatelessMultinomial")
def multinomial(t):
    logits = t.tensor(t.dtype(), (t.integer(0, 3), t.integer(0, 6)), special=t.chance(0.3))
    if t.name == "Multinomial":
        t.tf.random.set_seed(None)  # TensorFlow then forgets its kernels, and where they were.
        seeds = {"seed": t.integer(1, 2**31 - 1), "seed2": t.integer(0, 2**31 - 1)}
    else:
        seeds = {"seed": t.indices([t.integer(-9, 9), t.integer(0, 99)])}
    count = np.int32(t.choice(-1, 0, 1, 1, 2, 5, 9))
    t.check(logits=logits, num_samples=count, output_dtype=t.dtype("output_dtype"), **seeds)
