"""Reading, writing and locking a tuner's directory, which may lie in an object store."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from keras_tuner.src import backend
from keras_tuner.src.distribute.utils import has_chief_oracle

from mlprga.atomic import replacing


def join(folder: Any, name: str) -> str:
    """A path inside a folder, formed as KerasTuner forms it. `Path` would turn gs:// into gs:/."""
    return os.path.join(str(folder), name)  # noqa: PTH118


@contextmanager
def locked(project_dir: str | Path) -> Iterator[None]:
    """Hold a directory for one search, or raise `OSError` if another has it.

    The lock dies with its process. A directory in an object store has none.
    """
    if "://" in str(project_dir):
        yield
        return
    try:
        lock = FileLock(Path(project_dir, ".lock")).acquire(timeout=0)
    except Timeout:
        raise OSError(
            f"{project_dir} is in use by another search. Wait for it, or choose another "
            "project_name."
        ) from None
    with lock:
        yield


def refuse_if_in_use(project_dir: str) -> None:
    """Raise `OSError` if a search is running in a directory.

    A chief and its workers use one directory, and are let through.
    """
    if Path(project_dir).is_dir() and not has_chief_oracle():
        with locked(project_dir):
            pass


def delete_trials(project_dir: str) -> None:
    for folder in backend.io.glob(f"{project_dir}/trial_*"):
        backend.io.rmtree(folder)


def read(path: str) -> str | None:
    """The text of a file, or None if it does not exist."""
    if not backend.io.exists(path):
        return None
    with backend.io.File(path, "r") as file:
        return str(file.read())


def write_json(content: Any, path: str) -> str:
    """Write a JSON file whole or not at all, and return its text."""
    text = json.dumps(content)
    write_text(text, path)
    return text


def write_text(text: str, path: str) -> None:
    _write_bytes(text.encode(), path)


def write_arrays(lists: Mapping[str, Sequence[np.ndarray]], text: str, path: str) -> None:
    """Write named lists of arrays, and a text about them, as one `.npz` file."""
    arrays: dict[str, Any] = {
        f"{name}/{number}": array for name in lists for number, array in enumerate(lists[name])
    }
    buffer = BytesIO()
    np.savez(buffer, text=text.encode(), **arrays)
    _write_bytes(buffer.getvalue(), path)


def read_arrays(path: str) -> tuple[dict[str, list[np.ndarray]], str] | None:
    """The lists that are not empty, and the text, of `write_arrays`. None if there is no file."""
    if not backend.io.exists(path):
        return None
    with backend.io.File(path, "rb") as file:
        arrays = dict(np.load(BytesIO(file.read())))
    text = arrays.pop("text").item().decode()
    lists: dict[str, list[np.ndarray]] = {}
    for key, array in arrays.items():
        lists.setdefault(key.rpartition("/")[0], []).append(array)
    return lists, text


def _write_bytes(content: bytes, path: str) -> None:
    """Write a file whole or not at all.

    KerasTuner writes in place, and cannot reload a file that a kill has cut off.
    """
    if "://" in path:  # an object store, whose writes are whole anyway
        from tensorflow.io import gfile

        with gfile.GFile(path, "wb") as file:
            file.write(content)
    else:
        with replacing(Path(path), sync=False) as draft:
            draft.write_bytes(content)
