"""Columns of free text, whose inputs are weighted sums over a text's terms.

A term is a word, or a pair of neighbouring words. Texts are cut into terms just as Keras's
`TextVectorization` cuts them, so that an exported model gives the same answers.
"""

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

from mlprga.tables.columns import names
from mlprga.tables.columns.categories import FEWEST_ROWS
from mlprga.tables.columns.cells import Texts

# What tells free text from names and categories. The lengths are averages over the texts.
_SAMPLE_SIZE = 2000
_FEWEST_WORDS = 3
_FEWEST_WORDS_UNLIKE_A_NAME = 6
_FEWEST_CHARACTERS = 6  # in a script without spaces between words
_CAPITALISED_SHARE = 0.7  # of the words of names
_REPEATED_SHARE = 0.8  # of the rows of categories
# Thai, Lao, Japanese and Chinese.
_SCRIPT_WITHOUT_SPACES = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")

_N_PLAIN_TERMS = 100  # that get an input each, where nothing is learnt from the target
_STANDARDISED = str.maketrans(string.ascii_uppercase, string.ascii_lowercase, string.punctuation)
_WORD = re.compile(r"[^ \t\n\r\f\v]+")


@dataclass(frozen=True, eq=False)
class TextColumn:
    """A column of free text. Its last input is the logarithm of the text's length.

    Each other input is Σ weight / √Σ rarity² over the text's terms. With `rarity` as the inverse
    document frequency, that is a linear function of the text's TF-IDF vector.
    """

    kind: ClassVar[str] = "text"
    name: Hashable
    by_character: bool  # each character counts as a word
    terms: tuple[str, ...]
    rarity: np.ndarray  # of each term
    weights: np.ndarray  # terms × inputs
    labels: tuple[str, ...]  # of those inputs

    @classmethod
    def fit(cls, name: Hashable, texts: Texts) -> "TextColumn | None":
        """Make a column with an input for each of the commonest terms, which needs no target.

        Return None if the texts are too short to be free text.
        """
        sample = texts.distinct[:: len(texts) // _SAMPLE_SIZE + 1].to_pylist()
        joined = " ".join(sample)
        words = joined.split()
        n_unspaced = len(_SCRIPT_WITHOUT_SPACES.findall(joined))
        by_character = n_unspaced > max(len(joined) / 2, _FEWEST_CHARACTERS * len(sample))
        # Short texts that keep coming back are categories, such as the names of shops.
        n_repeated = texts.counts[texts.counts >= FEWEST_ROWS].sum()
        are_repeated = n_repeated > _REPEATED_SHARE * texts.counts.sum()
        is_doubtful = are_repeated or _may_be_names(name, words)
        fewest_words = _FEWEST_WORDS_UNLIKE_A_NAME if is_doubtful else _FEWEST_WORDS
        if not by_character and len(words) < fewest_words * len(sample):
            return None
        terms = commonest_terms(sample, by_character, _N_PLAIN_TERMS)
        ones = np.ones(len(terms), "f4")
        return cls(name, by_character, terms, ones, np.diag(ones), labels=terms) if terms else None

    def features(self) -> list[str]:
        return [f"{self.name} ({label})" for label in (*self.labels, "length")]

    def counts(self, values: pd.Series) -> tuple[csr_array, np.ndarray]:
        """Return how often each row has each of `terms`, and how many terms it has in all."""
        texts = Texts.of(values)
        places = []
        ends = [0]
        lengths = []
        for text in [*texts.distinct.to_pylist(), ""]:  # a gap, with the code −1, is the last
            terms = terms_of(text, self.by_character)
            places += [self._places[term] for term in terms if term in self._places]
            ends.append(len(places))
            lengths.append(len(terms))
        entries = (np.ones(len(places), "f4"), np.array(places, int), ends)
        counts = csr_array(entries, shape=(len(lengths), len(self.terms)))
        counts.sum_duplicates()
        return counts[texts.codes], np.array(lengths)[texts.codes]

    def inputs_from(self, counts: csr_array, lengths: np.ndarray) -> np.ndarray:
        """Return the inputs of rows whose terms the method `counts` has counted."""
        return np.column_stack([normalised(counts, self.rarity) @ self.weights, np.log1p(lengths)])

    def encode(self, values: pd.Series, context: object) -> np.ndarray:
        return self.inputs_from(*self.counts(values))

    @cached_property
    def _places(self) -> dict[str, int]:
        return {term: place for place, term in enumerate(self.terms)}


def _may_be_names(column: Hashable, words: list[str]) -> bool:
    """Return whether the words are written as names are: in Title Case, or without letters.

    TEXT IN CAPITALS shows nothing either way, so then the column's own name decides.
    """
    if names.suggests(column, names.PROSE):
        return False
    if not any(map(str.isalpha, "".join(words))):  # phone numbers
        return True
    with_case = [word for word in words if word.lower() != word.upper()]
    if sum(word.isupper() for word in with_case) > _CAPITALISED_SHARE * len(with_case):
        return names.suggests(column, names.PERSON)
    return sum(word[0].isupper() for word in with_case) > _CAPITALISED_SHARE * len(with_case)


def normalised(counts: csr_array, rarity: np.ndarray) -> csr_array:
    """Divide each row of counts by √Σ rarity² over its terms, or by 1 if that is less."""
    norms = np.sqrt(np.maximum(counts @ np.square(rarity), 1))
    return csr_array(counts.multiply(1 / norms[:, None]))


def terms_of(text: str, by_character: bool) -> list[str]:
    """Return the text's words and then its pairs of words, without ASCII case or punctuation.

    It makes no difference whether é is one character or two, or whether a space may break.
    """
    text = unicodedata.normalize("NFC", text).replace("\u00a0", " ").translate(_STANDARDISED)
    words = list(text) if by_character else _WORD.findall(text)
    return [*words, *map(" ".join, pairwise(words))]


def commonest_terms(texts: list[str], by_character: bool, most: int) -> tuple[str, ...]:
    """Return up to `most` terms, the commonest first, of those that at least three texts have."""
    counts = Counter(term for text in texts for term in set(terms_of(text, by_character)))
    # Keras stores its terms a line each, so none may have a line break or the like.
    terms = [
        term
        for term, count in counts.items()
        if count >= FEWEST_ROWS and term.isprintable() and term == term.strip()
    ]
    return tuple(sorted(terms, key=lambda term: (-counts[term], term))[:most])
