import numpy as np

from asyncrt.registry import dtypes
from tests.kernels.tf.harness import case

STRING = dtypes.BY_NAME["string"]
PIECES = ("a", "b", "B", "ab", " ", " ", "\t", "\n", ",", "<>", "1", "\u00c9", "\u00df", "\u03a3")
NUMBERS = (
    *("0", "7", "-12", "+5", " 42 ", "007", "2147483647", "2147483648", "-2147483649", "-0"),
    *(
        "18446744073709551615",
        "1.5",
        ".5",
        "5.",
        "-1e-3",
        "1E5",
        "1e50",
        "1e999",
        "inf",
        "-Infinity",
    ),
    *("NaN", "0x1A", "1_000", "", " ", "1 2", "abc", "1e", "--1", "\n3\t", "\u0661"),
)
PATTERNS = ("a", "a*", "", "(a)|(b)", r"\s+", "^.", "$", r"\pL", "[[:punct:]]", r"(?i)(b)\b", "(")


def text(value):
    return np.array(value.encode(), object)


def texts(t, shape=None):
    result = np.empty(t.shape(0, 3) if shape is None else shape, object)
    for index in np.ndindex(result.shape):
        result[index] = "".join(t.random.choices(PIECES, k=t.integer(0, 7))).encode()
    return result


@case("AsString", trials=150)
def as_string(t):
    dtype = t.dtype()
    options = {"width": t.choice(-1, -1, 0, 3, 12), "fill": t.choice("", "", *" +-0#x")}
    if "float" in dtype.name or "complex" in dtype.name or t.chance(0.1):
        options |= {"precision": t.choice(-1, 0, 3), t.choice("scientific", "shortest"): t.chance()}
    t.check(input=t.tensor(dtype, t.shape(0, 2), low=-100, high=100, special=True), **options)


@case("StringToNumber", trials=200)
def string_to_number(t):
    number = text(t.choice(*NUMBERS)).reshape([1] * t.integer(0, 2))
    t.check(string_tensor=number, out_type=t.dtype("out_type"))


@case("StringToHashBucketFast", "StringToHashBucketStrong", "StringToHashBucket")
def hash_bucket(t):
    words = [t.rng.bytes(t.integer(0, 200)) for _ in range(4)]
    x = np.array(words, object) if t.chance() else t.tensor(STRING)
    arguments = {t.op.inputs[0].name: x, "num_buckets": t.choice(1, 10, 2**63 - 1)}
    if "key" in t.op.parameters:
        arguments["key"] = [t.integer(-(2**63), 2**63 - 1) for _ in range(t.choice(2, 2, 2, 1))]
    t.check(**arguments)


@case("StringLower", "StringUpper", trials=25)
def change_case(t):
    t.check(input=texts(t), encoding=t.choice("", "", "utf-8", "utf-8", "latin-1"))


@case("StringStrip", trials=15)
def strip(t):
    t.check(input=texts(t))


@case("StringLength", trials=15)
def length(t):
    t.check(input=texts(t), unit=t.choice("BYTE", "UTF8_CHAR"))


@case("StringJoin")
def join(t):
    shape = t.shape()
    shapes = [t.choice(shape, shape, shape, (), (), (5,)) for _ in range(t.integer(1, 3))]
    t.check(inputs=[t.tensor(STRING, s) for s in shapes], separator=t.choice("", ", "))


@case("ReduceJoin")
def reduce_join(t):
    x = t.tensor(STRING)
    axes = t.random.sample(range(x.ndim), t.integer(0, x.ndim))
    t.check(
        inputs=x,
        reduction_indices=np.array([axis - x.ndim * t.chance(0.3) for axis in axes], np.int32),
        keep_dims=t.chance(),
        separator=t.choice("", "-"),
    )


@case("StringSplitV2", trials=80)
def split(t):
    separator = text(t.choice("", "", " ", ",", "<>", "ab"))
    x = texts(t, t.shape(1, 1 + t.chance(0.1)))
    t.check(input=x, sep=separator, maxsplit=t.choice(-1, -1, 0, 1, 2))


@case("StringSplit")
def split_on_characters(t):
    delimiter = text(t.choice("", " ", ", ", "<a"))
    t.check(input=texts(t, t.shape(1, 1)), delimiter=delimiter, skip_empty=t.chance())


@case("StaticRegexReplace", "RegexReplace", trials=80)
def regex_replace(t):
    given = str if t.name.startswith("Static") else text
    t.check(
        input=texts(t),
        pattern=given(t.choice(*PATTERNS)),
        rewrite=given(t.choice("", "-", r"<\0>", r"\1\1", r"\2", "\\\\n", "$1", r"\10")),
        replace_global=t.chance(0.7),
    )


@case("StaticRegexFullMatch", "RegexFullMatch")
def regex_full_match(t):
    given = str if t.name.startswith("Static") else text
    t.check(input=texts(t), pattern=given(t.choice(".*", "[ab ]*", r".*\pL", *PATTERNS)))


@case("StringNGrams", trials=60)
def ngrams(t):
    splits = np.cumsum([0, *t.shape()])
    t.check(
        data=texts(t, [splits[-1] + t.chance(0.1)]),
        data_splits=t.indices(splits),
        separator=t.choice(" ", ""),
        ngram_widths=[t.integer(1, 5) for _ in range(t.integer(1, 2))],
        left_pad="<",
        right_pad=">",
        pad_width=t.choice(0, 0, 1, 2, -1),
        preserve_short_sequences=t.chance(),
    )
