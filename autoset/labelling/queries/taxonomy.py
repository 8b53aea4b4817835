"""Broader classes, such as "animal" beside "tiger": from the class list, or recognised from the log."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from autoset.arrays import geometry
from autoset.arrays.matrices import cells, one_hot
from autoset.inputs.classes import ClassSpec
from autoset.inputs.queries import normalise_one
from autoset.labelling.queries.concepts import Concepts
from autoset.labelling.queries.visual_stats import TermVisualStats

_CANDIDATES, _RELATED = 8, 0.45
"""How many of the classes nearest in meaning may be a concept's parent, and the least cosine.

Images cannot tell a parent from a setting, such as grass for a fox. Settings mostly have lower cosines.
"""
_BROADER, _AMONG, _OFTEN = 0.6, 0.75, 0.15
_FEWEST = 5


def form(
    specs: Sequence[ClassSpec],
    found: Concepts,
    documents: sparse.csr_array,
    stats: TermVisualStats,
    meanings: np.ndarray,
) -> tuple[Concepts, sparse.csr_array]:
    """The concepts, with a broad class's unlisted kinds made part of it, and (classes, classes) ancestors."""
    classes, number = len(specs), {spec.name: n for n, spec in enumerate(specs)}
    given = one_hot(np.array([number.get(spec.parent or "", -1) for spec in specs], int), classes)
    kinds, parents = np.unique(
        np.hstack([_kinds(found, documents, stats, meanings), _by_name(specs, found, stats)]), axis=1
    )
    is_listed = kinds < classes
    # One narrow class that resembles a mixed one proves little, and what the list says is not second-guessed.
    is_broad = (np.bincount(parents[is_listed], minlength=classes) >= 2) | (given.sum(axis=0) > 0)
    new = is_listed & is_broad[parents]
    new[new] = (given.sum(axis=1)[kinds[new]] == 0) & (cells(_closure(given), parents[new], kinds[new]) == 0)
    ancestors = _closure(
        given + sparse.csr_array((np.ones(new.sum(), np.float32), (kinds[new], parents[new])), given.shape)
    )
    into, adopted = np.arange(len(found.heads)), np.flatnonzero(~is_listed & is_broad[parents])
    adopted = adopted[np.argsort(ancestors.sum(axis=1)[parents[adopted]], kind="stable")]
    into[kinds[adopted]] = parents[adopted]  # The narrowest comes last, and stands.
    return found.merged(into), ancestors


def _kinds(
    found: Concepts, documents: sparse.csr_array, stats: TermVisualStats, meanings: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of a concept and a class with more varied images, among which the concept's are at home."""
    heads = found.heads
    cosines, near = geometry.nearest(
        geometry.index(meanings[heads[: found.classes]]), meanings[heads], _CANDIDATES
    )
    kinds, slots = np.nonzero(
        (cosines >= _RELATED) & (stats.is_visual & (stats.images >= _FEWEST))[heads, None]
    )
    kind, parent = heads[kinds], heads[parents := near[kinds, slots]]
    clicked = (documents @ found.members).sign()
    often = cells((clicked.T @ clicked).tocsr(), kinds, parents) >= _OFTEN * clicked.sum(axis=0)[kinds]
    fits = (stats.coherence[parent] <= _BROADER * stats.coherence[kind]) & (stats.images[parent] >= _FEWEST)
    fits &= np.where(
        stats.is_visual[parent], stats.among(kind, parent) >= np.where(often, _AMONG / 2, _AMONG), often
    )
    return kinds[fits], parents[fits]


def _by_name(specs: Sequence[ClassSpec], found: Concepts, stats: TermVisualStats) -> np.ndarray:
    """(2, pairs) such as "fox sparrow" and "sparrow". The images keep "hot dog" apart from "dog"."""
    number = {tuple(normalise_one(spec.name).split()): n for n, spec in enumerate(specs)}
    ends = ((kind, words[start:]) for words, kind in number.items() for start in range(1, len(words)))
    pairs = np.array([(kind, number[end]) for kind, end in ends if end in number], int).reshape(-1, 2).T
    kind, parent = found.heads[pairs]
    return pairs[:, stats.is_visual[parent] & (stats.among(kind, parent) >= _AMONG / 2)]


def _closure(parents: sparse.csr_array) -> sparse.csr_array:
    while (wider := (parents + parents @ parents).sign()).nnz > parents.nnz:
        parents = wider
    return parents.sign()
