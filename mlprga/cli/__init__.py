"""The `mlprga` command.

Each subcommand is the function `run` in the module of its name. That module is imported only when
it runs, so `--help` is instant.
"""

import logging
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec

from mlprga.cli.arguments import parser
from mlprga.cli.console import forgiving

_SECONDS_TO_CONNECT = 10


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command with these `arguments`, or those of `sys.argv`. Return its exit status."""
    options = parser().parse_args(arguments)
    with forgiving(stdout=options.command != "predict"):
        return _run(options)


def _run(options: Namespace) -> int:
    """Run a subcommand, and show each warning or error as one line, with no traceback."""
    # Beautiful Soup remarks on a binary file, which our own error names anyway.
    logging.getLogger("bs4").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(), _on_cluster(getattr(options, "scheduler", None)):
            # These are between the libraries, and leave nothing for the user to do.
            warnings.simplefilter("ignore", DeprecationWarning)
            warnings.showwarning = lambda message, *where, **more: _say(f"note: {message}")
            import_module(f"mlprga.cli.{options.command}").run(options)
    except KeyboardInterrupt:
        _say("stopped")
        return 130
    except (ValueError, TypeError, OSError, RuntimeError, MemoryError) as error:
        _say(f"error: {error}")
        return 1
    return 0


@contextmanager
def _on_cluster(address: str | None) -> Iterator[None]:
    """Send joblib's work to the Dask scheduler at `address`, if one is given."""
    if address is None:
        yield
        return
    if not find_spec("distributed"):
        raise RuntimeError(
            "--scheduler needs Dask: install mlprga with its extra, as mlprga[dask]."
        )
    from distributed import Client
    from joblib import parallel_config

    with Client(address, timeout=_SECONDS_TO_CONNECT), parallel_config(backend="dask"):
        yield


def _say(message: str) -> None:
    print("mlprga:", " ".join(message.split()), file=sys.stderr)
