"""Decoding image files. As in TensorFlow, the bytes decide the format, and not the op's name."""

import contextlib
import functools
import importlib
import re
import struct
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from asyncrt.registry import Site, dtypes, needs_extra
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.strings import byte_work
from asyncrt_kernels.tf.support import (
    INDICES,
    INT32,
    DType,
    Tensor,
    check_size,
    one_of,
    scalar,
    vector,
)

_UINT8 = dtypes.BY_NAME["uint8"]
_MAGICS = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "GIF": rb"GIF8",
    "BMP": rb"BM",
    "WebP": rb"RIFF....WEBP",
}
_MAGIC = re.compile(b"|".join(b"(?P<%s>%s)" % (k.encode(), v) for k, v in _MAGICS.items()), re.S)
_ALL_BUT_BMP = ("JPEG", "PNG", "GIF", "WebP")

# A small file can hold a large image, so its size says little and the estimate is a high one.
_image_op = functools.partial(
    tf_op, work=lambda *operands: 200_000 + byte_work(500)(*operands), shaped_by=None
)


def _format_module(name: str) -> Any:
    """Import a format's module, which needs Pillow. That is an extra, so it waits until now."""
    try:
        return importlib.import_module(f"asyncrt_kernels.tf.image_formats.{name.lower()}")
    except ImportError:
        raise ValueError(needs_extra("decoding an image", "image")) from None


def _identify(contents: Tensor, formats: Collection[str]) -> tuple[bytes, str]:
    data = scalar(contents, "contents")
    magic = _MAGIC.match(data)
    if magic is None or magic.lastgroup not in formats:
        found = f"a {magic.lastgroup} image" if magic else f"bytes that start with {data[:12]!r}"
        raise ValueError(f"Unknown image file format: expected {' or '.join(formats)}, not {found}")
    return data, str(magic.lastgroup)


@contextlib.contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (struct.error, IndexError):
        raise ValueError(f"cannot decode the {name} image: it is cut short or corrupt") from None
    except ValueError as error:
        raise ValueError(f"cannot decode the {name} image: {error}") from None


def _converted(pixels: Tensor, dtype: DType) -> Tensor:
    if pixels.dtype == dtype.numpy:
        return pixels if pixels.flags.writeable else pixels.copy()
    check_size(pixels.shape, dtype.size, "the image")
    if dtype.name == "uint16":
        return pixels * np.uint16(0x100)
    return pixels * np.float32(1 / np.iinfo(pixels.dtype).max)


def _decoder(
    formats: Collection[str],
    channels: int,
    dtype: DType = _UINT8,
    *,
    every_frame: bool = True,
    **jpeg_options: Any,
) -> Body:
    """A body that gives the pixels and the format. A GIF or a WebP has a first axis of frames."""
    one_of("channels", channels, 0, 1, 3, 4)
    modules = {name: _format_module(name) for name in formats}
    options: dict[str, dict[str, Any]] = {
        "JPEG": jpeg_options,
        "PNG": {"wide": dtype is not _UINT8},
        "GIF": {"every_frame": every_frame},
        "BMP": {},
        "WebP": {"every_frame": every_frame},
    }

    def decode(contents: Tensor) -> tuple[Tensor, str]:
        data, name = _identify(contents, formats)
        with _reading(name):
            if name == "WebP" and dtype is not _UINT8:
                raise ValueError(f"it cannot be decoded to {dtype.name}")
            return _converted(modules[name].decode(data, channels, **options[name]), dtype), name

    return decode


def _still(decode: Body) -> Body:
    def still(contents: Tensor) -> Tensor:
        pixels, name = decode(contents)
        if name != "GIF":
            return pixels
        if len(pixels) > 1:
            raise ValueError(
                f"the GIF has {len(pixels)} frames, which only DecodeImage or DecodeGif takes"
            )
        return pixels[0]

    return still


def _crop(pixels: Tensor, crop_window: Tensor) -> Tensor:
    window = vector(crop_window, "crop_window")
    if len(window) != 4:
        raise ValueError(f"crop_window must be a top, a left, a height and a width, not {window}")
    top, left, height, width = window
    part = pixels[top : top + height, left : left + width]
    if min(top, left) < 0 or not part.size or part.shape[:2] != (height, width):
        raise ValueError(f"the crop window {window} is not within an image of {list(pixels.shape)}")
    return part.copy()


def _declare_jpeg(name: str, crops: bool) -> None:
    @_image_op(name, f"contents: string{', crop_window: int32' * crops} -> image: uint8")
    def bind(
        site: Site,
        *,
        channels: int = 0,
        ratio: int = 1,
        fancy_upscaling: bool = True,
        try_recover_truncated: bool = False,
        acceptable_fraction: float = 1.0,
        dct_method: str = "",
    ) -> Body:
        one_of("ratio", ratio, 1, 2, 4, 8)
        one_of("dct_method", dct_method, "", "INTEGER_FAST", "INTEGER_ACCURATE")
        decode = _decoder(
            ("JPEG",) if crops else _ALL_BUT_BMP,
            channels,
            ratio=ratio,
            fancy_upscaling=fancy_upscaling,
            accurate=dct_method == "INTEGER_ACCURATE",
            recovers=try_recover_truncated,
            least_fraction=acceptable_fraction,
        )
        if crops:
            return lambda contents, window: _crop(decode(contents)[0], window)
        return _still(decode)


_declare_jpeg("DecodeJpeg", crops=False)
_declare_jpeg("DecodeAndCropJpeg", crops=True)


@_image_op("DecodePng", "contents: string -> image: dtype", dtype=("uint8", "uint16"))
def decode_png(site: Site, *, channels: int = 0, dtype: DType = _UINT8) -> Body:
    return _still(_decoder(_ALL_BUT_BMP, channels, dtype))


@_image_op("DecodeGif", "contents: string -> image: uint8")
def decode_gif(site: Site) -> Body:
    decode = _decoder(_ALL_BUT_BMP, 3)
    return lambda contents: np.array(decode(contents)[0], copy=None, ndmin=4)


@_image_op("DecodeBmp", "contents: string -> image: uint8")
def decode_bmp(site: Site, *, channels: int = 0) -> Body:
    return _still(_decoder(("BMP", "WebP"), channels))


@_image_op("DecodeWebP", "contents: string -> image: dtype", dtype=("uint8",))
def decode_webp(site: Site, *, channels: int = 0, dtype: DType = _UINT8) -> Body:
    return _still(_decoder(("JPEG", "PNG", "WebP"), channels))


@_image_op("DecodeImage", "contents: string -> image: dtype", dtype=("uint8", "uint16", "float32"))
def decode_image(
    site: Site, *, channels: int = 0, dtype: DType = _UINT8, expand_animations: bool = True
) -> Body:
    decode = _decoder(_MAGICS, channels, dtype, every_frame=expand_animations)

    def body(contents: Tensor) -> Tensor:
        pixels, _ = decode(contents)
        return pixels if expand_animations or pixels.ndim == 3 else pixels[0]

    return body


@tf_op(
    "ExtractJpegShape",
    "contents: string -> image_shape: output_type",
    output_type=INDICES,
    fresh=True,
)
def extract_jpeg_shape(site: Site, *, output_type: DType = INT32) -> Body:
    jpeg = _format_module("JPEG")

    def extract(contents: Tensor) -> Tensor:
        data, name = _identify(contents, ("JPEG",))
        with _reading(name):
            return np.array(jpeg.read_header(data)[:3], output_type.numpy)

    return extract
