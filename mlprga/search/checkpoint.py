"""The checkpoint: a record of finished work. A search is a function of its seed, so replaying the record resumes it.

The file is an SQLite database, which gives atomic writes and a lock that dies with its process. Folders such as
Google Drive may never upload a file that stays open, so new work collects in a second database beside it, and is
moved over after each generation.
"""

import json
import os
import sqlite3
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

FORMAT_VERSION = 3
_APPLICATION_ID = 0x4D4C5052  # "MLPR"
_WITH_CHECKSUM = "crc "  # begins the key of a record that ends in a checksum
_CHECKSUM_BYTES = 4
_ZEROED_SECTOR = bytes(256)  # at least so much of one; no trained weights look like this
_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT);
CREATE TABLE work (key TEXT PRIMARY KEY, numbers BLOB);
"""


class CheckpointError(OSError):
    """The checkpoint cannot be used. What it held is unharmed."""


class CheckpointInUse(CheckpointError):
    """Another search has it open."""


class Checkpoint:
    """Without a path it remembers nothing."""

    def __init__(self, path: Path | None = None, pending: sqlite3.Connection | None = None) -> None:
        self._path, self._pending = path, pending
        self._file: sqlite3.Connection | None = None
        self._facts: dict[str, Any] = {}
        self._keys: set[str] = set()
        self._prefixes = [_WITH_CHECKSUM]  # of the keys to look under; new records get the first
        self._version = FORMAT_VERSION
        if not (path and pending):
            return
        if not path.exists():  # what is pending is then of a search whose checkpoint was deleted
            pending.execute("DELETE FROM work")
            return
        with self._closed_afterwards() as file:
            if file.execute("PRAGMA quick_check").fetchone() != ("ok",):
                raise _damaged(path)
            self._keys = {key for (key,) in file.execute("SELECT key FROM work")}
            if self.has_work:  # the settings of a search that failed before it began bind nobody
                self._version = file.execute("PRAGMA user_version").fetchone()[0]
                try:
                    self._facts = {
                        name: json.loads(value)
                        for name, value in file.execute("SELECT * FROM facts")
                    }
                except (ValueError, TypeError) as error:
                    raise _damaged(path) from error

    @property
    def has_work(self) -> bool:
        return bool(self._keys or self._pending_keys())

    def __bool__(self) -> bool:
        return self._path is not None

    def recall(self, name: str, default: Any) -> Any:
        return self._facts.get(name, default)

    def insist(self, facts: Mapping[str, Any], other_in_format_1: Collection[str] = ()) -> None:
        """Refuse a checkpoint that holds other facts, but for those that the same call gave otherwise in format 1."""
        held = [name for name in facts if self._version > 1 or name not in other_in_format_1]
        if different := [name for name in held if self.recall(name, facts[name]) != facts[name]]:
            raise CheckpointError(
                f"The checkpoint {self._path} is of a search with other {', '.join(different)}. "
                "Go back to those, or choose another path."
            )
        self._facts |= facts

    def insist_on_rows(self, digests: Mapping[str, str]) -> None:
        """As `insist`, for the data and the folds; then all facts are written down.

        The digests also mark each record, so that it serves no other rows.

        Earlier formats come from before tables were read and cut as they are now, so the same call may well give
        other digests. Their search goes on: all its records stay, and they are used if they are of these rows.
        """
        is_same = all(self.recall(name, digest) == digest for name, digest in digests.items())
        if self._version == FORMAT_VERSION:
            self.insist(digests)
        of_these_rows = "".join(digest[:16] for digest in digests.values()) + " "
        self._prefixes = [_WITH_CHECKSUM + of_these_rows]
        if self._version < FORMAT_VERSION:
            self._prefixes.append(of_these_rows)
        if self._version == 1 and is_same:
            self._prefixes.append("")
        if not self.has_work:
            with self._closed_afterwards() as file:
                file.executescript(
                    f"BEGIN; PRAGMA user_version = {FORMAT_VERSION}; DELETE FROM facts; COMMIT;"
                )
                facts = [(name, json.dumps(value)) for name, value in self._facts.items()]
                _insert(file, "facts", facts)

    def get(self, key: str, dtype: str = "<f4") -> np.ndarray | None:
        """The numbers that were put under this key. None if there are none, or they are damaged and must be redone."""
        for full in (prefix + key for prefix in self._prefixes):
            database = self._opened() if full in self._keys else self._pending
            row = (
                database
                and database.execute("SELECT numbers FROM work WHERE key = ?", [full]).fetchone()
            )
            if row and (content := _undamaged(full, row[0])) is not None:
                return np.frombuffer(content, dtype).copy()
        return None

    def put(self, key: str, numbers: np.ndarray, dtype: str = "<f4") -> None:
        if self._pending and self.get(key, dtype) is None:
            full = self._prefixes[0] + key
            content = numbers.astype(dtype).tobytes()
            record = full, content + _checksum(full, content)
            self._pending.execute("INSERT OR REPLACE INTO work VALUES (?, ?)", record)

    def flush(self) -> None:
        """Leave a closed file that holds all the work so far."""
        if self._pending and (keys := self._pending_keys()):
            with self._closed_afterwards() as file:
                _insert(file, "work", self._pending.execute("SELECT * FROM work"))
            self._keys.update(keys)
            self._pending.execute("DELETE FROM work")
        self._close()

    def _pending_keys(self) -> list[str]:
        return (
            [key for (key,) in self._pending.execute("SELECT key FROM work")]
            if self._pending
            else []
        )

    @contextmanager
    def _closed_afterwards(self) -> Iterator[sqlite3.Connection]:
        try:
            yield self._opened()
        finally:
            self._close()

    def _close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None

    def _opened(self) -> sqlite3.Connection:
        self._file = self._file or _connect(self._path, self._path)
        return self._file


def _damaged(path: Path) -> CheckpointError:
    return CheckpointError(f"The checkpoint {path} is damaged. Delete it, or choose another path.")


def _checksum(key: str, content: bytes) -> bytes:
    return zlib.crc32(key.encode() + content).to_bytes(_CHECKSUM_BYTES, "little")


def _undamaged(key: str, record: Any) -> bytes | None:
    """The record's numbers as bytes, or None if they are not what was written."""
    if not isinstance(record, bytes):
        return None
    if not key.startswith(_WITH_CHECKSUM):  # of format 1 or 2
        return None if _ZEROED_SECTOR in record else record
    content = record[:-_CHECKSUM_BYTES]
    return content if record[-_CHECKSUM_BYTES:] == _checksum(key, content) else None


def _insert(file: sqlite3.Connection, table: str, rows: Iterable[Any]) -> None:
    """All or none."""
    with file:
        file.execute("BEGIN")
        file.executemany(f"INSERT OR REPLACE INTO {table} VALUES (?, ?)", rows)


@contextmanager
def open_checkpoint(path: str | os.PathLike[str] | None) -> Iterator[Checkpoint]:
    """The pending database stays open, and so locks other searches out."""
    if path is None:
        yield Checkpoint()
        return
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    pending_path, is_spent = Path(f"{path}-pending"), False
    try:
        with closing(_connect(pending_path, path)) as pending:
            try:
                is_new, checkpoint = not path.exists(), Checkpoint(path, pending)
                try:
                    yield checkpoint
                finally:
                    checkpoint.flush()
                    if is_new and not checkpoint.has_work:
                        path.unlink(missing_ok=True)
            finally:
                is_spent = not pending.execute("SELECT count(*) FROM work").fetchone()[0]
    except sqlite3.Error as error:
        error_name = getattr(
            error, "sqlite_errorname", None
        )  # which an error in decoding a text lacks
        if error_name == "SQLITE_BUSY":
            raise CheckpointInUse(f"The checkpoint {path} is in use by another search.") from error
        is_other = error_name == "SQLITE_NOTADB"
        cause = (
            "is not an mlprga checkpoint" if is_other else f"cannot be read or written ({error})"
        )
        raise CheckpointError(f"The checkpoint {path} {cause}.") from error
    finally:
        if is_spent:
            with suppress(OSError):  # another search has just opened it
                pending_path.unlink()


def _connect(path: Any, shown: Path | None) -> sqlite3.Connection:
    database = sqlite3.connect(path, timeout=0, isolation_level=None)
    try:
        database.execute("PRAGMA locking_mode = EXCLUSIVE")
        owner, version, n_tables = (
            database.execute(query).fetchone()[0]
            for query in (
                "PRAGMA application_id",
                "PRAGMA user_version",
                "SELECT count(*) FROM sqlite_master",
            )
        )
        if n_tables and owner != _APPLICATION_ID:
            raise CheckpointError(f"The checkpoint {shown} is not an mlprga checkpoint.")
        if version > FORMAT_VERSION:
            raise CheckpointError(
                f"The checkpoint {shown} is from a newer mlprga. Upgrade to open it."
            )
        # A write-ahead log survives a crash without waiting for the disk after every network.
        database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; BEGIN EXCLUSIVE;"
            + ("" if n_tables else _SCHEMA)
            + "COMMIT;"
        )
    except BaseException:
        database.close()
        raise
    return database
