"""The checkpoint: a journal of finished work. A search is a function of its seed, so replaying it resumes it.

The file is an SQLite database, which gives atomic writes and a lock that dies with its process.
"""

import json
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

FORMAT_VERSION = 1
_APPLICATION_ID = 0x4D4C5052  # "MLPR"


class CheckpointError(OSError):
    """The checkpoint cannot be used. What it held is unharmed."""


class Journal:
    """Without a database it remembers nothing."""

    def __init__(self, database: sqlite3.Connection | None = None, path: Path | None = None) -> None:
        self._database, self._path = database, path

    def __bool__(self) -> bool:
        return self._database is not None

    def recall(self, name: str, default: Any) -> Any:
        rows = self._execute("SELECT value FROM facts WHERE name = ?", name)
        return json.loads(rows[0][0]) if rows else default

    def insist(self, facts: Mapping[str, Any]) -> None:
        """Refuse a journal that holds other facts, and then write these down."""
        if different := [name for name, value in facts.items() if self.recall(name, value) != value]:
            raise CheckpointError(
                f"The checkpoint {self._path} is of a search with other {', '.join(different)}. "
                "Go back to those, or choose another path."
            )
        for name, value in facts.items():
            self._execute("INSERT OR IGNORE INTO facts VALUES (?, ?)", name, json.dumps(value))

    def get(self, key: str, dtype: str = "<f4") -> np.ndarray | None:
        rows = self._execute("SELECT numbers FROM work WHERE key = ?", key)
        return np.frombuffer(rows[0][0], dtype).copy() if rows else None

    def put(self, key: str, numbers: np.ndarray, dtype: str = "<f4") -> None:
        self._execute("INSERT OR IGNORE INTO work VALUES (?, ?)", key, numbers.astype(dtype).tobytes())

    def _execute(self, statement: str, *values: Any) -> list[Any]:
        return self._database.execute(statement, values).fetchall() if self._database else []


@contextmanager
def open_journal(path: str | os.PathLike[str] | None) -> Iterator[Journal]:
    if path is None:
        yield Journal()
        return
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as database:
            _take_over(database, path)
            yield Journal(database, Path(path))
    except sqlite3.Error as error:
        causes = {"SQLITE_BUSY": "is in use by another search", "SQLITE_NOTADB": "is not an mlprga checkpoint"}
        cause = causes.get(error.sqlite_errorname, f"cannot be read or written ({error})")
        raise CheckpointError(f"The checkpoint {path} {cause}.") from error


def _take_over(database: sqlite3.Connection, path: str | os.PathLike[str]) -> None:
    database.execute("PRAGMA locking_mode = EXCLUSIVE")
    owner, version, n_tables = (
        database.execute(query).fetchone()[0]
        for query in ("PRAGMA application_id", "PRAGMA user_version", "SELECT count(*) FROM sqlite_master")
    )
    if n_tables and owner != _APPLICATION_ID:
        raise CheckpointError(f"The checkpoint {path} is not an mlprga checkpoint.")
    if version > FORMAT_VERSION:
        raise CheckpointError(f"The checkpoint {path} is from a newer mlprga. Upgrade to open it.")
    # A write-ahead log survives a crash without waiting for the disk after every network.
    database.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; BEGIN EXCLUSIVE;"
        + ("" if n_tables else _SCHEMA)
        + "COMMIT;"
    )


_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT);
CREATE TABLE work (key TEXT PRIMARY KEY, numbers BLOB);
"""
