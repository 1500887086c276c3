"""The sizes above which input is refused. docs/reference/tables.md lists them for users."""

MOST_FILE_BYTES = 2**30  # once unpacked
MOST_CELLS = 250_000_000  # in a Parquet file
MOST_EMPTY_CELLS = 30_000_000  # in a worksheet
MOST_COLUMNS = 20_000
MOST_ENCODED_CELLS = 2_000_000_000  # rows × inputs
MOST_CLASSES = 1_000


def check_limit(count: int, most: int, what: str) -> None:
    """Raise a ValueError if `count` is above `most`. `what` is a plural, such as "columns"."""
    if count > most:
        raise ValueError(f"{count:,} {what} are more than the limit of {most:,}.")
