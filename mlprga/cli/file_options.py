"""The options that settle an ambiguous file."""

from argparse import Namespace

from mlprga.tables.files.reading import FileOptions


def file_options(options: Namespace) -> FileOptions:
    separator = "\t" if options.separator in ("tab", r"\t") else options.separator
    if separator is not None and len(separator) != 1:
        raise ValueError(f"--separator takes one character, or the word tab; got {separator!r}.")
    day_first = options.dates and options.dates == "day-first"
    return FileOptions(
        options.header, separator, options.sheet, options.decimal, day_first, options.times
    )
