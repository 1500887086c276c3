"""The checkpoint: a record of finished work, by which a search resumes.

A search is a function of its seeds, so replaying the record takes it to where it stopped.

The file is an SQLite database, which gives atomic writes and a lock that dies with its process.
Folders such as Google Drive may never upload a file that stays open. So new work collects in a
second, pending database beside it, and is moved over after each generation.
"""

import json
import os
import re
import sqlite3
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from mlprga.migrations import checkpoint as earlier
from mlprga.search.presets import preset_of

FORMAT_VERSION = 3
_APPLICATION_ID = 0x4D4C5052  # "MLPR"
_WITH_CHECKSUM = "crc "  # begins the key of a record that ends in a checksum
_CHECKSUM_BYTES = 4
_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT);
CREATE TABLE work (key TEXT PRIMARY KEY, numbers BLOB);
"""
# A search may be resumed with other values of these parameters.
_FREE_TO_CHANGE = (
    "n_generations",
    "time_limit",
    "checkpoint",
    "n_jobs",
    "verbose",
    "ensemble_size",
    "cv",  # which is checked by the folds that it gives
    "threshold",
    "costs",
    "pos_label",
)


class CheckpointError(OSError):
    """The checkpoint cannot be used. What it held is unharmed."""


class CheckpointInUse(CheckpointError):
    """Another search has the checkpoint open."""


class SearchCheckpoint:
    """Arrays of numbers by key, and the facts that say which search they are of.

    `open_checkpoint` makes one. Without a path it is false, and remembers nothing.
    """

    def __init__(self, path: Path | None = None, pending: sqlite3.Connection | None = None) -> None:
        self._path = path
        self._pending = pending
        self._file: sqlite3.Connection | None = None
        self._facts: dict[str, Any] = {}
        self._keys_in_file: set[str] = set()
        self._prefixes = [_WITH_CHECKSUM]  # of the keys to look under; new records get the first
        self._version = FORMAT_VERSION
        if path and path.exists():
            self._read_file(path)
        elif pending:  # anything in it is of a search whose checkpoint was deleted
            pending.execute("DELETE FROM work")

    def __bool__(self) -> bool:
        return self._path is not None

    @property
    def has_work(self) -> bool:
        return bool(self._keys_in_file or self._pending_keys())

    def require_estimator(self, estimator: Any, fresh_seeds: list[int]) -> list[int]:
        """Refuse a checkpoint of another estimator or other parameters, and return the seeds.

        Those are the recorded ones if there are any, so that even an unseeded search resumes.
        """
        if not self:
            return fresh_seeds
        self._require({"estimator": type(estimator).__name__})
        parameters = estimator.get_params(deep=False)
        facts: dict[str, Any] = {
            name: earlier.without_later_defaults(re.sub(r" at 0x\w+", "", repr(value)))
            for name, value in parameters.items()
            if name not in _FREE_TO_CHANGE
        }
        facts["seeds"] = self._facts.get("seeds", fresh_seeds)
        space = parameters.get("space")
        preset = preset_of(space).name if isinstance(space, dict) else None
        self._require(facts, earlier.changed_facts(self._version, preset, parameters.get("loss")))
        return facts["seeds"]

    def require_rows(self, digests: Mapping[str, str]) -> None:
        """Refuse a checkpoint of other data or folds, and write all facts to a new one.

        The digests also go into each record's key, so that it serves no other rows.
        """
        of_these_rows = "".join(digest[:16] for digest in digests.values()) + " "
        self._prefixes = [_WITH_CHECKSUM + of_these_rows]
        if self._version == FORMAT_VERSION:
            self._require(digests)
        else:
            is_same = not self._differing(digests)
            self._prefixes += earlier.key_prefixes(self._version, of_these_rows, is_same)
        if not self.has_work:
            with self._closed_afterwards() as file:
                file.executescript(
                    f"BEGIN; PRAGMA user_version = {FORMAT_VERSION}; DELETE FROM facts; COMMIT;"
                )
                facts = [(name, json.dumps(value)) for name, value in self._facts.items()]
                _insert_all(file, "facts", facts)

    def get(self, key: str, dtype: str = "<f4") -> np.ndarray | None:
        """Return the numbers that were put under this key, or None if absent or damaged."""
        for full_key in (prefix + key for prefix in self._prefixes):
            database = self._opened() if full_key in self._keys_in_file else self._pending
            query = "SELECT numbers FROM work WHERE key = ?"
            row = database and database.execute(query, [full_key]).fetchone()
            content = _undamaged(full_key, row[0]) if row else None
            if content is not None:
                return np.frombuffer(content, dtype).copy()
        return None

    def put(self, key: str, numbers: np.ndarray, dtype: str = "<f4") -> None:
        """Record the numbers under this key, unless it already has a sound record."""
        if self._pending and self.get(key, dtype) is None:
            full_key = self._prefixes[0] + key
            content = numbers.astype(dtype).tobytes()
            record = full_key, content + _checksum(full_key, content)
            self._pending.execute("INSERT OR REPLACE INTO work VALUES (?, ?)", record)

    def flush(self) -> None:
        """Move the pending work over, and leave a closed file that holds all the work so far."""
        keys = self._pending_keys()
        if self._pending and keys:
            with self._closed_afterwards() as file:
                _insert_all(file, "work", self._pending.execute("SELECT * FROM work"))
            self._keys_in_file.update(keys)
            self._pending.execute("DELETE FROM work")
        self._close()

    def _read_file(self, path: Path) -> None:
        damaged = f"The checkpoint {path} is damaged. Delete it, or choose another path."
        with self._closed_afterwards() as file:
            if _ask(file, "PRAGMA quick_check") != "ok":
                raise CheckpointError(damaged)
            self._keys_in_file = {key for (key,) in file.execute("SELECT key FROM work")}
            if not self.has_work:  # the facts of a search that failed before it began bind nobody
                return
            self._version = _ask(file, "PRAGMA user_version")
            try:
                rows = file.execute("SELECT * FROM facts")
                self._facts = {name: json.loads(value) for name, value in rows}
            except (ValueError, TypeError) as error:
                raise CheckpointError(damaged) from error

    def _require(self, facts: Mapping[str, Any], exempt: Collection[str] = ()) -> None:
        """Refuse a checkpoint that has other values of these facts, and note them for a new one."""
        if different := [name for name in self._differing(facts) if name not in exempt]:
            raise CheckpointError(
                f"The checkpoint {self._path} is of a search with other {', '.join(different)}. "
                "Go back to those, or choose another path."
            )
        self._facts |= facts

    def _differing(self, facts: Mapping[str, Any]) -> list[str]:
        return [name for name, value in facts.items() if self._facts.get(name, value) != value]

    def _pending_keys(self) -> list[str]:
        rows = self._pending.execute("SELECT key FROM work") if self._pending else ()
        return [key for (key,) in rows]

    @contextmanager
    def _closed_afterwards(self) -> Iterator[sqlite3.Connection]:
        try:
            yield self._opened()
        finally:
            self._close()

    def _opened(self) -> sqlite3.Connection:
        self._file = self._file or _connect(self._path, shown=self._path)
        return self._file

    def _close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None


@contextmanager
def open_checkpoint(path: str | os.PathLike[str] | None) -> Iterator[SearchCheckpoint]:
    """Open or create the checkpoint at this path, and lock other searches out until the end.

    The lock is that of the pending database, which stays open. A new file that gets no work is
    removed again. Any failure of SQLite is raised as a `CheckpointError`.
    """
    if path is None:
        yield SearchCheckpoint()
        return
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with _explaining_errors(path), _pending_database(path) as pending:
        is_new = not path.exists()
        checkpoint = SearchCheckpoint(path, pending)
        try:
            yield checkpoint
        finally:
            checkpoint.flush()
            if is_new and not checkpoint.has_work:
                path.unlink(missing_ok=True)


@contextmanager
def _pending_database(path: Path) -> Iterator[sqlite3.Connection]:
    """Open the database beside the checkpoint. At the end it is deleted, if it holds no work."""
    pending_path = Path(f"{path}-pending")
    is_empty = False
    try:
        with closing(_connect(pending_path, shown=path)) as pending:
            try:
                yield pending
            finally:
                is_empty = not _ask(pending, "SELECT count(*) FROM work")
    finally:
        if is_empty:
            with suppress(OSError):  # another search has just opened it
                pending_path.unlink()


@contextmanager
def _explaining_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        name = getattr(error, "sqlite_errorname", None)  # an error in decoding a text has none
        if name == "SQLITE_BUSY":
            raise CheckpointInUse(f"The checkpoint {path} is in use by another search.") from error
        if name == "SQLITE_NOTADB":
            raise CheckpointError(f"The checkpoint {path} is not an mlprga checkpoint.") from error
        message = f"The checkpoint {path} cannot be read or written ({error})."
        raise CheckpointError(message) from error


def _connect(path: Any, shown: Path | None) -> sqlite3.Connection:
    """Open and lock one of the two databases, with its tables. Errors name the path `shown`."""
    database = sqlite3.connect(path, timeout=0, isolation_level=None)
    try:
        database.execute("PRAGMA locking_mode = EXCLUSIVE")
        n_tables = _ask(database, "SELECT count(*) FROM sqlite_master")
        if n_tables and _ask(database, "PRAGMA application_id") != _APPLICATION_ID:
            raise CheckpointError(f"The checkpoint {shown} is not an mlprga checkpoint.")
        if _ask(database, "PRAGMA user_version") > FORMAT_VERSION:
            raise CheckpointError(
                f"The checkpoint {shown} is from a newer mlprga. Upgrade to open it."
            )
        # A write-ahead log survives a crash without waiting for the disk after every network.
        database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; "
            f"BEGIN EXCLUSIVE; {'' if n_tables else _SCHEMA} COMMIT;"
        )
    except BaseException:
        database.close()
        raise
    return database


def _ask(database: sqlite3.Connection, query: str) -> Any:
    return database.execute(query).fetchone()[0]


def _insert_all(database: sqlite3.Connection, table: str, rows: Iterable[Any]) -> None:
    """Insert the rows in one transaction, so that a crash leaves all of them or none."""
    with database:
        database.execute("BEGIN")
        database.executemany(f"INSERT OR REPLACE INTO {table} VALUES (?, ?)", rows)


def _checksum(key: str, content: bytes) -> bytes:
    return zlib.crc32(key.encode() + content).to_bytes(_CHECKSUM_BYTES, "little")


def _undamaged(key: str, record: Any) -> bytes | None:
    """Return the record's numbers as bytes, or None if they are not what was written."""
    if not isinstance(record, bytes):
        return None
    if not key.startswith(_WITH_CHECKSUM):
        return record if earlier.looks_whole(record) else None
    content = record[:-_CHECKSUM_BYTES]
    return content if record[-_CHECKSUM_BYTES:] == _checksum(key, content) else None
