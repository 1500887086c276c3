"""Free text, as weighted sums over its words. They are cut as Keras's `TextVectorization` does, for export."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from mlprga.tables.columns.categories import FEWEST_ROWS
from mlprga.tables.columns.cells import Texts
from mlprga.tables.columns.frames import words_of

_FEWEST_WORDS, _MOST_WORDS_IN_A_NAME, _CAPITALS_IN_A_NAME = 3, 6, 0.7
_NAME_OF_PROSE = r"\b(desc|description|details?|memo|narrative|title|subject|headline|text|comments?|notes?|review)\b"
_NAME_OF_A_NAME = r"name|address|patient|customer|client|person|employee|member|student|owner|holder|contact|player"
_FEWEST_CHARACTERS = 6  # where words have no spaces between them
_WITHOUT_SPACES = re.compile(
    "[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]"
)  # Thai, Lao, Japanese, Chinese
_TEXTS_TO_JUDGE_BY = 2000
_MOSTLY = 0.8
_PLAIN_WORDS = 100
_STANDARDISED = str.maketrans(string.ascii_uppercase, string.ascii_lowercase, string.punctuation)
_WORD = re.compile(r"[^ \t\n\r\f\v]+")


@dataclass(frozen=True, eq=False)
class TextColumn:
    """Each input is Σ weight / √Σ rarity² over a text's terms, its words and pairs of them. The last is its length.

    With `rarity` as the inverse document frequency, that is a linear function of the text's TF-IDF vector.
    """

    kind: ClassVar[str] = "text"
    name: Hashable
    by_character: bool
    terms: tuple[str, ...]
    rarity: np.ndarray
    weights: np.ndarray  # terms × inputs
    labels: tuple[str, ...]  # of those inputs

    @classmethod
    def fit(cls, name: Hashable, texts: Texts) -> "TextColumn | None":
        """With an input for each of the commonest terms, which needs no target. None unless the texts are prose."""
        sample = texts.distinct[:: len(texts) // _TEXTS_TO_JUDGE_BY + 1].to_pylist()
        joined = " ".join(sample)
        words = joined.split()
        by_character = len(_WITHOUT_SPACES.findall(joined)) > max(
            len(joined) / 2, _FEWEST_CHARACTERS * len(sample)
        )
        # Short texts that keep coming back are categories, such as the names of shops.
        are_repeated = (
            texts.counts[texts.counts >= FEWEST_ROWS].sum() > _MOSTLY * texts.counts.sum()
        )
        fewest = (
            _MOST_WORDS_IN_A_NAME if are_repeated or _may_be_names(name, words) else _FEWEST_WORDS
        )
        if not by_character and len(words) < fewest * len(sample):
            return None
        terms = commonest_terms(sample, by_character, _PLAIN_WORDS)
        ones = np.ones(len(terms), "f4")
        return cls(name, by_character, terms, ones, np.diag(ones), terms) if terms else None

    def features(self) -> list[str]:
        return [f"{self.name} ({label})" for label in (*self.labels, "length")]

    def counts(self, values: pd.Series) -> tuple[csr_array, np.ndarray]:
        """How often each row has each of `terms`; and how many terms it has, known or not."""
        texts, places, ends, lengths = Texts.of(values), [], [0], []
        for text in [*texts.distinct.to_pylist(), ""]:  # a gap is the last
            terms = terms_of(text, self.by_character)
            places += [self._places[term] for term in terms if term in self._places]
            ends.append(len(places))
            lengths.append(len(terms))
        counts = csr_array(
            (np.ones(len(places), "f4"), np.array(places, int), ends),
            (len(lengths), len(self.terms)),
        )
        counts.sum_duplicates()
        return counts[texts.codes], np.array(lengths)[texts.codes]

    def encode(self, values: pd.Series, context: object = None) -> np.ndarray:
        counts, lengths = self.counts(values)
        return np.column_stack([normalised(counts, self.rarity) @ self.weights, np.log1p(lengths)])

    @cached_property
    def _places(self) -> dict[str, int]:
        return {term: place for place, term in enumerate(self.terms)}


def _may_be_names(column: Hashable, words: list[str]) -> bool:
    """Names Are Written So. TEXT IN CAPITALS shows nothing of that, and then the column's own name must."""
    if re.search(_NAME_OF_PROSE, words_of(column)):
        return False
    if not any(map(str.isalpha, "".join(words))):  # phone numbers
        return True
    with_case = [word for word in words if word.lower() != word.upper()]
    if sum(word.isupper() for word in with_case) > _CAPITALS_IN_A_NAME * len(with_case):
        return bool(re.search(_NAME_OF_A_NAME, words_of(column)))
    return sum(word[0].isupper() for word in with_case) > _CAPITALS_IN_A_NAME * len(with_case)


def normalised(counts: csr_array, rarity: np.ndarray) -> csr_array:
    return csr_array(
        counts.multiply(1 / np.sqrt(np.maximum(counts @ np.square(rarity), 1))[:, None])
    )


def terms_of(text: str, by_character: bool) -> list[str]:
    """The same text has the same terms with é as one character or two, and with spaces that do not break."""
    text = unicodedata.normalize("NFC", text).replace("\u00a0", " ").translate(_STANDARDISED)
    words = list(text) if by_character else _WORD.findall(text)
    return [*words, *map(" ".join, pairwise(words))]


def commonest_terms(texts: list[str], by_character: bool, most: int) -> tuple[str, ...]:
    """Of those that three texts have. Keras stores its terms a line each, so none may have a line break or the like."""
    counts = Counter(term for text in texts for term in set(terms_of(text, by_character)))
    terms = [
        term
        for term, count in counts.items()
        if count >= FEWEST_ROWS and term.isprintable() and term == term.strip()
    ]
    return tuple(sorted(terms, key=lambda term: (-counts[term], term))[:most])
