"""How the checkpoints of formats 1 and 2 differ from today's.

They are not converted. Such a file keeps all its records, and gets new ones beside them.
"""

from typing import Any

_ZEROED_SECTOR = bytes(256)  # at least so much of one; no trained weights look like this


def changed_facts(version: int, preset: str | None, loss: Any) -> list[str]:
    """Return the parameters for which the same program wrote other values in this format.

    `preset` is the one that a dict `space` comes from. Records are safe all the same: each names
    its whole network, and those of the paper's present loss have keys of their own.
    """
    changed = []
    if version <= 2 and preset == "default":  # the ranges of DEFAULT_SPACE were others
        changed.append("space")
    if version == 1 and loss == "zero_one":  # the ensemble paper was read otherwise
        changed += ["loss", "algorithm"]
    return changed


def without_later_defaults(described: str) -> str:
    """Remove from a parameter's `repr` the default of ODMA that format 1 did not yet have."""
    return described.replace(", fixed_noise=False", "")


def key_prefixes(version: int, of_these_rows: str, has_same_digests: bool) -> list[str]:
    """Return the prefixes under which this earlier format has its records of the present rows.

    Tables were read and cut otherwise then, so the same call may well give other digests now, and
    the file is not refused for that. Format 2 marks each record with its rows. Format 1 does not,
    so its records serve only if the file's digests are today's.
    """
    return [of_these_rows, ""] if version == 1 and has_same_digests else [of_these_rows]


def looks_whole(record: bytes) -> bool:
    """Return whether a record without a checksum lacks the usual damage, a sector of zeros."""
    return _ZEROED_SECTOR not in record
