"""Two indexes of the catalogue. Each returns the names of its best matches, the best first."""

import re
import sqlite3
import threading

import numpy as np

from . import models

_LIMIT = 5
_LEAST_SIMILARITY = 0.15


class VectorStore:
    """Finds texts that resemble the query, even a misspelt one."""

    def __init__(self, documents: dict[str, str]) -> None:
        self._names = list(documents)
        self._vectors = models.embed([f"{name} {text}" for name, text in documents.items()])

    def nearest(self, vector: models.Array) -> list[str]:
        similarity = self._vectors @ vector
        best = np.argsort(-similarity)[:_LIMIT]
        return [self._names[i] for i in best if similarity[i] >= _LEAST_SIMILARITY]


class KeywordStore:
    """Finds texts that hold the query's words, with SQLite's full-text search."""

    def __init__(self, documents: dict[str, str]) -> None:
        # A query whose request was cancelled goes on, on its thread, so `close` must wait for it.
        self._lock = threading.Lock()
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        self._database.execute("CREATE VIRTUAL TABLE docs USING fts5(name, text, tokenize=porter)")
        self._database.executemany("INSERT INTO docs VALUES (?, ?)", documents.items())

    def matching(self, query: str) -> list[str]:
        # In quotes, no word is taken for an operator of the search language, such as NOT.
        any_word = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", query)) or '""'
        with self._lock:
            rows = self._database.execute(
                "SELECT name FROM docs(?) ORDER BY rank LIMIT ?", (any_word, _LIMIT)
            )
            return [name for (name,) in rows]

    def close(self) -> None:
        with self._lock:
            self._database.close()
