"""Sound: WAV files, spectrograms and mel-frequency cepstral coefficients."""

import functools
import struct

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.strings import byte_work
from asyncrt_kernels.tf.support import Tensor, boxed, check_size, scalar

_CHUNK = struct.Struct("<4sI")  # its name, and the size of what follows
# The encoding, channels, frames a second, bytes a second, bytes a frame, and bits a sample.
_FORMAT = struct.Struct("<HHIIHH")
_PCM = 1
_FULL_SCALE = 2**15
_BEFORE_FORMAT = (b"JUNK", b"bext", b"iXML", b"qlty", b"mext", b"levl", b"link", b"axml")
_LEAST_ENERGY = 1e-12  # so that an empty band has a logarithm


def _read_format(data: bytes) -> tuple[int, int, int]:
    """The number of channels, the sample rate, and the position of the next chunk."""
    if data[:4] != b"RIFF" or data[8:12] != b"WAVE":
        raise ValueError("not a WAV file: it does not start with RIFF and WAVE")
    position = 12
    while (chunk := _CHUNK.unpack_from(data, position))[0] != b"fmt ":
        if chunk[0] not in _BEFORE_FORMAT:
            raise ValueError(f"the WAV file has a chunk {chunk[0]!r} before its format")
        position += _CHUNK.size + chunk[1]
    position += _CHUNK.size
    encoding, channels, rate, per_second, per_frame, bits = _FORMAT.unpack_from(data, position)
    if chunk[1] not in (16, 18) or encoding != _PCM or bits != 16:
        raise ValueError(
            f"a WAV file must be 16-bit PCM (format 1), not {bits}-bit format {encoding}"
        )
    if not channels or per_frame != 2 * channels or per_second != per_frame * rate:
        raise ValueError("the sizes in the WAV file's header disagree with each other")
    return channels, rate, position + chunk[1]


def _read_wav(data: bytes) -> tuple[Tensor, int]:
    """The samples, as int16 by frame and channel, and their rate."""
    channels, rate, position = _read_format(data)
    samples = None
    while position < len(data):
        name, size = _CHUNK.unpack_from(data, position)
        position += _CHUNK.size
        if size >= 2**31:
            raise ValueError(f"the WAV file's chunk {name!r} claims {size:,} bytes")
        if name == b"data":
            size -= size % (2 * channels)
            if samples is not None or position + size > len(data):
                raise ValueError("the WAV file's samples are cut short, or in several chunks")
            samples = np.frombuffer(data, "<i2", size // 2, position).reshape(-1, channels)
        position += size
    if samples is None:
        raise ValueError("the WAV file has no data chunk")
    return samples, rate


@tf_op(
    "DecodeWav",
    "contents: string -> audio: float32, sample_rate: int32",
    fresh=True,
    work=byte_work(1),
    shaped_by=None,
)
def decode_wav(site: Site, *, desired_channels: int = -1, desired_samples: int = -1) -> Body:
    if min(desired_channels, desired_samples) < -1:
        raise ValueError("desired_channels and desired_samples must be -1 or more")

    def decode(contents: Tensor) -> tuple[Tensor, Tensor]:
        try:
            samples, rate = _read_wav(scalar(contents, "contents"))
        except struct.error:
            raise ValueError("the WAV file is cut short") from None
        frames = len(samples) if desired_samples == -1 else desired_samples
        channels = samples.shape[1] if desired_channels == -1 else desired_channels
        check_size([frames, channels], 4, "the sound")
        audio = np.zeros((frames, channels), np.float32)
        kept = samples[:frames, :channels]
        audio[: len(kept), : kept.shape[1]] = kept
        audio[: len(kept), kept.shape[1] :] = kept[:, -1:]  # The last channel fills the others.
        audio *= 1 / _FULL_SCALE
        return audio, np.uint32(rate).astype(np.int32)

    return decode


@tf_op("EncodeWav", "audio: float32, sample_rate: int32 -> contents: string")
def encode_wav(site: Site) -> Body:
    def encode(audio: Tensor, sample_rate: Tensor) -> Tensor:
        rate = scalar(sample_rate, "sample_rate")
        if (
            audio.ndim != 2
            or not 0 < audio.shape[1] < 2**15
            or rate < 1
            or audio.size >= 2**31 - 22
        ):
            raise ValueError("audio must be [frames, channels] under 4 GiB, at a positive rate")
        scaled = audio.astype(np.float64) * _FULL_SCALE
        rounded = np.trunc(scaled + np.copysign(0.5, scaled))
        data = rounded.clip(-_FULL_SCALE, _FULL_SCALE - 1).astype("<i2").tobytes()
        channels = audio.shape[1]
        layout = _FORMAT.pack(_PCM, channels, rate, 2 * channels * rate % 2**32, 2 * channels, 16)
        head = (
            b"WAVE" + _CHUNK.pack(b"fmt ", len(layout)) + layout + _CHUNK.pack(b"data", len(data))
        )
        return boxed(_CHUNK.pack(b"RIFF", len(head) + len(data)) + head + data)

    return encode


@tf_op(
    "AudioSpectrogram",
    "input: float32 -> spectrogram: float32",
    fresh=True,
    work=lambda audio: 40 * audio.size,
)
def audio_spectrogram(
    site: Site, *, window_size: int, stride: int, magnitude_squared: bool = False
) -> Body:
    if window_size < 2 or stride < 1:
        raise ValueError("window_size must be 2 or more, and stride 1 or more")
    length = 1 << (window_size - 1).bit_length()

    @functools.cache
    def hann() -> Tensor:
        return 0.5 - 0.5 * np.cos(2 * np.pi / window_size * np.arange(window_size))

    def spectrogram(audio: Tensor) -> Tensor:
        if audio.ndim != 2:
            raise ValueError(f"input must be [frames, channels], not {list(audio.shape)}")
        shape = audio.shape[1], max(0, (len(audio) - window_size) // stride + 1), length // 2 + 1
        check_size(shape, 4, "the spectrogram")
        if 0 in shape:
            return np.empty(shape, np.float32)
        spectrum = np.fft.rfft(
            sliding_window_view(audio.T, window_size, 1)[:, ::stride] * hann(), length
        )
        power = (np.square(spectrum.real) + np.square(spectrum.imag)).astype(np.float32)
        return power if magnitude_squared else np.sqrt(power)

    return spectrogram


def _mel(hertz: Tensor) -> Tensor:
    return 1127 * np.log1p(hertz / 700)


def _filterbank(
    bins: int, rate: int, bands: int, low: float, high: float
) -> tuple[slice, Tensor] | None:
    """The bins that count, and each one's share in each band: triangles, evenly spaced in mels.

    There are none if the spectrum stops below the upper limit.
    """
    step = 0.5 * rate / (bins - 1)
    first, last = int(1.5 + low / step), int(high / step)
    if last >= bins:
        return None
    spacing = (_mel(high) - _mel(low)) / (bands + 1)
    positions = (_mel(np.arange(first, last + 1) * step) - _mel(low)) / spacing
    shares = np.maximum(1 - abs(positions[:, None] - np.arange(1, bands + 1)), 0)
    return slice(first, last + 1), shares


@tf_op(
    "Mfcc",
    "spectrogram: float32, sample_rate: int32 -> output: float32",
    fresh=True,
    work=lambda spectrogram, _: 10 * spectrogram.size,
    calls_blas=True,
)
def mfcc(
    site: Site,
    *,
    upper_frequency_limit: float = 4000.0,
    lower_frequency_limit: float = 20.0,
    filterbank_channel_count: int = 40,
    dct_coefficient_count: int = 13,
) -> Body:
    bands, count = filterbank_channel_count, dct_coefficient_count
    if not 0 <= lower_frequency_limit < upper_frequency_limit < np.inf or not 0 < count <= bands:
        raise ValueError(
            "the frequency limits must ascend from 0 or more, and dct_coefficient_count must be "
            "from 1 to filterbank_channel_count"
        )
    check_size([bands, count], 8, "the cosine transform")
    angles = np.outer(np.arange(bands) + 0.5, np.arange(count)) * (np.pi / bands)
    cosines = np.sqrt(2 / bands) * np.cos(angles)
    limits = float(np.float32(lower_frequency_limit)), float(np.float32(upper_frequency_limit))
    filterbank = functools.lru_cache(8)(lambda bins, rate: _filterbank(bins, rate, bands, *limits))

    def coefficients(spectrogram: Tensor, sample_rate: Tensor) -> Tensor:
        rate = scalar(sample_rate, "sample_rate")
        if spectrogram.ndim != 3 or spectrogram.shape[2] < 2 or rate < 1:
            raise ValueError(
                "spectrogram must be [channels, frames, bins] with two bins or more, at a positive "
                f"rate, not {list(spectrogram.shape)} at {rate}"
            )
        bank = filterbank(spectrogram.shape[2], rate)
        if bank is None:  # TensorFlow only logs that, and gives zeros.
            return np.zeros((*spectrogram.shape[:2], count), np.float32)
        used, weights = bank
        energies = np.sqrt(spectrogram[..., used], dtype=np.float64) @ weights
        return (np.log(np.maximum(energies, _LEAST_ENERGY)) @ cosines).astype(np.float32)

    return coefficients
