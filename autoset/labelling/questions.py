"""What a build would gain most from being told: the questions whose answers should remove most errors.

An image's doubt is the probability that keeping or dropping it is a mistake. A question is worth the doubt
that its answer settles, and each one that is chosen lowers what the next can settle.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from autoset.arrays import geometry
from autoset.arrays.matrices import one_hot, scatter

MOST, _WORTHWHILE = 100, 0.05
_EXAMPLES, _NEIGHBOURS = 6, 10
_TEACHES = 0.3
"""The share of its doubt that an answer about a look-alike settles for an image."""
_RELATED = 0.3
"""The least cosine between the meanings of a word and a class's name, for one to be a kind of the other."""
_FEWEST, _MOSTLY = 3, 2 / 3
"""How many of a word's images must seem to be of one class, and what share of them."""


@dataclass(frozen=True)
class Judged:
    """A row per image."""

    features: np.ndarray
    label: np.ndarray
    """The likeliest class, or -1."""
    confidence: np.ndarray
    listed: np.ndarray
    """The probability that it is of any class."""
    kept: np.ndarray
    is_open: np.ndarray
    """No mark or setting has decided it."""

    @property
    def doubt(self) -> np.ndarray:
        return np.where(self.kept, 1 - self.confidence, self.listed) * self.is_open * (self.label >= 0)


@dataclass(frozen=True)
class Words:
    """T terms that the user may be asked about."""

    under: sparse.csr_array
    """(images, T): 1 where an image was clicked under a term, and under none of the classes' own names."""
    relatedness: np.ndarray
    """(T, classes): the cosine between their meanings, or 0 if the user has answered already."""


class Asked(NamedTuple):
    kind: Literal["word", "image"]
    label: int
    term: int
    rows: np.ndarray
    """The images to show."""
    stake: int


def choose(judged: Judged, words: Words) -> list[Asked]:
    """The most valuable first."""
    doubt, candidates = judged.doubt, [*_about_words(judged, words), *_about_images(judged)]
    if not candidates:
        return []
    settles, chosen = sparse.vstack([row for _, row in candidates], "csr"), list[Asked]()
    left = np.ones(len(candidates), bool)
    while len(chosen) < MOST and (worth := settles @ doubt * left).max() > _WORTHWHILE:
        left[best := worth.argmax()] = False
        chosen.append(candidates[best][0])
        doubt = doubt * (1 - settles[best].toarray())
    return chosen


def _about_images(judged: Judged) -> Iterator[tuple[Asked, sparse.csr_array]]:
    """Each question, with the (1, images) share of every image's doubt that it settles."""
    rows = np.argsort(-judged.doubt, kind="stable")[: 5 * MOST]
    rows, points = rows[judged.doubt[rows] > 0], geometry.unit(judged.features - judged.features.mean(0))
    cosines, near = geometry.nearest(geometry.index(points), points[rows], _NEIGHBOURS)
    alike = (judged.label[near] == judged.label[rows, None]) & (judged.kept[near] == judged.kept[rows, None])
    settles = scatter(_TEACHES * cosines.clip(0) ** 2 * alike, near, len(points))
    settles = settles.maximum(one_hot(rows, len(points)))
    stakes = settles.sign() @ (judged.doubt > 0.1)
    for n, row in enumerate(rows):
        yield Asked("image", judged.label[row], -1, rows[n : n + 1], max(int(stakes[n]), 1)), settles[[n]]


def _about_words(judged: Judged, words: Words) -> Iterator[tuple[Asked, sparse.csr_array]]:
    under = (words.under.T * judged.is_open).tocsr()
    under.eliminate_zeros()
    likeliest = (under @ one_hot(judged.label, words.relatedness.shape[1])).tocoo()
    shares = likeliest.data / under.sum(axis=1)[likeliest.row]
    telling = (likeliest.data >= _FEWEST) & (shares > _MOSTLY)
    telling &= words.relatedness[likeliest.coords] > _RELATED
    for term, label, share in zip(
        likeliest.row[telling], likeliest.col[telling], shares[telling], strict=True
    ):
        # Only a yes settles much, and it is as likely as that two of the word's images are of the class.
        settles = under[[term]] * (judged.label == label) * share**2
        rows = np.sort(settles.nonzero()[1])
        shown = rows[np.argsort(-judged.doubt[rows], kind="stable")[:_EXAMPLES]]
        yield Asked("word", label, term, shown, len(rows)), settles
