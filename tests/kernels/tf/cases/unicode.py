import numpy as np

from tests.kernels.tf.files import damaged
from tests.kernels.tf.harness import case

LETTERS = "ab \n\0\x7f\u00e9\u00df\u0416\u20ac\u65e5\u3042\ud55c\ufffd\ufeff\U0001f600"
UNICODE = ["UTF-8", "utf8", "UTF-8", "UTF-16-BE", "UTF-16LE", "UTF-16", "UTF-32-BE", "UTF-32"]
OLDER = ["ISO-8859-1", "US-ASCII", "ISO-8859-5", "windows-1252", "windows-1251", "KOI8-R"]
WIDE = ["Shift_JIS", "GBK", "GB18030", "Big5", "EUC-JP", "EUC-KR"]
OUTPUTS = ["UTF-8", "UTF-16-BE", "UTF-32-BE"]


def texts(t, encoding, shape, *, faults, letters=LETTERS):
    def text():
        data = "".join(t.random.choices(letters, k=t.integer(0, 6))).encode(encoding, "ignore")
        return damaged(t.random, data) if t.chance(faults) else data

    return np.array([text() for _ in range(int(np.prod(shape)))], object).reshape(shape)


def policy(t):
    errors = t.choice("replace", "replace", "ignore", "strict")
    return {"errors": errors, "replacement_char": t.choice(0xFFFD, 0xFFFD, 63, 0, 0x1F600)}


@case("UnicodeDecode", "UnicodeDecodeWithOffsets", "UnicodeTranscode", trials=120)
def decode(t):
    """Python and ICU map a few rare characters of the wide encodings differently."""
    encoding, shape = t.choice(*UNICODE * 3, *OLDER, *WIDE), t.shape(0, 2)
    if encoding in WIDE:
        data = texts(t, encoding, shape, faults=0, letters="ab \n\u65e5\u672c")
    elif encoding in ("UTF-16", "UTF-32"):  # TensorFlow reads only the first string's order mark.
        data = np.array("".join(t.random.choices(LETTERS, k=3)).encode(encoding), object)
    else:
        data = texts(t, encoding, shape, faults=0.3)
    if t.name == "UnicodeTranscode":
        options = {"output_encoding": t.choice(*OUTPUTS)}
    else:  # TensorFlow crashes on offsets with splits of int32.
        options = {"Tsplits": t.dtype({"int64"} if "Offsets" in t.name else "Tsplits")}
    t.check(
        input=data,
        input_encoding=encoding if t.chance(0.97) else "runes",
        replace_control_characters=t.chance(0.3),
        **policy(t),
        **options,
    )


@case("UnicodeEncode", trials=80)
def encode(t):
    odd = [-1, 0xD800, 0xDFFF, 0xFFFE, 0xFFFF, 0xFDD0, 0x10FFFF, 0x110000] * t.chance()
    splits = np.cumsum([0, *(t.integer(0, 4) for _ in range(t.integer(0, 3)))])
    points = t.random.choices([*map(ord, LETTERS), *odd], k=splits[-1] + t.chance(0.05))
    t.check(
        input_values=np.array(points, np.int32),
        input_splits=t.indices(splits),
        output_encoding=t.choice(*OUTPUTS),
        **policy(t),
    )


@case("Substr", trials=300)
def substr(t):
    shape, dtype = t.shape(0, 3), t.dtype()
    others = t.choice((), shape, t.broadcastable(shape), t.shape(0, 2))
    if len(max(shape, others, key=len)) > 2 and others not in ((), shape):
        return  # TensorFlow cannot broadcast this many axes.
    data = texts(t, "utf-8", shape, faults=0.1) + t.choice(b"", b"xyz", b"xyz")
    t.check(
        input=np.array(data, object),
        pos=t.tensor(dtype, others, low=-t.integer(0, 4), high=t.integer(0, 4)),
        len=t.tensor(dtype, others if t.chance(0.97) else [5], low=-1, high=9),
        unit=t.choice("BYTE", "UTF8_CHAR"),
    )
