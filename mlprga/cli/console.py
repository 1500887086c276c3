"""Printing that fits the console, and cannot end a long run, whatever becomes of it."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO

_LINE_WIDTH = 100


def in_one_line(heading: str, items: list[str]) -> str:
    """List as many of the items as fit on a line, and at least one. The rest are counted."""
    line = f"{heading} {', '.join(items)}"
    for count in range(min(len(items) - 1, _LINE_WIDTH), 0, -1):
        if len(line) <= _LINE_WIDTH:
            break
        line = f"{heading} {', '.join(items[:count])} and {len(items) - count:,} more"
    return line


class _ForgivingStream:
    """A text stream whose `write` never fails.

    It escapes what the stream's encoding lacks, such as "²" in cp1251, and goes quiet once nobody
    reads it.
    """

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
        """Do nothing: `write` flushes each text, where a failure is caught."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def discard_output(stream: TextIO) -> None:
    """Point a broken stream at the null device.

    Otherwise Python tries to write what is buffered again as it exits, and reports a failure.
    """
    with suppress(OSError), open(os.devnull, "w") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), stream.fileno())


@contextmanager
def forgiving(stdout: bool) -> Iterator[None]:
    """Keep a failure to print from raising an error, on standard error and perhaps on `stdout`.

    `stdout` should be false where it carries the result, which must not be altered or lost.
    """
    out: Any = _ForgivingStream(sys.stdout) if stdout else sys.stdout
    err: Any = _ForgivingStream(sys.stderr)
    with redirect_stdout(out), redirect_stderr(err):
        yield


@contextmanager
def without_tensorflow_logs() -> Iterator[None]:
    """Silence standard error's descriptor, where TensorFlow writes before any log level applies."""
    original = os.dup(2)
    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)
