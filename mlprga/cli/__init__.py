"""The `mlprga` command. Each subcommand's module is imported only when it runs, so `--help` is instant."""

import logging
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from mlprga.cli.arguments import parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    logging.getLogger("bs4").setLevel(logging.ERROR)  # it remarks on a binary file, which our error names anyway
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *where, **more: _say(f"note: {message}")
            import_module(f"mlprga.cli.{options.command}").run(options)
    except KeyboardInterrupt:
        _say("stopped")
        return 130
    except (ValueError, TypeError, OSError, RuntimeError, MemoryError) as error:
        _say(f"error: {error}")
        return 1
    return 0


def _say(message: str) -> None:
    print("mlprga:", " ".join(message.split()), file=sys.stderr)
