"""Turning normalised queries into terms, and an image's queries into its click document.

A term is a word or a phrase. Each word of a query belongs to one term only, the longest, so "hot dog"
says nothing about dogs.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from autoset.arrays import columns
from autoset.labelling.clicks import weights

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0002ffff"
"""Thai, Lao, Burmese, Khmer, kana and Han. Each character counts as a word, and phrases do the rest."""
_UNKNOWN = -1
_PHRASES_PER_ROUND = 10_000


def split(queries: pa.Array) -> pa.ListArray:
    """The words of each normalised query."""
    if not pc.all(pc.string_is_ascii(queries), min_count=0).as_py():
        spaced = pc.replace_substring_regex(queries, f"([{_UNSPACED}]\\pM*)", r" \1 ")
        queries = pc.ascii_trim_whitespace(spaced)
    return pc.ascii_split_whitespace(queries)


def as_terms(phrases: Iterable[str]) -> list[str]:
    """Normalised phrases as terms: their words, with a space between each two."""
    return pc.binary_join(split(pa.array(phrases, pa.string())), " ").to_pylist()


def spelled(term: str) -> str:
    """A term as people write it."""
    return re.sub(f"(?<=[{_UNSPACED}]) (?=[{_UNSPACED}])", "", term)


class Tokens(NamedTuple):
    """Queries as one run of term numbers, each with the number of its query."""

    terms: np.ndarray
    queries: np.ndarray


@dataclass(frozen=True)
class Vocabulary:
    words: list[str]
    respelled: Mapping[str, str]
    """Plurals and typos, each with the one of `words` that it stands for."""
    joins: list[list[tuple[int, ...]]]
    """Rounds of runs of terms that join into phrases. Phrases are numbered after the words, in this order."""

    @classmethod
    def of(cls, words: Iterable[str], respelled: Mapping[str, str], names: Sequence[str]) -> Vocabulary:
        """A vocabulary in which each of `names` is one term."""
        parts = [name.split() for name in sorted(set(names))]
        kept = [word for word in words if word not in respelled]
        number = {word: n for n, word in enumerate(dict.fromkeys(kept + [w for p in parts for w in p]))}
        runs = sorted((tuple(number[w] for w in p) for p in parts if len(p) > 1), key=len, reverse=True)
        return cls(list(number), respelled, [list(same_length) for _, same_length in groupby(runs, key=len)])

    @cached_property
    def terms(self) -> list[str]:
        terms = list(self.words)
        for _, run in self.phrases():
            terms.append(" ".join(terms[part] for part in run))
        return terms

    def phrases(self) -> Iterator[tuple[int, tuple[int, ...]]]:
        """Each phrase's number, with the terms that it joins."""
        return enumerate(chain.from_iterable(self.joins), len(self.words))

    @cached_property
    def number(self) -> dict[str, int]:
        return {term: n for n, term in reversed(list(enumerate(self.terms)))}

    @cached_property
    def _lookup(self) -> tuple[pa.Array, np.ndarray]:
        meant = [self.number[word] for word in self.respelled.values()]
        return pa.array([*self.words, *self.respelled], pa.string()), np.array(
            [*range(len(self.words)), *meant, _UNKNOWN]
        )

    def tokens(self, queries: pa.Array) -> Tokens:
        words, (known, numbers) = split(queries), self._lookup
        found = pc.index_in(words.flatten(), value_set=known).fill_null(len(known))
        tokens = Tokens(numbers[found.to_numpy()], words.value_parent_indices().to_numpy())
        first = len(self.words)
        for runs in self.joins:
            tokens = _join(tokens, np.array(runs), first)
            first += len(runs)
        return tokens

    def holds(self, queries: pa.Array) -> sparse.csr_array:
        """Queries by terms, 1 where a query has a term."""
        terms, owners = self.tokens(queries)
        known, shape = terms != _UNKNOWN, (len(queries), len(self.terms))
        return sparse.csr_array((known[known], (owners[known], terms[known])), shape).astype(np.float32)

    def documents(self, clicks: pa.Table, count: int) -> sparse.csr_array:
        """A row of term weights for each of `count` images. `clicks` has `row`, `query` and `clicks`.

        A query weighs log(1 + clicks): ten queries say more than one that is clicked ten times.
        """
        return self.sums(clicks, np.log1p(weights(clicks)), count)

    def sums(self, clicks: pa.Table, values: np.ndarray, count: int) -> sparse.csr_array:
        """(count, terms): `values`, one for each row of `clicks`, summed by image and term."""
        cells = clicks["row"].to_numpy(), np.arange(len(clicks))
        # Summed in float64, so that the order of the rows does not show in the result.
        by_image = sparse.csr_array((values.astype(np.float64), cells), (count, len(clicks)))
        documents = (by_image @ self.holds(columns.whole(clicks["query"]))).astype(np.float32)
        documents.eliminate_zeros()
        documents.sort_indices()
        return documents

    def with_phrases(self, queries: pa.Array) -> Vocabulary:
        """Add the runs of terms that stick together in `queries`, which has a row per image and query."""
        vocabulary = self
        for _ in range(3):
            terms, owners = vocabulary.tokens(queries)
            counts = np.bincount(terms[terms != _UNKNOWN], minlength=len(vocabulary.terms))
            beside = (owners[1:] == owners[:-1]) & (terms[1:] != _UNKNOWN) & (terms[:-1] != _UNKNOWN)
            codes, together = np.unique(
                terms[:-1][beside] * len(counts) + terms[1:][beside], return_counts=True
            )
            left, right = np.divmod(codes, max(len(counts), 1))
            lift = together * len(queries) / (counts[left] * counts[right])
            mostly_together = (together >= np.minimum(counts[left], counts[right]) / 4) & (lift >= 2)
            sticks = np.flatnonzero((together >= 4) & (mostly_together | (lift >= 30)))
            if not len(sticks):
                break
            sticks = sticks[np.argsort(-together[sticks], kind="stable")[:_PHRASES_PER_ROUND]]
            runs = [tuple(run) for run in np.c_[left, right][sticks].tolist()]
            vocabulary = replace(vocabulary, joins=[*vocabulary.joins, runs])
        return vocabulary


def _join(tokens: Tokens, runs: np.ndarray, first: int) -> Tokens:
    """Replace each occurrence of `runs[n]` by the term `first + n`. Of two that overlap, the left wins."""
    terms, owners = tokens
    length = runs.shape[1]
    starts = np.flatnonzero(np.isin(terms[: max(len(terms) - length + 1, 0)], runs[:, 0]))
    starts = starts[owners[starts] == owners[starts + length - 1]]
    places = starts[:, None] + np.arange(length)
    run = pc.index_in(_keys(terms[places]), value_set=_keys(runs)).fill_null(_UNKNOWN).to_numpy()
    places, run = places[run != _UNKNOWN], run[run != _UNKNOWN]
    free = np.diff(places[:, 0], prepend=-length) >= length
    terms, kept = terms.copy(), np.ones(len(terms), bool)
    terms[places[free, 0]], kept[places[free, 1:]] = first + run[free], False
    return Tokens(terms[kept], owners[kept])


def _keys(runs: np.ndarray) -> pa.Array:
    rows = np.ascontiguousarray(runs, np.int32)
    return pa.Array.from_buffers(pa.binary(4 * rows.shape[1]), len(rows), [None, pa.py_buffer(rows)])
