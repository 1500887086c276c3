"""The folder that `mlprga fit` writes: one run at a time, and nothing in it lost by a mistake."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from mlprga.atomic import DRAFT_PREFIX
from mlprga.cli.arguments import MODEL
from mlprga.search.checkpoint import CheckpointError, CheckpointInUse, open_checkpoint

OUTPUTS = (MODEL, "history.csv", "convergence.png", "report.html", "model.keras")
UNFINISHED = "unfinished.mlprga"
SEARCH_CHECKPOINT = "search.checkpoint"
FINAL_CHECKPOINT = "final.checkpoint"
_CHECKPOINTS = (SEARCH_CHECKPOINT, FINAL_CHECKPOINT)
_CHECKPOINT_FILES = [
    name + ending for name in _CHECKPOINTS for ending in ("", "-wal", "-pending", "-pending-wal")
]
_LOCK = ".mlprga.lock"
_ASIDE = ".old"


def refuse_to_replace(outputs: Iterable[Path], inputs: list[Path], overwrite: bool) -> None:
    """Raise if an output is one of the inputs, or if it exists and `overwrite` is not given.

    An input is also known through a link, and by its name in other letter case.
    """
    existing = [path for path in outputs if path.exists()]
    for source in inputs:
        if source.exists() and any(map(source.samefile, existing)):
            raise ValueError(f"The output would replace the input {source}. Choose another --out.")
    if existing and not overwrite:
        raise FileExistsError(f"{existing[0]} exists. Choose another --out, or add --overwrite.")


@contextmanager
def taken_over(folder: Path, source: Path, overwrite: bool) -> Iterator[None]:
    """Create and lock the folder for a run on the file `source`. If it stays empty, it is removed.

    Results in it are replaced only by a resumed run of the search that wrote them, or on request.
    """
    set_aside = [name + _ASIDE for name in _CHECKPOINT_FILES]
    ours = (*OUTPUTS, UNFINISHED, *_CHECKPOINT_FILES, *set_aside)
    refuse_to_replace((folder / name for name in ours), [source], overwrite=True)
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / _LOCK, timeout=0):
            try:
                _make_ready(folder, overwrite)
                yield
            finally:
                with suppress(OSError):  # Windows keeps an open file
                    (folder / _LOCK).unlink()
    except Timeout:
        message = f"{folder} is in use by another run. Wait for it, or choose another --out."
        raise OSError(message) from None
    finally:
        if is_new:
            with suppress(OSError):  # it is not empty
                folder.rmdir()


def _make_ready(folder: Path, overwrite: bool) -> None:
    can_resume = any((folder / name).exists() for name in _CHECKPOINTS)
    has_results = any((folder / name).exists() for name in OUTPUTS)
    if has_results and not (overwrite or can_resume):
        raise FileExistsError(
            f"{folder} already holds results. Choose another --out, or add --overwrite."
        )
    for draft in folder.glob(f"{DRAFT_PREFIX}*/"):  # that a killed run has left
        shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def checkpoints_set_aside(folder: Path) -> Iterator[None]:
    """Move the checkpoints out of a new search's way, and delete them at the end.

    They come back if the new search is refused, so that a mistyped option costs no work.
    """
    for name in _CHECKPOINTS:
        try:
            with open_checkpoint(folder / name):
                pass
        except CheckpointInUse:
            raise
        except CheckpointError:  # a damaged one is what --overwrite is for
            pass
    paths = [folder / name for name in _CHECKPOINT_FILES]
    moved_to = {path: path.replace(f"{path}{_ASIDE}") for path in paths if path.exists()}
    try:
        yield
    except ValueError:
        for path, aside in moved_to.items():
            aside.replace(path)
        raise
    finally:
        for path in paths:
            Path(f"{path}{_ASIDE}").unlink(missing_ok=True)
