"""How a text finds the category that it means, also where the categories are known only by their hashes."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from siphash24 import siphash24

NOT_FOUND = -1
# With these, `keras.layers.Hashing` gives the same numbers as `hash_of`.
HASH_KEY, N_HASHES = (1, 2), 2**62
_KEY_BYTES = np.array(HASH_KEY, "<u8").tobytes()


def hash_of(text: str) -> int:
    return siphash24(text.encode("utf-8", "surrogatepass"), key=_KEY_BYTES).intdigest() % N_HASHES


def _in_one_form(text: str) -> str:
    """Without what cannot be seen or comes from the keyboard: full-width letters, or é as one character or two."""
    return " ".join(re.sub("[\u200b\ufeff]", "", unicodedata.normalize("NFKC", text)).split())


def _as_a_spreadsheet_has_it(text: str) -> str:
    """It takes a code such as 01234 or 1.50 for a number, and writes that its own way."""
    if not re.fullmatch(r"[-+]?\d+(\.\d+)?([eE][-+]?\d{1,3})?", text, re.ASCII):
        return text
    digits = f"{Decimal(text):f}"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def _spellings(text: str) -> tuple[str, ...]:
    """The text, and the simpler forms by which another spelling may find it, in the order in which they are tried."""
    plain = _in_one_form(text)
    return text, plain, plain.casefold().rstrip("."), _as_a_spreadsheet_has_it(plain)


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """A list of texts. Of one that `is_private`, such as many people's addresses, a file keeps only the hashes."""

    hashes: np.ndarray  # a row for each text, with a column for each of its `_spellings`
    texts: tuple[str, ...] | None  # None if it is private and has come from a file
    is_private: bool
    _lookups: dict[int, dict[int, int]] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, texts: Sequence[str], is_private: bool = False) -> "Vocabulary":
        hashes = np.array([[*map(hash_of, _spellings(text))] for text in texts], np.int64)
        return cls(hashes.reshape(len(texts), len(_spellings(""))), tuple(texts), is_private)

    def __len__(self) -> int:
        return len(self.hashes)

    @property
    def texts_for_a_file(self) -> tuple[str, ...] | None:
        return None if self.is_private else self.texts

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle is a file too."""
        return Vocabulary, (self.hashes, self.texts_for_a_file, self.is_private)

    def take(self, positions: np.ndarray) -> "Vocabulary":
        texts = self.texts and tuple(self.texts[position] for position in positions)
        return Vocabulary(self.hashes[positions], texts, self.is_private)

    def with_texts_from(self, candidates: Iterable[str]) -> "Vocabulary":
        """With its texts again, as far as they are among these. A text that is not stays ""."""
        texts = list(self.texts or [""] * len(self))
        for text in candidates:
            if (position := self.find(text)) != NOT_FOUND:
                texts[position] = text
        return Vocabulary(self.hashes, tuple(texts), self.is_private)

    def find(self, text: str) -> int:
        """The position of just this text, or `NOT_FOUND`."""
        return self._lookup(0).get(hash_of(text), NOT_FOUND)

    def find_other_spelling(self, text: str) -> int:
        """The position of the one text that reads the same, such as "Male" for "MALE"; or `NOT_FOUND`."""
        return self._find(map(hash_of, _spellings(text)))

    def find_all(self, other: "Vocabulary") -> np.ndarray:
        """What `find_other_spelling` gives for each text of the other."""
        return np.array([self._find(hashes) for hashes in other.hashes.tolist()], int)

    def _find(self, hashes: Iterable[int]) -> int:
        for level, hashed in enumerate(hashes):
            if (position := self._lookup(level).get(hashed)) is not None:
                return position
        return NOT_FOUND

    def _lookup(self, level: int) -> dict[int, int]:
        """Positions by hash. A spelling that two texts share finds neither."""
        if level not in self._lookups:
            hashes = pd.Index(self.hashes[:, level])
            positions = np.where(hashes.duplicated(keep=False), NOT_FOUND, np.arange(len(self)))
            self._lookups[level] = dict(zip(hashes.tolist(), positions.tolist(), strict=True))
        return self._lookups[level]
