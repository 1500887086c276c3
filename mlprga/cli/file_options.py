"""The command line's options that settle an ambiguous file."""

from argparse import Namespace

from mlprga.tables.files.reading import FileOptions


def file_options(options: Namespace) -> FileOptions:
    """Return what the user has said of the file. An option that was not given is None."""
    separator = "\t" if options.separator in ("tab", r"\t") else options.separator
    if separator is not None and len(separator) != 1:
        raise ValueError(f"--separator takes one character, or the word tab; got {separator!r}.")
    return FileOptions(
        header=options.header,
        separator=separator,
        sheet=options.sheet,
        decimal=options.decimal,
        day_first=options.dates and options.dates == "day-first",
        short_times=options.times,
    )
