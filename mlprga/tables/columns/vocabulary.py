"""Finding the category that a text means, even where the categories are known only by hashes."""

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
# With these two, `keras.layers.Hashing` gives the same numbers as `hash_of`.
HASH_KEY = (1, 2)
N_HASHES = 2**62
_KEY_BYTES = np.array(HASH_KEY, "<u8").tobytes()


def hash_of(text: str) -> int:
    return siphash24(text.encode("utf-8", "surrogatepass"), key=_KEY_BYTES).intdigest() % N_HASHES


def _spellings(text: str) -> tuple[str, ...]:
    """Return the text, and then the simpler forms by which another spelling may find it."""
    # Without what cannot be seen, or depends on the keyboard: full-width letters, or é as one
    # character or two.
    plain = " ".join(re.sub("[\u200b\ufeff]", "", unicodedata.normalize("NFKC", text)).split())
    return text, plain, plain.casefold().rstrip("."), _as_a_spreadsheet_writes_it(plain)


def _as_a_spreadsheet_writes_it(text: str) -> str:
    """Return 1234 for the code 01234, and 1.5 for 1.50: a spreadsheet takes them for numbers."""
    if not re.fullmatch(r"[-+]?\d+(\.\d+)?([eE][-+]?\d{1,3})?", text, re.ASCII):
        return text
    digits = f"{Decimal(text):f}"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """A list of texts, in which a text is looked up by its hash.

    If it `is_private`, as many people's addresses are, a saved model keeps only the hashes.
    """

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
        """The texts, or None if they must not be written down."""
        return None if self.is_private else self.texts

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave private texts out of a pickle too."""
        return Vocabulary, (self.hashes, self.texts_for_a_file, self.is_private)

    def take(self, positions: np.ndarray) -> "Vocabulary":
        """Return the vocabulary of the texts at these positions."""
        texts = self.texts and tuple(self.texts[position] for position in positions)
        return Vocabulary(self.hashes[positions], texts, self.is_private)

    def with_texts_from(self, candidates: Iterable[str]) -> "Vocabulary":
        """Return it with the texts restored that are among `candidates`. Unknown ones are ""."""
        texts = list(self.texts or [""] * len(self))
        for text in candidates:
            if (position := self.find(text)) != NOT_FOUND:
                texts[position] = text
        return Vocabulary(self.hashes, tuple(texts), self.is_private)

    def find(self, text: str) -> int:
        """Return the position of exactly this text, or `NOT_FOUND`."""
        return self._lookup(0).get(hash_of(text), NOT_FOUND)

    def find_other_spelling(self, text: str) -> int:
        """Return the position of the one text that reads the same, or `NOT_FOUND`.

        "MALE" finds "Male", unless the vocabulary has "male" as well.
        """
        return self._find(map(hash_of, _spellings(text)))

    def find_all(self, other: "Vocabulary") -> np.ndarray:
        """Return what `find_other_spelling` gives for each text of the other vocabulary."""
        return np.array([self._find(hashes) for hashes in other.hashes.tolist()], int)

    def _find(self, hashes: Iterable[int]) -> int:
        for spelling, hashed in enumerate(hashes):
            if hashed in self._lookup(spelling):
                return self._lookup(spelling)[hashed]
        return NOT_FOUND

    def _lookup(self, spelling: int) -> dict[int, int]:
        """Return positions by the hash of this spelling. One that two texts have finds neither."""
        if spelling not in self._lookups:
            hashes = pd.Index(self.hashes[:, spelling])
            positions = np.where(hashes.duplicated(keep=False), NOT_FOUND, np.arange(len(self)))
            self._lookups[spelling] = dict(zip(hashes.tolist(), positions.tolist(), strict=True))
        return self._lookups[spelling]
