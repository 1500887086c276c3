"""Reading, writing and locking a tuner's directory, which may lie in an object store."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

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
    """Write a JSON file whole or not at all, and return its text.

    KerasTuner writes in place, and cannot reload a file that a kill has cut off.
    """
    text = json.dumps(content)
    if "://" in path:  # an object store, whose writes are whole anyway
        from tensorflow.io import gfile

        with gfile.GFile(path, "w") as file:
            file.write(text)
    else:
        with replacing(Path(path), sync=False) as draft:
            draft.write_text(text)
    return text
