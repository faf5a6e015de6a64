"""Stand-ins for an embedding model and a language model, which need no download."""

import asyncio
import zlib
from collections.abc import AsyncIterator

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]

_WIDTH = 2048
_SECONDS_PER_TOKEN = 0.01


def embed(texts: list[str]) -> Array:
    """Return a unit row for each text. Texts are close if they share runs of three letters."""
    rows = np.zeros((len(texts), _WIDTH), np.float32)
    for row, text in zip(rows, texts, strict=True):
        letters = f" {text.casefold()} ".encode()
        row[[zlib.crc32(letters[i : i + 3]) % _WIDTH for i in range(len(letters) - 2)]] = 1
    rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1)
    return rows


async def recommend(name: str, description: str) -> AsyncIterator[str]:
    """Yield a recommendation word by word, at a language model's pace."""
    for word in f"The best match in the catalogue is our {name}. {description}".split():
        await asyncio.sleep(_SECONDS_PER_TOKEN)
        yield word + " "
