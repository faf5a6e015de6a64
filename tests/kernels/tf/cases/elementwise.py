import numpy as np

from asyncrt.registry import dtypes
from asyncrt_kernels.tf.support import COMPLEX, FLOATS, IN_PLACE_SIZE, NUMBERS
from tests.kernels.tf.cases.reductions import renamed
from tests.kernels.tf.harness import case


def any_shape(t):
    """Now and then one that is large enough to be written in place."""
    return (2, IN_PLACE_SIZE // 2) if t.chance(0.1) else t.shape()


def two_shapes(t):
    shape = any_shape(t)
    return (t.shape(), t.shape()) if t.chance(0.1) else (t.broadcastable(shape) for _ in "xy")


@case("Neg", "Abs", "Sign", "Square", "Reciprocal", "Inv", "Floor", "Ceil", "Rint", "Round")
@case("Sqrt", "Rsqrt", "Exp", "Expm1", "Log", "Log1p", "Sigmoid", "Sin", "Cos", "Tanh")
@case("Sinh", "Cosh", "Asin", "Acos", "Atan", "Asinh", "Acosh", "Atanh", "Tan")
@case("IsFinite", "IsInf", "IsNan", "Invert")
def unary(t):
    t.check(x=t.tensor(shape=any_shape(t), special=t.chance()))


@case("Erf", "Erfc")
def error_function(t):
    dtype = t.dtype()  # In float64, TensorFlow's erf of an infinity is NaN.
    t.check(x=t.tensor(dtype, any_shape(t), special=dtype.name != "float64"))


@case("Erf", "Erfc", trials=4)
def error_function_keeps_its_relative_accuracy(t):
    def compare(ours, theirs):
        np.testing.assert_allclose(ours, theirs, 2e-5)

    scale = t.choice(1e-6, 1, 9)
    t.check(x=t.tensor(t.dtype({"float32"}), [999], low=-scale, high=scale), compare=compare)


@case("Add", "AddV2", "Sub", "Mul", "Maximum", "Minimum", "SquaredDifference")
@case("Less", "LessEqual", "Greater", "GreaterEqual", "Atan2")
@case("BitwiseAnd", "BitwiseOr", "BitwiseXor", "LeftShift", "RightShift")
@case("DivNoNan", "MulNoNan", "Xdivy", "Xlogy", "Xlog1py")
def binary(t):
    dtype, special = t.dtype(), t.chance()
    x, y = (t.tensor(dtype, shape, special=special) for shape in two_shapes(t))
    t.check(x=x, y=y)


@case("Div", "RealDiv", "TruncateDiv", "FloorDiv", "FloorMod", "Mod", "TruncateMod", trials=80)
def division(t):
    dtype, special = t.dtype(), t.chance(0.3)
    x, y = (t.tensor(dtype, shape, low=-20, high=20, special=special) for shape in two_shapes(t))
    if x.size + y.size > 1000 and dtype.name in FLOATS:
        x, y = x.round(), y.round()  # Rounding may put a quotient either side of an integer.
    t.check(x=x, y=y)


@case("Pow", trials=80)
def power(t):
    dtype = t.dtype()
    x, y = (t.tensor(dtype, shape, low=t.choice(-3, 0), high=3) for shape in two_shapes(t))
    t.check(x=x, y=t.choice(y, y, np.array(t.integer(1, 4), dtype.numpy)))


@case("Equal", "NotEqual", trials=80)
def equality(t):
    dtype = t.dtype()
    x, y = (t.tensor(dtype, shape, special=True) for shape in two_shapes(t))
    t.check(x=x, y=y, incompatible_shape_error=t.chance())


@case("LogicalAnd", "LogicalOr", "LogicalNot")
def logical(t):
    x, y = (t.tensor(t.dtype({"bool"}), shape) for shape in two_shapes(t))
    t.check(x=x, **({} if t.name == "LogicalNot" else {"y": y}))


@case("AddN")
def add_n(t):
    dtype, shape = t.dtype(), t.shape()
    shapes = [shape if t.chance(0.9) else t.shape() for _ in range(t.integer(1, 4))]
    t.check(inputs=[t.tensor(dtype, shape, low=0) for shape in shapes])


@case("ClipByValue")
def clip_by_value(t):
    dtype, shape = t.dtype(), any_shape(t)
    low, high = (t.tensor(dtype, t.choice((), (), shape, shape, (7,))) for _ in range(2))
    t.check(t=t.tensor(dtype, shape), clip_value_min=low, clip_value_max=high)


@case("Select", "SelectV2", trials=80)
def select(t):
    dtype, shape = t.dtype(), t.shape()
    condition = t.tensor(t.dtype({"bool"}), t.choice((), shape, shape[:1], t.broadcastable(shape)))
    other = t.choice(shape, shape, t.broadcastable(shape))
    reference = renamed(t, t="x", e="y") if t.name == "Select" else None
    t.check(
        condition=condition, t=t.tensor(dtype, shape), e=t.tensor(dtype, other), reference=reference
    )


@case("Cast", trials=200)
def cast(t):
    source, target = t.dtype(NUMBERS | {"bool"}), t.dtype(NUMBERS | {"bool"})
    # C++ leaves a float undefined as an integer that cannot hold it.
    defined = source.name not in FLOATS | COMPLEX or "int" not in target.name
    x = t.tensor(source, low=-100 if defined or target.name[0] == "i" else 0, special=defined)
    t.check(x=x, DstT=target)


@case("Cast")
def truncating_cast(t):
    x = t.tensor(t.dtype(FLOATS), special=True)
    t.check(x=x, DstT=t.dtype(FLOATS), Truncate=True, compare=assert_same_numbers)


def assert_same_numbers(ours, theirs):
    np.testing.assert_array_equal(ours.astype(np.float64), theirs.astype(np.float64))


@case("Bitcast", trials=80)
def bitcast(t):
    source, target = t.dtype(NUMBERS), t.dtype(NUMBERS)
    last = [target.size // source.size] if target.size > source.size and t.chance(0.8) else []

    def compare(ours, theirs):
        assert ours.tobytes() == theirs.tobytes()

    t.check(input=t.tensor(source, [*t.shape(empty=False), *last]), type=target, compare=compare)


@case("Bucketize")
def bucketize(t):
    boundaries = [t.integer(-6, 6) / 2 for _ in range(t.integer(0, 5))]
    t.check(input=t.tensor(special=True), boundaries=t.choice(sorted, sorted, list)(boundaries))


@case("Complex")
def complex_(t):
    part, whole = t.choice(("float32", "complex64"), ("float64", "complex128"))
    real, imag = (t.tensor(t.dtype({part}), shape) for shape in two_shapes(t))
    t.check(real=real, imag=imag, Tout=dtypes.BY_NAME[whole])


@case("Real", "Imag", "Angle", "ComplexAbs", trials=20)
def part_of_complex(t):
    z = t.tensor()
    t.check(**{t.op.inputs[0].name: z}, Tout=dtypes.BY_NAME[z.real.dtype.name])


@case("Conj", trials=10)
def conj(t):
    t.check(input=t.tensor())
