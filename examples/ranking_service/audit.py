"""The record of what each user was shown, in SQLite."""

import json
import sqlite3
import threading

_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS audit (
    at TEXT DEFAULT CURRENT_TIMESTAMP, user_id INTEGER, query TEXT, shown TEXT
);
"""


class AuditLog:
    def __init__(self, path: str) -> None:
        # A write whose request was cancelled goes on, on its thread, so `close` must wait for it.
        self._lock = threading.Lock()
        self._connection = sqlite3.connect(path, check_same_thread=False)
        self._connection.executescript(_SCHEMA)

    def write(self, user_id: int, query: str, shown: list[str]) -> None:
        with self._lock, self._connection:
            self._connection.execute(
                "INSERT INTO audit (user_id, query, shown) VALUES (?, ?, ?)",
                (user_id, query, json.dumps(shown)),
            )

    def close(self) -> None:
        with self._lock:
            self._connection.close()
