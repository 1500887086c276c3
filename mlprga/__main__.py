"""Lets `python -m mlprga` do what the `mlprga` command does."""

import sys

from mlprga.cli import main

sys.exit(main())
