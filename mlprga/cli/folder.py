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
SEARCH_CHECKPOINT, FINAL_CHECKPOINT = CHECKPOINTS = ("search.checkpoint", "final.checkpoint")
_CHECKPOINT_FILES = tuple(
    name + end for name in CHECKPOINTS for end in ("", "-wal", "-pending", "-pending-wal")
)
_LOCK, _ASIDE = ".mlprga.lock", ".old"


def refuse_to_overwrite(inputs: Iterable[Path], outputs: Iterable[Path]) -> None:
    """Also where one is a link to the other, or the same name in other letter case."""
    existing = [path for path in outputs if path.exists()]
    for source in inputs:
        if source.exists() and any(map(source.samefile, existing)):
            raise ValueError(f"The output would replace the input {source}. Choose another --out.")


def refuse_to_replace(outputs: list[Path], inputs: list[Path], overwrite: bool) -> None:
    """An input never, and any other file only on request."""
    refuse_to_overwrite(inputs, outputs)
    for path in outputs:
        if path.exists() and not overwrite:
            raise FileExistsError(f"{path} exists. Choose another --out, or add --overwrite.")


@contextmanager
def taken_over(folder: Path, source: Path, overwrite: bool) -> Iterator[None]:
    """Results are replaced only by a resumed run of the search that wrote them, or on request."""
    ours = (
        *OUTPUTS,
        UNFINISHED,
        *_CHECKPOINT_FILES,
        *(name + _ASIDE for name in _CHECKPOINT_FILES),
    )
    refuse_to_overwrite([source], (folder / name for name in ours))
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
        raise OSError(
            f"{folder} is in use by another run. Wait for it, or choose another --out."
        ) from None
    finally:
        if is_new:
            with suppress(OSError):  # unless it is still empty
                folder.rmdir()


def _make_ready(folder: Path, overwrite: bool) -> None:
    can_resume = any((folder / name).exists() for name in CHECKPOINTS)
    if not overwrite and not can_resume and any((folder / name).exists() for name in OUTPUTS):
        raise FileExistsError(
            f"{folder} already holds results. Choose another --out, or add --overwrite."
        )
    for draft in folder.glob(f"{DRAFT_PREFIX}*/"):  # that a killed run left
        shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def checkpoints_set_aside(folder: Path) -> Iterator[None]:
    """They come back if the new search is refused, so that a mistyped option costs no work."""
    for name in CHECKPOINTS:
        try:
            with open_checkpoint(folder / name):
                pass
        except CheckpointInUse:
            raise
        except CheckpointError:  # a damaged one is what --overwrite is for
            pass
    paths = [folder / name for name in _CHECKPOINT_FILES]
    aside = {path: path.replace(f"{path}{_ASIDE}") for path in paths if path.exists()}
    try:
        yield
    except ValueError:
        for path, old in aside.items():
            old.replace(path)
        raise
    finally:
        for path in paths:
            Path(f"{path}{_ASIDE}").unlink(missing_ok=True)
