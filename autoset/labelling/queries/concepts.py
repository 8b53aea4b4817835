"""Query formation: which terms mean each class, which name something else, and which only describe.

A concept is a listed class or a rival: a thing in the log that is not on the list. Rivals compete for
images like classes, and their images are then dropped.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from autoset.arrays import geometry
from autoset.arrays.matrices import gather, one_hot, row_argmax, top_columns
from autoset.labelling.queries.visual_stats import TermVisualStats
from autoset.labelling.queries.vocabulary import Vocabulary

VAGUE, DESCRIBES = -1, -2
"""Stand in for a concept: the term's images have nothing in common, or it always goes with other terms."""

MAX_RIVALS = 3000
_SAME, _SAME_IF_CLICKED_TOGETHER, _UNLIKE = 0.9, 0.75, 0.3
_BESIDE = 1 / 3
_NEIGHBOURS = 16
_FEW = 20
"""With fewer images, a term may be visual without our being able to tell."""


@dataclass(frozen=True)
class Concepts:
    of_term: np.ndarray
    """Each term's concept, or VAGUE or DESCRIBES."""
    heads: np.ndarray
    """The term that stands for each concept. The classes come first."""
    classes: int

    @classmethod
    def given(cls, names: Sequence[Sequence[int]], terms: int) -> Concepts:
        """Only what the class list says. `names` holds the terms of each class."""
        of_term = np.full(terms, VAGUE)
        for concept, its_terms in enumerate(names):
            of_term[list(its_terms)] = concept
        heads = np.array([its_terms[0] for its_terms in names], int)
        of_term[heads] = np.arange(len(heads))  # A name outranks another class's synonym.
        return cls(of_term, heads, len(names))

    @cached_property
    def members(self) -> sparse.csr_array:
        """Terms by concepts, 1 where a term means a concept."""
        return one_hot(self.of_term, len(self.heads))

    def merged(self, into: np.ndarray) -> Concepts:
        """With each concept `n` made part of concept `into[n]`."""
        kept, renumbered = np.unique(into, return_inverse=True)
        of_term = np.where(self.of_term >= 0, renumbered[np.maximum(self.of_term, 0)], self.of_term)
        return Concepts(of_term, self.heads[kept], self.classes)


def form(
    vocabulary: Vocabulary,
    listed: Concepts,
    documents: sparse.csr_array,
    queries: sparse.csr_array,
    stats: TermVisualStats,
    vectors: np.ndarray,
) -> Concepts:
    """Sort the terms that the class list leaves open. `vectors` are the network's, of unit length.

    `documents` has the terms of each image, and `queries` those of each of its queries.
    The network proposes a term's neighbours, and the images under the two terms confirm or refuse.
    """
    of_term, classes = listed.of_term.copy(), listed.classes
    given = of_term >= 0
    heads = row_argmax((listed.members.T * (stats.images + 1)).tocsr()).tolist()
    typical = stats.coherence[(given if given.any() else stats.is_visual) & stats.is_visual]
    visual = stats.is_visual & (stats.coherence > (np.median(typical) / 10 if len(typical) else 0))
    inside = _class_inside(vocabulary, of_term)
    telling = visual | given | (inside >= 0) | (stats.images < _FEW)
    of_term[visual & ~given] = DESCRIBES
    targets = np.flatnonzero(visual | given)
    index = geometry.index(vectors[targets])

    def with_neighbours(chosen: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        terms = np.flatnonzero(chosen)
        terms = terms[np.lexsort((-stats.images[terms], inside[terms] >= 0))]
        near = targets[geometry.nearest(index, vectors[terms], _NEIGHBOURS)[1]]
        return zip(terms.tolist(), near, strict=True)

    # A name takes the place of other names in a query, whereas a place or a brand stands beside them.
    beside = queries.T @ (queries @ (given | (inside >= 0)) > 0) > _BESIDE * queries.sum(axis=0)
    visual_name = visual & ~given & ~(beside & (inside < 0))
    leads = _led(documents, telling) >= np.maximum(0.08 * stats.images, 2)
    for term, near in with_neighbours(visual_name & leads):
        if inside[term] >= 0 and not _is_namesake(
            term, inside[term], heads[:classes], vocabulary, of_term, classes, stats
        ):
            continue
        concept = _same_as(term, of_term[near], heads, classes, stats, _SAME_IF_CLICKED_TOGETHER)
        if concept is None and len(heads) < classes + MAX_RIVALS:
            concept = len(heads)
            heads.append(term)
        of_term[term] = DESCRIBES if concept is None else concept
    # A rarer name seldom leads, since the usual one is clicked beside it. Without that, it stands alone.
    nameless = documents[documents @ ((of_term >= 0) | (inside >= 0)) == 0]
    stands_alone = 2 * _led(nameless, visual) >= nameless.count_nonzero(axis=0)
    for term, near in with_neighbours(visual_name & stands_alone & (of_term == DESCRIBES) & (inside < 0)):
        concept = _same_as(term, of_term[near], heads, classes, stats, _SAME)
        of_term[term] = DESCRIBES if concept is None else concept
    return Concepts(np.where((of_term < 0) & (inside >= 0), inside, of_term), np.array(heads, int), classes)


def _led(documents: sparse.csr_array, counted: np.ndarray) -> np.ndarray:
    """Of how many images each term is the main thing said. "Snow" seldom is; "fox" often."""
    said = (documents * counted).tocsr()
    terms = top_columns(said, 2)
    first, second = gather(said, terms).T
    return np.bincount(terms[(first > 0) & (first >= 1.5 * second), 0], minlength=len(counted))


def _class_inside(vocabulary: Vocabulary, of_term: np.ndarray) -> np.ndarray:
    """For each learned phrase such as "black dog", the one class that it names, else VAGUE."""
    inside = of_term.copy()
    for term, run in vocabulary.phrases():
        classes = {inside[part] for part in run} - {VAGUE}
        if of_term[term] < 0 and len(classes) == 1:
            inside[term] = classes.pop()
    return np.where(of_term < 0, inside, VAGUE)


def _is_namesake(
    phrase: int,
    own: int,
    names: list[int],
    vocabulary: Vocabulary,
    of_term: np.ndarray,
    classes: int,
    stats: TermVisualStats,
) -> bool:
    """True of "jaguar car", which also names a rival, and of "hot dog", which looks like no dog."""
    if stats.images[names[own]] < min(stats.images[phrase] / 4, _FEW):
        return False  # The name hardly occurs alone, so the class is what its phrases show.
    parts = [vocabulary.number[word] for word in vocabulary.terms[phrase].split()]
    likeness = stats.among(np.full(len(names), phrase), np.array(names))
    # The words have the benefit of the doubt: another class must be much nearer, not just a little.
    is_near = likeness[own] > max(likeness.max() / 2, _UNLIKE / 3)
    unlike = stats.is_visual[names[own]] and likeness[own] < _UNLIKE and not is_near
    return bool(unlike or (of_term[parts] >= classes).any())


def _same_as(
    term: int, concepts: np.ndarray, heads: list[int], classes: int, stats: TermVisualStats, least: float
) -> int | None:
    """The one of `concepts` that `term` means. `least` is the likeness needed in the lenient cases."""
    concepts = np.array([c for c in np.unique(concepts) if c >= 0 and stats.is_visual[heads[c]]], int)
    others = np.array([heads[concept] for concept in concepts], int)
    this = np.full(len(others), term)
    alike = stats.alike(this, others)
    same = alike >= _SAME
    if least < _SAME:
        # Beside listed classes, two rivals are joined readily, since the images of both are dropped.
        lenient = ((concepts >= classes) & (classes > 0)) | (stats.also_under(this, others) >= 0.5)
        same |= lenient & (alike >= least)
    return int(concepts[np.where(same, alike, -1).argmax()]) if same.any() else None


def adopt_kinds(concepts: Concepts, flows: sparse.csr_array, stats: TermVisualStats) -> Concepts:
    """Give a class the rivals that are kinds of it, as "beagle" and "poodle" are of "dog".

    `flows` has the share of each concept's clicked images that went to each concept. Rivals that take most
    of a class, and look like it, are no noise: they are what the class consists of.
    """
    taken = flows[: concepts.classes, concepts.classes :].tocoo()
    is_much = (taken.sum(axis=1) > 0.5)[taken.row] & (taken.data > 0.02)
    classes, rivals = taken.row[is_much], taken.col[is_much] + concepts.classes
    kind = stats.among(*concepts.heads[[rivals, classes]]) > 0.5
    into = np.arange(len(concepts.heads))
    into[rivals[kind]] = classes[kind]
    return concepts.merged(into)
