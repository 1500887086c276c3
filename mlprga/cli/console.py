"""Printing that cannot end a run."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO


class _Forgiving:
    """Escapes what the stream's encoding lacks, such as "²" in cp1251, and goes quiet once nobody reads."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream or io.StringIO()  # pythonw has none

    def write(self, text: str) -> int:
        encoding = self._stream.encoding or "utf-8"
        try:
            self._stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
            self._stream.flush()
        except OSError:
            discard_output(self._stream)
        return len(text)

    def flush(self) -> None:
        """`write` has."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def discard_output(stream: TextIO) -> None:
    """Otherwise Python tries what is buffered again as it exits, and reports a failure."""
    with suppress(OSError), open(os.devnull, "w") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), stream.fileno())


@contextmanager
def forgiving(stdout: bool) -> Iterator[None]:
    """Standard error always; standard output where it carries messages and not the result."""
    out: Any = _Forgiving(sys.stdout) if stdout else sys.stdout
    err: Any = _Forgiving(sys.stderr)
    with redirect_stdout(out), redirect_stderr(err):
        yield


@contextmanager
def without_tensorflow_logs() -> Iterator[None]:
    """Its C++ start-up writes to the descriptor before any log level applies."""
    kept = os.dup(2)
    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)
