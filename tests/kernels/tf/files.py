"""Seeded files for the decoders: images, sounds and records, in every layout that they can have."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

# The passes of an interlaced PNG: the first row and column, then the steps down and across.
ADAM7 = [tuple(map(int, each)) for each in ("0088", "0488", "4084", "0244", "2042", "0122", "1021")]


def damaged(random, data):
    """`data` with a byte or two changed, added or taken away, or cut short."""
    data = bytearray(data)
    for _ in range(random.choice([1, 1, 2, 4])):
        at = random.randrange(len(data) + 1)
        byte = random.choice([0, 1, 2, 8, 0x0A, 0x12, 0x7F, 0x80, 0xFF, random.randrange(256)])
        match random.randrange(6):
            case 0:
                del data[at:]
            case 1:
                del data[at : at + 1]
            case 2:
                data.insert(at, byte)
            case _:
                data[at : at + 1] = [byte]
    return bytes(data)


def picture(random, mode, size=None):
    """Smooth shades, as a photograph has."""
    width, height = size or (random.randint(1, 40), random.randint(1, 40))
    coarse = Image.frombytes("RGBA", (3, 3), random.randbytes(36))
    bands = [band.resize((width, height), Image.Resampling.BICUBIC) for band in coarse.split()]
    return Image.merge(mode, bands[: len(mode)])


def saved(image, format_, **options):
    file = io.BytesIO()
    image.save(file, format_, **options)
    return file.getvalue()


def jpeg(random, **options):
    chosen = {
        "quality": random.choice([50, 95]),
        "subsampling": random.randrange(3),
        "progressive": random.random() < 0.3,
    }
    mode = random.choice(["L", "RGB", "RGB", "RGB", "CMYK"])
    return saved(picture(random, mode), "JPEG", **chosen | options)


def png_chunk(name, body):
    return struct.pack(">I4s", len(body), name) + body + struct.pack(">I", zlib.crc32(name + body))


def png_of(width, height, depth, kind, rows, *chunks, interlaced=False):
    header = struct.pack(">IIBBBBB", width, height, depth, kind, 0, 0, interlaced)
    data = zlib.compress(rows)
    pixels = [png_chunk(b"IDAT", part) for part in (data[:5], data[5:])]
    parts = [png_chunk(b"IHDR", header), *chunks, *pixels, png_chunk(b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(parts)


def png(random):
    """Any kind and depth. Random bytes are valid under any filter, so they make the rows."""
    kind = random.choice([0, 2, 3, 4, 6])
    depth = random.choice({0: [1, 2, 4, 8, 16], 3: [1, 2, 4, 8]}.get(kind, [8, 16]))
    bits = depth * {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}[kind]
    width, height, interlaced = random.randint(1, 11), random.randint(1, 11), random.random() < 0.3
    rows = b""
    for top, left, down, across in ADAM7 if interlaced else [(0, 0, 1, 1)]:
        size = -(-len(range(left, width, across)) * bits // 8)
        for _ in range(top, height if size else 0, down):
            rows += bytes([random.randrange(5)]) + random.choice([random.randbytes, bytes])(size)
    chunks = []
    if depth == 8 and random.random() < 0.4:
        gammas = [png_chunk(b"gAMA", struct.pack(">I", value)) for value in (45455, 98000, 70000)]
        chunks.append(random.choice([png_chunk(b"sRGB", b"\0"), *gammas]))
    if kind == 3:
        chunks.append(png_chunk(b"PLTE", random.randbytes(3 * 2**depth)))
    if kind in (0, 2, 3) and random.random() < 0.4:
        clear = random.randbytes(random.randint(1, 2**depth)) if kind == 3 else bytes(2 + 2 * kind)
        chunks.append(png_chunk(b"tRNS", clear))
    return png_of(width, height, depth, kind, rows, *chunks, interlaced=interlaced)


def gif(random):
    size = random.randint(1, 20), random.randint(1, 20)
    frames = [picture(random, "RGB", size).quantize(random.choice([2, 16, 200]))]
    for _ in range(random.choice([0, 0, 1, 3])):
        frames.append(frames[-1].copy())
        frames[-1].paste(
            random.randrange(2), (size[0] // 3, 0, size[0], random.randint(1, size[1]))
        )
    options = {"interlace": random.random() < 0.5, "disposal": random.randrange(3)}
    if random.random() < 0.4:
        options["transparency"] = 1
    return saved(frames[0], "GIF", save_all=True, append_images=frames[1:], **options)


def bmp(random):
    data = bytearray(saved(picture(random, random.choice(["L", "RGB", "RGBA"])), "BMP"))
    if random.random() < 0.3:
        struct.pack_into("<i", data, 22, -struct.unpack_from("<i", data, 22)[0])
    return bytes(data)


def webp(random):
    mode, size = random.choice(["RGB", "RGBA"]), (random.randint(1, 20), random.randint(1, 20))
    first, *others = (picture(random, mode, size) for _ in range(random.choice([1, 1, 3])))
    lossless = random.random() < 0.5
    return saved(first, "WEBP", save_all=bool(others), append_images=others, lossless=lossless)


IMAGES = {"JPEG": jpeg, "PNG": png, "GIF": gif, "BMP": bmp, "WebP": webp}


def wav(random):
    def chunk(name, body):
        return struct.pack("<4sI", name, len(body)) + body

    channels, rate = random.randint(1, 3), random.choice([8000, 44100])
    layout = struct.pack("<HHIIHH", 1, channels, rate, 2 * channels * rate, 2 * channels, 16)
    chunks = [chunk(b"fmt ", layout + random.choice([b"", b"\0\0"]))]
    chunks.append(chunk(b"data", random.randbytes(2 * channels * random.randint(0, 12))))
    if random.random() < 0.4:
        chunks.insert(random.randint(0, 2), chunk(random.choice([b"JUNK", b"LIST"]), b"note"))
    return chunk(b"RIFF", b"WAVE" + b"".join(chunks))


def varint(value):
    value %= 2**64
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def field(number, body):
    return varint(number << 3 | 2) + varint(len(body)) + body


def feature(values, packed=True):
    """A Feature that holds an array, or no list at all for None."""
    if values is None:
        return b""
    if values.dtype.hasobject:
        return field(1, b"".join(field(1, value) for value in values))
    if values.dtype == np.float32:
        number, tag, items = 2, b"\x0d", [value.tobytes() for value in values]
    else:
        number, tag, items = 3, b"\x08", [varint(value) for value in values.tolist()]
    if packed and items:
        return field(number, field(1, b"".join(items)))
    return field(number, b"".join(tag + item for item in items))


def entries(pairs, number=1, key_first=True):
    """A map of features, or as field 2 one of feature lists. A key may come twice."""
    order = 1 if key_first else -1
    fields = ([field(1, key), field(2, value)][::order] for key, value in pairs)
    return field(number, b"".join(field(1, b"".join(each)) for each in fields))
