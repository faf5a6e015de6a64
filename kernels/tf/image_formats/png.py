"""PNG, with the conversions between channels and depths that TensorFlow asks of libpng."""

import struct
import zlib

import numpy as np

from asyncrt_kernels.tf.image_formats.pillow import decompress
from asyncrt_kernels.tf.support import Tensor, check_size

_GREY, _COLOUR, _PALETTE, _GREY_ALPHA, _COLOUR_ALPHA = 0, 2, 3, 4, 6
_SAMPLES = {_GREY: 1, _COLOUR: 3, _PALETTE: 1, _GREY_ALPHA: 2, _COLOUR_ALPHA: 4}  # to a pixel
_DEPTHS = {_GREY: (1, 2, 4, 8, 16), _PALETTE: (1, 2, 4, 8)}  # The others have 8 or 16 bits.
_MODES = {1: "P", 2: "LA", 3: "RGB", 4: "RGBA"}  # Pillow's, by the bytes to a pixel
_CRITICAL = (b"IHDR", b"PLTE", b"IDAT", b"IEND")
_LONGEST_SIDE = 1_000_000  # libpng's limit
_LUMA = np.array([9797, 19234, 3737], np.uint32)  # 0.299, 0.587 and 0.114, in 15 bits
_UNIT_GAMMA, _SRGB_GAMMA = 100_000, 45_455


def _read_chunks(data: bytes) -> dict[bytes, bytes]:
    """The first sound chunk of each name that comes before the pixels, and all of those."""
    chunks: dict[bytes, bytes] = {}
    pixels = []
    position, name = 8, b""
    while name != b"IEND":
        size, name = struct.unpack_from(">I4s", data, position)
        end = position + 8 + size
        body = data[position + 8 : end]
        is_sound = struct.unpack_from(">I", data, end)[0] == zlib.crc32(body, zlib.crc32(name))
        if not name.isalpha() or (name[:1].isupper() and not (is_sound and name in _CRITICAL)):
            raise ValueError(f"its chunk {name!r} is corrupt or unknown")
        if name == b"IDAT":
            pixels.append(body)
        elif is_sound and not pixels:
            chunks.setdefault(name, body)
        position = end + 4
    return chunks | {b"IDAT": b"".join(pixels)}


def _read_samples(chunks: dict[bytes, bytes], pixel_size: int) -> tuple[Tensor, int, int]:
    """The samples as the file has them, their depth in bits, and the kind of image."""
    width, height, depth, kind, *methods = struct.unpack(">IIBBBBB", chunks.get(b"IHDR", b""))
    is_known = kind in _SAMPLES and depth in _DEPTHS.get(kind, (8, 16))
    if not is_known or methods not in ([0, 0, 0], [0, 0, 1]) or not width * height:
        raise ValueError("its header is corrupt")
    size = -(-_SAMPLES[kind] * depth // 8)
    check_size([height, width, max(size, pixel_size)], 1, "the image")
    if max(width, height) > _LONGEST_SIDE:
        raise ValueError(f"a side of {max(width, height):,} pixels is too long")

    def read(mode: str, layout: str) -> Tensor:
        pixels, is_whole = decompress(
            mode, height, width, chunks[b"IDAT"], "zip", layout, methods[2]
        )
        if not is_whole:
            raise ValueError("its pixels are cut short or corrupt")
        return pixels

    if size in _MODES:
        pixels = read(_MODES[size], _MODES[size] if depth >= 8 else f"P;{depth}")
    else:  # Pillow has no mode this wide, but it can keep either byte of each sample.
        mode = _MODES[size // 2]
        pixels = np.stack([read(mode, f"{mode};16B"), read(mode, f"{mode};16L")], -1)
    if depth == 16:
        pixels = pixels.reshape(height, width, size).view(">u2").astype(np.uint16)
    return pixels, depth, kind


def _gamma(chunks: dict[bytes, bytes]) -> float:
    """The exponent that the samples are stored under, or 1 if it is too near that to matter."""
    stated = int.from_bytes(chunks.get(b"gAMA", b"")[:4]) or _UNIT_GAMMA
    gamma = (_SRGB_GAMMA if b"sRGB" in chunks else stated) / _UNIT_GAMMA
    return 1 if 0.95 <= gamma <= 1.05 else gamma


def _to_grey(colours: Tensor, gamma: float) -> Tensor:
    """Mix red, green and blue. If the file states a gamma, they are mixed as amounts of light."""
    top = np.iinfo(colours.dtype).max
    if gamma == 1:
        grey = (colours @ _LUMA + (1 << 14) * (top > 255)) >> 15
    else:
        levels = np.arange(top + 1) / top
        to_light, back = (
            np.floor(top * levels**g + 0.5).astype(np.uint32) for g in (1 / gamma, gamma)
        )
        mixed = back[(to_light[colours] @ _LUMA + (1 << 14)) >> 15]
        grey = np.where((colours == colours[..., :1]).all(-1), colours[..., 0], mixed)
    return grey.astype(colours.dtype)[..., None]


def _from_palette(indices: Tensor, depth: int, chunks: dict[bytes, bytes], channels: int) -> Tensor:
    colours, opacities = chunks.get(b"PLTE", b""), chunks.get(b"tRNS", b"")
    count = len(colours) // 3
    if not 0 < count <= 256 or len(colours) % 3:
        raise ValueError("its palette is missing or corrupt")
    table = np.zeros((256, 4), np.uint8)
    table[:count, :3] = np.frombuffer(colours, np.uint8).reshape(count, 3)
    if channels == 1:
        table = _to_grey(table[:, :3], _gamma(chunks))
    elif 0 < len(opacities) <= count:
        table[:, 3] = np.frombuffer(opacities.ljust(256, b"\xff"), np.uint8)
        channels = channels or 4
    else:
        table[:, 3] = 2**depth - 1  # TensorFlow's "opaque" has the depth of the indices.
    return table[:, : channels or 3].take(indices[..., 0], 0)


def _from_samples(samples: Tensor, depth: int, chunks: dict[bytes, bytes], channels: int) -> Tensor:
    count = samples.shape[2]
    channels = channels or count
    colours = samples[..., : 3 if count > 2 else 1]
    if depth < 8:
        colours = colours * (255 // (2**depth - 1))
    if channels < 3 <= count:
        colours = _to_grey(colours, _gamma(chunks))
    elif count < 3 <= channels:
        colours = colours.repeat(3, 2)
    if channels % 2:
        return colours
    clear = chunks.get(b"tRNS", b"")  # the one colour that is transparent
    if count % 2 == 0:
        alpha = samples[..., -1:]
    elif len(clear) == 2 * count:
        is_opaque = (samples != np.frombuffer(clear, ">u2").astype(samples.dtype)).any(2)[..., None]
        alpha = is_opaque * samples.dtype.type(np.iinfo(samples.dtype).max)
    else:
        alpha = np.full_like(samples[..., :1], 2**depth - 1)
    return np.concatenate([colours, alpha], 2)


def decode(data: bytes, channels: int, *, wide: bool) -> Tensor:
    """The pixels as uint16 if `wide`, and else as uint8."""
    chunks = _read_chunks(data)
    samples, depth, kind = _read_samples(chunks, channels)
    if kind == _PALETTE:
        check_size([*samples.shape[:2], channels or 4], 1, "the image")
        pixels = _from_palette(samples, depth, chunks, channels)
    else:
        pixels = _from_samples(samples, depth, chunks, channels)
    if wide and depth < 16:
        check_size(pixels.shape, 2, "the image")
        return pixels * np.uint16(0x101)
    return (pixels >> 8).astype(np.uint8) if depth == 16 and not wide else pixels
