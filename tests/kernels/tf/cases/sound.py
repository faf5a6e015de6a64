import numpy as np

from asyncrt.registry import dtypes
from tests.kernels.tf.harness import case

FLOAT32 = dtypes.BY_NAME["float32"]


@case("AudioSpectrogram", trials=60)
def spectrogram(t):
    shape = (t.integer(0, 90), t.integer(1, 3)) if t.chance(0.95) else [8]
    t.check(
        input=t.tensor(FLOAT32, shape, low=-1, high=1),
        window_size=t.choice(1, 2, 3, 8, 16, 25, 40),
        stride=t.choice(1, 3, 10, 50),
        magnitude_squared=t.chance(),
    )


@case("Mfcc", trials=80)
def mfcc(t):
    shape = t.integer(1, 2), t.integer(0, 3), t.choice(1, 2, 9, 65, 257, 257)
    t.check(
        spectrogram=t.tensor(FLOAT32, shape, low=0, high=t.choice(0, 1, 1, 1000)),
        sample_rate=np.int32(t.choice(0, 6000, 8000, 16000, 16000, 22050, 44100)),
        upper_frequency_limit=t.choice(4000.0, 4000.0, 7600.0, 1234.5),
        lower_frequency_limit=t.choice(20.0, 20.0, 0.0, 300.7, 2000.0),
        filterbank_channel_count=t.choice(40, 40, 23, 13, 8),
        dct_coefficient_count=t.choice(13, 10, 1),
    )


@case("CTCGreedyDecoder", "CTCBeamSearchDecoder", trials=100)
def ctc(t):
    steps, batch, classes = t.integer(1, 14), t.integer(1, 3), t.choice(1, 2, 3, 4, 6, 30)
    spread = t.choice(1, 3, 10)
    logits = t.tensor(t.dtype(), (steps, batch, classes), low=-spread, high=spread)
    lengths = t.rng.integers(0, steps + 1 + t.chance(0.2), batch + t.chance(0.03), np.int32)
    if t.name == "CTCGreedyDecoder":
        logits = logits.round(t.choice(0, 5))
        options = {"blank_index": t.choice(-1, -1, 0, t.integer(-classes - 1, classes))}
    else:
        options = {"beam_width": t.choice(1, 2, 3, 5, 10, 100), "top_paths": t.choice(1, 1, 2, 3)}
        options["top_paths"] = min(options["top_paths"], options["beam_width"])
        options["tolerance"] = 1e-6  # TensorFlow adds probabilities in float32, whatever T is.
    t.check(inputs=logits, sequence_length=lengths, merge_repeated=t.chance(), **options)
