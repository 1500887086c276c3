"""Writing a file whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

DRAFT_PREFIX = ".draft-"


@contextmanager
def replacing(path: str | os.PathLike[str], sync: bool = True) -> Iterator[Path]:
    """Yield a path to write a draft to, and move the draft to `path` when the block ends.

    If the block raises, `path` stays as it was. The draft has the same name, in a temporary folder,
    since many writers choose a format by the name. With `sync`, the draft is flushed to disk before
    it is moved, so that a power cut cannot leave half a file either.
    """
    path = Path(path)
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {path.parent}.")
    # Not by `tempfile`: on Windows its folders admit only their owner, and a file keeps that
    # restriction when it is moved out.
    folder = path.parent / f"{DRAFT_PREFIX}{uuid4().hex[:12]}"
    folder.mkdir()
    try:
        draft = folder / path.name
        yield draft
        if sync:
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
