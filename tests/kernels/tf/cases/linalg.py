import numpy as np

from asyncrt.registry import dtypes
from tests.kernels.tf.harness import case


def matrices(t, left_transposed, right_transposed):
    rows, inner, columns = t.shape(3, 3)
    other = inner if t.chance(0.9) else inner + 1
    left = (inner, rows) if left_transposed else (rows, inner)
    return left, (columns, other) if right_transposed else (other, columns)


@case("MatMul")
def mat_mul(t):
    dtype, flags = t.dtype(), {"transpose_a": t.chance(), "transpose_b": t.chance()}
    a, b = matrices(t, *flags.values())
    a = a if t.chance(0.9) else t.shape()
    t.check(a=t.tensor(dtype, a, low=-2, high=2), b=t.tensor(dtype, b, low=-2, high=2), **flags)


@case("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def batch_mat_mul(t):
    left = right = t.dtype("Ta" if t.name.endswith("V3") else "T")
    options = {"adj_x": t.chance(), "adj_y": t.chance()}
    x, y = matrices(t, *options.values())
    batches = [t.shape(0, 2)] * 2
    if t.name != "BatchMatMul" or t.chance(0.1):
        batches = [t.broadcastable(batch) for batch in batches]
    if t.name.endswith("V3"):
        options["Tout"] = left
        if t.chance(0.3):
            left, right = t.dtype({"int8", "uint8"}), t.dtype({"int8", "uint8"})
            options["Tout"] = dtypes.BY_NAME["int32"]
    high = 100 if left.size == 1 and left != options.get("Tout", left) else 2
    t.check(
        x=t.tensor(left, batches[0] + x, low=-2, high=high),
        y=t.tensor(right, batches[1] + y, low=-2, high=high),
        **options,
    )


@case("Einsum", trials=120)
def einsum(t):
    dtype = t.dtype({"float32", "float64", "complex64", "int32", "float16"})
    sizes = dict(zip("abcdE", t.shape(5, 5, empty=t.chance(0.2)), strict=True))
    batch = t.shape(0, 2, empty=False)
    terms, inputs = [], []
    for _ in range(t.choice(1, 2, 2, 2)):
        labels = t.random.choices("abcdE", k=t.integer(0, 3))
        shape = [sizes[label] + t.chance(0.03) for label in labels]
        if t.chance(0.3):
            place = t.integer(0, len(labels))
            labels.insert(place, "...")
            shape[place:place] = t.broadcastable(batch)
        terms.append(labels)
        inputs.append(t.tensor(dtype, shape, low=-1, high=1))
    used = sorted({label for term in terms for label in term})
    output = [label for label in used if t.chance(0.95 if label == "..." else 0.6)]
    output += [label for label in output if label != "..." and t.chance(0.1)]
    t.random.shuffle(output)
    equation = ",".join(map("".join, terms)) + "->" + "".join(output)
    t.check(inputs=inputs, equation=equation)


def transform_rank(t):
    return int(t.name[-2]) if t.name.endswith("D") else 1


@case("FFT", "IFFT", "FFT2D", "IFFT2D", "FFT3D", "IFFT3D", trials=15)
def complex_transform(t):
    shape = t.shape(transform_rank(t) - t.chance(0.1))
    t.check(input=t.tensor(t.dtype("Tcomplex"), shape, low=-1, high=1))


@case("RFFT", "IRFFT", "RFFT2D", "IRFFT2D", "RFFT3D", "IRFFT3D", trials=25)
def real_transform(t):
    names = t.choice(("float32", "complex64"), ("float64", "complex128"))
    real, complex_ = (dtypes.BY_NAME[name] for name in names)
    lengths = [t.integer(1, 9) for _ in range(transform_rank(t))]
    needed = [*lengths[:-1], lengths[-1] // 2 + 1] if t.name[0] == "I" else lengths
    shape = [*t.shape(0, 2), *(size + t.choice(0, 0, 0, 0, 1, 3, 3, -1) for size in needed)]
    if 0 in shape[-len(lengths) :]:
        return  # TensorFlow's result is then uninitialised
    source, result = (
        (complex_, {"Treal": real}) if t.name[0] == "I" else (real, {"Tcomplex": complex_})
    )
    signal = t.tensor(source, shape, low=-1, high=1)
    t.check(input=signal, fft_length=np.array(lengths, np.int32), **result)
