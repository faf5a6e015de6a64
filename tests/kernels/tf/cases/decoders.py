import contextlib
import functools
import gzip
import zlib

import numpy as np
from PIL import Image

from asyncrt.registry import dtypes
from tests.kernels.tf import files
from tests.kernels.tf.harness import case

FLOAT32 = dtypes.BY_NAME["float32"]


def strings(t, make, shape=None):
    shape = t.shape(0, 2) if shape is None else shape
    return np.array([make() for _ in range(int(np.prod(shape)))], object).reshape(shape)


def identical(ours, theirs):
    assert ours.tobytes() == theirs.tobytes()


@case("DecodeRaw", "DecodePaddedRaw", trials=60)
def raw(t):
    dtype = t.dtype("out_type")
    size = dtype.size * t.integer(0, 3) + t.chance(0.1)
    options = {"out_type": dtype, "little_endian": t.chance(), "compare": identical}
    if t.name == "DecodePaddedRaw":
        data = strings(t, lambda: t.random.randbytes(dtype.size * t.integer(0, 4)))
        t.check(input_bytes=data, fixed_length=np.int32(size), **options)
    else:
        top = 2 if dtype.name == "bool" else 256
        data = strings(t, lambda: bytes(t.rng.integers(0, top, size + t.chance(0.02), np.uint8)))
        t.check(bytes=data, **options)


@case("EncodeBase64", "DecodeBase64", trials=80)
def base64(t):
    data = strings(t, lambda: t.random.randbytes(t.integer(0, 9)))
    encoded = t.call("EncodeBase64", input=data, pad=t.chance())
    if t.chance():
        letters = [b"Q", b"Q", b"Q", b"z", b"-", b"_", b"=", b"=", b"+", b"\n", b"\xe9"]
        encoded = strings(t, lambda: b"".join(t.random.choices(letters, k=t.integer(0, 5))), ())
    t.call("DecodeBase64", input=encoded)


@case("DecodeCompressed")
def compressed(t):
    kind = t.choice("", "ZLIB", "GZIP")
    compress = {"": bytes, "ZLIB": zlib.compress, "GZIP": gzip.compress}[kind]

    def make():
        data = compress(t.random.randbytes(t.integer(0, 9)) * t.integer(1, 50))
        return t.choice(*[data] * 20, data[:-3], b"plain text", b"", data * (1 + (kind == "GZIP")))

    t.check(bytes=strings(t, make), compression_type=kind)


@case("DecodeCSV", trials=300)
def csv(t):
    delimiter = t.choice(",", ",", "\t", "|", " ", "]")
    types = [t.dtype("OUT_TYPE") for _ in range(t.integer(1, 4))]
    texts = ["a", "a b", '"x,""y"""', '"two\nlines"', " padded ", '""', "caf\u00e9"]
    odd = [
        'a"b',
        '"open',
        '"a"b',
        "\r",
        "\n",
        "x\n",
        delimiter,
        "1e400",
        "0x1F",
        "nan",
        "1_0",
        "+3",
    ]

    def text(dtype):
        if t.chance(0.2):
            return t.choice("", "", "NA", *odd[t.integer(0, 40) :][:1])
        if dtype.name == "string":
            return t.choice(*texts)
        return t.choice("{}", "{}", '"{}"', " {} ").format(t.tensor(dtype, (), high=1e5).item())

    def record():
        return (delimiter.join(map(text, types)) + t.choice(*[""] * 20, "\n", "\r\n")).encode()

    chosen = sorted(t.random.sample(range(len(types)), t.integer(1, len(types)))) * t.chance(0.3)
    read = [types[index] for index in chosen] or types
    t.check(
        records=strings(t, record, t.choice((), [0], [1], [2], [1, 2])),
        record_defaults=[t.tensor(dtype, t.choice((), *[[1]] * 6, [0])) for dtype in read],
        field_delim=delimiter,
        use_quote_delim=t.chance(0.8),
        na_value=t.choice("", "NA", "NA"),
        select_cols=chosen,
    )


def nearly_identical(ours, theirs):
    """For a JPEG that Pillow decodes with the fast transform, and TensorFlow with the other."""
    step = {"uint8": 1, "uint16": 256, "float32": 1 / 255}[ours.dtype.name]
    levels = abs(ours.astype(float) - theirs) / step
    assert levels.max() <= 24 and levels.mean() <= 4, f"{levels.max()} levels apart"


def mostly_identical(ours, theirs):
    """The blocks in which a JPEG breaks off are filled in differently."""
    if len(ours) > 32:
        nearly_identical(ours[:8], theirs[:8])


@case("DecodeImage", "DecodePng", "DecodeJpeg", "DecodeGif", "DecodeBmp", "DecodeWebP", trials=100)
def image(t):
    own = {name.lower(): name for name in files.IMAGES}.get(t.name.removeprefix("Decode").lower())
    format_ = own if own and t.chance(0.7) else t.choice(*files.IMAGES)
    data = files.IMAGES[format_](t.random)
    options = {}
    if t.name != "DecodeGif":
        options["channels"] = t.choice(0, 0, 0, 1, 3, 3, 4, 4 - 2 * t.chance(0.2))
    if "dtype" in t.op.allowed:
        options["dtype"] = t.dtype("dtype")
    if t.name == "DecodeImage":
        options["expand_animations"] = t.chance()
    if format_ == "BMP" and data[25] and options.get("dtype", dtypes.BY_NAME["uint8"]).size > 1:
        return  # TensorFlow crashes on these.
    if b"ANIM" in data and options.get("channels") == 4:
        options["channels"] = 0  # TensorFlow gives an opaque animation 4, but only if not asked.
    if t.chance(0.1):
        data = t.choice(b"", b"text", data[:20], data[: len(data) // 2])
    t.check(contents=np.array(data, object), **options)


def decode_cut_jpeg(t, contents, **options):
    """TensorFlow refuses a file that ends just where libjpeg has read ahead to, however many rows
    it has. So a file counts as acceptable if TensorFlow accepts a slightly shorter one."""
    for extra in range(0 if options["try_recover_truncated"] else 8):
        with contextlib.suppress(t.tf.errors.InvalidArgumentError):
            return t.tf.raw_ops.DecodeJpeg(contents=contents.numpy()[: -extra or None], **options)
    return t.tf.raw_ops.DecodeJpeg(contents=contents, **options)


@case("DecodeJpeg", "DecodeAndCropJpeg", "ExtractJpegShape", trials=80)
def jpeg(t):
    """The pixels are TensorFlow's own, but for the accurate transform with plain upscaling."""
    subsampling, fancy, accurate = t.integer(0, 2), t.chance(), t.chance()
    is_cut = t.name == "DecodeJpeg" and t.chance(0.3)
    data = files.jpeg(t.random, subsampling=subsampling, **{"progressive": False} if is_cut else {})
    if is_cut:  # To recover a file that ends within a marker's segment, TensorFlow loops for ever.
        pixels = data.index(b"\xff\xda") + 16
        data = data[: max(len(data) - t.choice(9, 20), pixels)].rstrip(b"\xff")
    contents = np.array(data, object)
    shape = t.call("ExtractJpegShape", contents=contents, output_type=t.dtype({"int32", "int64"}))
    options = {"ratio": t.choice(1, 1, 2, 4, 8, 8 - t.chance(0.3))}
    if t.name == "DecodeAndCropJpeg":
        sizes = -(-shape[:2] // options["ratio"])
        corner = t.rng.integers(-t.chance(0.1), sizes)
        extent = t.rng.integers(1, sizes - corner + 1 + t.chance(0.1))
        options["crop_window"] = np.int32([*corner, *extent])
        fancy &= not subsampling  # TensorFlow would upscale as if the window were the whole image.
    compare = identical if not subsampling or fancy or not accurate else nearly_identical
    if t.name != "ExtractJpegShape":
        t.check(
            contents=contents,
            channels=t.choice(0, 1, 3),
            fancy_upscaling=fancy,
            dct_method="INTEGER_ACCURATE" if accurate else t.choice("", "INTEGER_FAST"),
            try_recover_truncated=t.chance(),
            acceptable_fraction=t.choice(1.0, 0.3),
            compare=mostly_identical if is_cut else compare,
            reference=functools.partial(decode_cut_jpeg, t) if is_cut else None,
            **options,
        )


@case("DecodeJpeg", trials=60)
def noisy_jpeg(t):
    """Noise shows every rounding in the upscaling, and the edits give layouts that Pillow lacks."""
    mode, size = t.choice("RGB", "RGB", "CMYK"), (t.choice(1, 4, 5, 6, 33), t.choice(1, 2, 5, 18))
    noise = Image.frombytes(mode, size, t.random.randbytes(size[0] * size[1] * len(mode)))
    subsampling = t.integer(1, 2)
    data = bytearray(files.saved(noise, "JPEG", subsampling=subsampling, quality=t.choice(60, 100)))
    if subsampling == 1 and t.chance():  # Halve the rows instead of the columns.
        at = data.index(b"\xff\xc0") + 5
        data[at : at + 4], data[at + 6] = data[at + 2 : at + 4] + data[at : at + 2], 0x12
    if mode == "CMYK" and t.chance():  # Call it YCCK.
        data[data.index(b"Adobe") + 11] = 2
    t.check(contents=np.array(bytes(data), object), ratio=t.choice(1, 1, 1, 2, 4, 8))


@case("DecodeWav", trials=120)
def wav(t):
    data = files.wav(t.random)
    t.check(
        contents=np.array(files.damaged(t.random, data) if t.chance(0.4) else data, object),
        desired_channels=t.choice(-1, -1, 0, 1, 2, 4),
        desired_samples=t.choice(-1, -1, 0, 5, 20),
    )


@case("EncodeWav")
def encode_wav(t):
    audio = t.tensor(FLOAT32, (t.integer(1, 9), t.integer(0, 3)), low=-1.2, high=1.2)
    halves = np.float32((audio * 4).round() / 2**16)
    t.check(audio=t.choice(audio, halves), sample_rate=np.int32(t.choice(0, 8000, 16000, 44100)))
