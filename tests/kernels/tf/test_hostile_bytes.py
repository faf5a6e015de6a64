"""Damaged and oversized input for the decoders. `ASYNCRT_TEST_TRIALS=10` tries ten times as much.

A decoder may answer or refuse. It may not raise anything else, warn, hang or run out of memory.
"""

import contextlib
import gzip
import os
import random
import struct
import zlib

import numpy as np
import pytest

from asyncrt import KernelError
from asyncrt.registry import dtypes, limits
from tests.kernels.tf.direct import run_op

pytest.importorskip("PIL")
from tests.kernels.tf import files

TRIALS = 150 * int(os.environ.get("ASYNCRT_TEST_TRIALS", "1"))
FLOAT32, INT64, STRING = (dtypes.BY_NAME[name] for name in ("float32", "int64", "string"))
NOTHING = np.array([], object)
FEATURES = {
    b"f": np.float32([1, 2]),
    b"i": np.int64([-1, 300] * 9),
    b"s": np.array([b"ab"], object),
}


@pytest.fixture(autouse=True)
def small_limit(monkeypatch):
    """A header may claim any size, and the tests should not need gigabytes to honour one."""
    monkeypatch.setenv(limits.CONSTANT_SIZE.variable, str(1 << 22))


def boxed(*data):
    return np.array(data[0] if len(data) == 1 else data, object)


def with_sound_checksums(data):
    """Mend a PNG's checksums, so that the damage reaches the code behind them."""
    position, mended = 8, data[:8]
    while position + 12 <= len(data):
        size, name = struct.unpack_from(">I4s", data, position)
        mended += files.png_chunk(name, data[position + 8 : position + 8 + size])
        position += 12 + size
    return mended


@pytest.mark.parametrize("format_", files.IMAGES)
def test_damaged_images(format_):
    choices, decoded = random.Random(format_), 0
    for _ in range(TRIALS):
        data = files.IMAGES[format_](choices)
        head = choices.choice([40, 200, len(data)])
        data = files.damaged(choices, data[:head]) + data[head:]
        data = with_sound_checksums(data) if format_ == "PNG" else data
        options = {"contents": boxed(data), "channels": choices.choice([0, 0, 1, 3, 4])}
        with contextlib.suppress(ValueError):
            if format_ == "JPEG" and choices.random() < 0.5:
                options |= {"ratio": choices.choice([1, 8]), "acceptable_fraction": 0.1}
                run_op("DecodeJpeg", try_recover_truncated=choices.random() < 0.5, **options)
            else:
                dtype = dtypes.BY_NAME[choices.choice(["uint8", "uint8", "uint16", "float32"])]
                assert run_op("DecodeImage", dtype=dtype, **options).dtype == dtype.numpy
            decoded += 1
    assert 0 < decoded < TRIALS


def test_a_gifs_transparent_index_need_not_be_in_its_palette():
    palette, control = bytes([9, 9, 9, 7, 7, 7]), b"!\xf9\x04\x01\0\0\x03\0"
    frame = b",\0\0\0\0\x02\0\x01\0\0" + b"\x02\x02\xc4\x0a\0"  # the indices 0 and 3
    gif = b"GIF89a\x02\0\x01\0\x80\0\0" + palette + control + frame + b";"
    assert run_op("DecodeGif", contents=boxed(gif)).ravel().tolist() == [9, 9, 9, 0, 0, 0]


def example(_):
    return files.entries((key, files.feature(values)) for key, values in FEATURES.items())


def parse_examples(*records):
    return run_op(
        "ParseExampleV2",
        serialized=np.array(records, object),
        names=NOTHING,
        sparse_keys=boxed(*FEATURES),
        dense_keys=NOTHING,
        ragged_keys=NOTHING,
        dense_defaults=[],
        num_sparse=3,
        sparse_types=[FLOAT32, INT64, STRING],
        dense_shapes=[],
        ragged_value_types=[],
        ragged_split_types=[],
    )


def sequence_example(_):
    steps = ((key, files.field(1, files.feature(values)) * 2) for key, values in FEATURES.items())
    return example(_) + files.entries(steps, 2)


def parse_sequence_example(record):
    return run_op(
        "ParseSingleSequenceExample",
        serialized=record,
        feature_list_dense_missing_assumed_empty=NOTHING,
        context_sparse_keys=[boxed(b"s")],
        context_dense_keys=[],
        feature_list_sparse_keys=[boxed(b"i")],
        feature_list_dense_keys=[boxed(b"f")],
        context_dense_defaults=[],
        debug_name=boxed(b""),
        context_sparse_types=[STRING],
        feature_list_sparse_types=[INT64],
        feature_list_dense_types=[FLOAT32],
        feature_list_dense_shapes=[(2,)],
    )


def unicode_decoder(encoding):
    return (
        lambda _: "a caf\u00e9, \u6f22\u5b57 \U0001f600".encode(encoding, "ignore"),
        lambda data: run_op("UnicodeDecodeWithOffsets", input=data, input_encoding=encoding),
    )


DECODERS = {
    "wav": (files.wav, lambda data: run_op("DecodeWav", contents=data)),
    "base64": (lambda _: b"aGVsbG8_-w==", lambda data: run_op("DecodeBase64", input=data)),
    "raw": (lambda _: bytes(8), lambda data: run_op("DecodeRaw", bytes=data, out_type=FLOAT32)),
    "gzip": (
        lambda _: gzip.compress(b"text" * 99, mtime=0),
        lambda data: run_op("DecodeCompressed", bytes=data, compression_type="GZIP"),
    ),
    "csv": (
        lambda _: b'12,"a,""b""",-1.5e3',
        lambda data: run_op(
            "DecodeCSV", records=data, record_defaults=[np.int32([0]), NOTHING, np.float32([0])]
        ),
    ),
    "example": (example, lambda data: parse_examples(data.item())),
    "sequence example": (sequence_example, parse_sequence_example),
    **{name: unicode_decoder(name) for name in ("utf-8", "utf-16", "utf-32-be", "gb18030")},
}


@pytest.mark.parametrize("name", DECODERS)
def test_other_damaged_data(name):
    (make, decode), choices, decoded = DECODERS[name], random.Random(name), 0
    for _ in range(TRIALS):
        with contextlib.suppress(ValueError, KernelError):
            decode(boxed(files.damaged(choices, make(choices))))
            decoded += 1
    assert decoded


def test_a_damaged_example_reads_the_same_in_a_large_batch_as_alone():
    choices, sound = random.Random(0), [example(None)] * 79
    for _ in range(TRIALS):
        record = files.damaged(choices, sound[0])
        try:
            alone = parse_examples(record)
        except ValueError:
            with pytest.raises(ValueError, match="example 79"):
                parse_examples(*sound, record)
            continue
        together = parse_examples(*sound, record)
        for values, own, all_ in zip(FEATURES.values(), alone[3:6], together[3:6], strict=True):
            np.testing.assert_array_equal(all_[79 * len(values) :], own)


def resized(data, offset, layout, *sizes):
    data = bytearray(data)
    struct.pack_into(layout, data, offset, *sizes)
    return bytes(data)


def bombs():
    picture = files.picture(random.Random(0), "RGB", (8, 8))
    jpeg, gif = files.saved(picture, "JPEG"), files.saved(picture, "GIF")
    frame = b",\0\0\0\0\x08\0\x08\0"
    big = picture.resize((1500, 1500))
    return {
        "JPEG": resized(jpeg, jpeg.index(b"\xff\xc0") + 5, ">HH", 60_000, 60_000),
        "PNG": files.png_of(2**19, 2**19, 8, 2, bytes(99)),
        "PNG of 1 bit": files.png_of(2**10, 2**11, 1, 0, bytes(2**11 * (2**7 + 1))),
        "GIF": resized(gif, gif.index(frame) + 5, "<HH", 60_000, 60_000),
        "GIF of many frames": gif[:-1] + gif[gif.index(frame) : -1] * 22_000 + b";",
        "WebP": files.saved(big, "WEBP", method=0),
    }


def test_an_image_past_the_limit_is_refused():
    for name, data in bombs().items():
        with pytest.raises(
            ValueError, match=f"{name.split()[0]} image.*ASYNCRT_MAX_CONSTANT_BYTES"
        ):
            run_op("DecodeImage", contents=boxed(data), channels=3)


def test_a_sound_or_a_stream_past_the_limit_is_refused():
    wav = boxed(files.wav(random.Random(0)))
    with pytest.raises(ValueError, match=r"the sound.*ASYNCRT_MAX_CONSTANT_BYTES"):
        run_op("DecodeWav", contents=wav, desired_samples=2**30, desired_channels=2**20)
    with pytest.raises(ValueError, match="ASYNCRT_MAX_CONSTANT_BYTES"):
        run_op(
            "DecodeCompressed", bytes=boxed(zlib.compress(bytes(1 << 23))), compression_type="ZLIB"
        )


def test_a_jpeg_that_ends_within_its_header_has_no_shape():
    data = files.jpeg(random.Random(0))
    cut = np.array(data[: data.index(b"\xff\xda") + 6], object)
    with pytest.raises(ValueError, match="ends before its first pixels"):
        run_op("ExtractJpegShape", contents=cut)
