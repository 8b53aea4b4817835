"""How much an image looks like each concept, by models that never saw the image.

With x an image's whitened unit features, μ_z a concept's prototype, and votes from its nearest images:

    log P(z | x) = SHARPNESS cos(x, μ_z) + neighbour_weight votes_z + log P(z) + constant
    typicality = TYPICAL cos(x, μ_best) - JUNK cos(x, μ_junk) + neighbour_weight support_best

All but log P(z) is multiplied by visual_weight.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from autoset import cores
from autoset.arrays import geometry
from autoset.arrays.matrices import gather, product_at, shares, top_columns
from autoset.config.labels import LabelsConfig
from autoset.labelling.observations import FOLDS, Observations

_CLICKED, _NEAREST = 4, 6
_SHARPNESS = 25
"""Log-odds per unit of cosine to a prototype.

It is fixed because clicks cannot teach it: blurred scores with right clicks fit a log as well as sharp
scores with wrong clicks, and the first reading cleans nothing.
"""
_TYPICAL, _JUNK = 14, 10
"""Log-odds per unit of cosine: to the best prototype, and to that of junk."""
_VOUCH, _VETO = 1.4, 10
"""A neighbour's support if it was clicked under the concept, and against if the user has ruled that out."""
_SHRINKAGE = 0.3
_SECOND_CLICKS, _APART, _EXPLAINS = 0.25, 0.3, 0.4
"""For an image of two concepts: the second's least share of the clicks, the most cosine between the two
prototypes, and the least share of its usual cosine that each must explain alone."""
FEW_CONCEPTS = 256
"""Up to this many, every image is compared with all of them."""
_PLAIN = 0.8
"""The share of a concept's usual cosine, or of all concepts' if that is more, that plainly shows it."""
_MOST_JUNK = 3000
"""Images that are enough for its prototype."""
_PRIOR_IMAGES = 8
"""How many images it takes before a class's own mistakes outweigh the general pattern."""


class VisualScores(NamedTuple):
    """A row per image. Two-dimensional fields have a column per candidate concept."""

    concepts: np.ndarray
    """The most clicked and the most similar. -1 is an empty slot."""
    cosines: np.ndarray
    log_probs: np.ndarray
    """By the pixels alone, given that the image is of some concept."""
    typicality: np.ndarray
    """Log-odds, up to a constant, that it is of any concept at all."""
    mistakes: np.ndarray
    """Probability that the image is really of this concept, given that its clicks are wrong."""
    shows_both: np.ndarray
    """Whether it shows both of its two most clicked concepts."""


def by_fold(sample: Observations, posteriors: sparse.csr_array, config: LabelsConfig) -> list[VisualScorer]:
    """A scorer for each fold, fitted to the other folds' `posteriors` (images × concepts)."""
    mean = sample.features.sum(0) / max(len(sample), 1)
    centred = replace(sample, features=sample.features - mean)

    def scatter(fold: int) -> np.ndarray:
        own = centred.features[sample.folds == fold]
        return own.T @ own

    scatters = cores.parallel_map(scatter, range(FOLDS))

    def without(fold: int) -> VisualScorer:
        others = np.sum(scatters[:fold] + scatters[fold + 1 :], axis=0)
        return VisualScorer(centred, posteriors, sample.folds != fold, mean, others, config)

    return cores.parallel_map(without, range(FOLDS))


class VisualScorer:
    """Fitted to the rows of `sample` that are `used`, and applied to other images.

    The sample's features have had `mean` taken off, and `scatter` is XᵀX over those rows.
    """

    def __init__(
        self,
        sample: Observations,
        posteriors: sparse.csr_array,
        used: np.ndarray,
        mean: np.ndarray,
        scatter: np.ndarray,
        config: LabelsConfig,
    ) -> None:
        posteriors, count = (posteriors * used[:, None]).tocsr(), int(used.sum())
        self._config, self._posteriors, self._mean = config, posteriors, mean
        clicked = shares(sample.evidence)
        # Neighbours vouch by their clicks, not their labels, so that a cluster of junk cannot lift itself.
        self._vouches = _VOUCH * clicked - _VETO * sample.barred
        counts, sums = posteriors.sum(axis=0), posteriors.T @ sample.features
        self.prior = (counts + 0.5) / (counts + 0.5).sum()
        # Directions in which a concept's own images vary, such as pose and background, count for less.
        between = sums / np.sqrt(counts + 1)[:, None]
        self._whitening = geometry.whitening(scatter - between.T @ between, count, _SHRINKAGE)
        # Whitening the sums spares whitening every image. A usual length stands in for their own.
        length = np.sqrt(np.vdot(scatter @ self._whitening, self._whitening) / max(count, 1))
        sums = sums @ self._whitening / max(length, 1e-12)
        self._prototypes = geometry.unit(sums)
        self._junk = np.maximum(1 - posteriors.sum(axis=1), 0) * (used & ~sample.described)
        self._usual = np.linalg.norm(sums, axis=1) / np.maximum(counts, 1e-6)
        self._plain = _PLAIN * np.maximum(self._usual, self.prior @ self._usual)
        self._index = geometry.index(self._prototypes)
        self._alike = geometry.nearest(self._index, self._prototypes, _NEAREST)[1]
        self._junk_prototype = self._prototype_of_junk(sample.features)
        self._confusions = (clicked.T @ (posteriors - posteriors * clicked)).tocsr()
        self._confusions.sum_duplicates()  # Sorts it, for quick lookups.

    def score(self, observed: Observations, neighbours: sparse.csr_array) -> VisualScores:
        """`neighbours` has each image's weights on the sample."""
        points = geometry.projected(observed.features, self._mean, self._whitening)
        clicked = top_columns(observed.evidence, _CLICKED)
        to_clicked = geometry.cosines(points, self._prototypes, clicked)
        similarities, nearest = self._nearest(points, clicked[:, 0], to_clicked[:, 0])
        nearest[(nearest[:, :, None] == clicked[:, None]).any(2)] = -1
        concepts = np.hstack([clicked, nearest])
        cosines = np.hstack([to_clicked, similarities])
        weight, votes = self._config.visual_weight, gather(neighbours @ self._posteriors, concepts)
        sharpness = weight * _SHARPNESS
        logits = (
            sharpness * cosines
            + weight * self._config.neighbour_weight * votes
            + np.log(self.prior[concepts])
        )
        # The other concepts have chance cosines, and among thousands those add up.
        chance = np.minimum(sharpness**2 / 2 / points.shape[1], sharpness * similarities.min(1))
        others = chance + np.log(np.maximum(1 - (self.prior[concepts] * (concepts >= 0)).sum(1), 1e-9))
        log_probs = special.log_softmax(np.c_[np.where(concepts >= 0, logits, -1e4), others], axis=1)[:, :-1]
        best = np.arange(len(observed)), log_probs.argmax(1)
        support = gather(neighbours @ self._vouches, concepts)[best] - neighbours @ self._junk
        typicality = weight * (
            _TYPICAL * cosines[best]
            - _JUNK * (points @ self._junk_prototype)
            + self._config.neighbour_weight * support
        )
        both = self._shows_both(observed, clicked[:, :2], cosines[:, :2])
        return VisualScores(
            concepts, cosines, log_probs, typicality, self._mistakes(observed, concepts), both
        )

    def _nearest(
        self, points: np.ndarray, clicked: np.ndarray, cosines: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each image's cosines to its nearest concepts, and those concepts.

        Searching many concepts is most of the work. So an image that plainly shows its `clicked` concept,
        by its `cosines` to it, is compared only with that concept's look-alikes.
        """
        nearest, similarities = self._alike[clicked], np.empty((len(points), _NEAREST), np.float32)
        is_plain = (clicked >= 0) & (cosines > self._plain[clicked]) & (len(self._prototypes) > FEW_CONCEPTS)
        similarities[is_plain] = geometry.cosines(points[is_plain], self._prototypes, nearest[is_plain])
        similarities[~is_plain], nearest[~is_plain] = geometry.nearest(
            self._index, points[~is_plain], _NEAREST
        )
        return similarities, nearest

    def _prototype_of_junk(self, centred: np.ndarray) -> np.ndarray:
        """Junk often has a look of its own, such as text or clutter.

        What a concept explains is left out, or a few of its images in doubt would cast doubt on the rest.
        """
        rows = np.flatnonzero(self._junk > 0.02)
        rows = rows[:: (step := len(rows) // _MOST_JUNK + 1)]
        points = geometry.unit(centred[rows] @ self._whitening)
        cosines, nearest = geometry.nearest(self._index, points, 1)
        total = step * self._junk[rows] @ (points - cosines * self._prototypes[nearest[:, 0]])
        return (total / (np.linalg.norm(total) + 3)).astype(np.float32)  # The 3 fades out a chance direction.

    def _mistakes(self, observed: Observations, concepts: np.ndarray) -> np.ndarray:
        clicked = shares(observed.evidence)
        trust = 1 / (self._confusions.sum(axis=1) + _PRIOR_IMAGES)
        seen = product_at((clicked * trust).tocsr(), self._confusions, concepts)
        return seen + np.maximum(1 - clicked @ (1 - _PRIOR_IMAGES * trust), 0)[:, None] * self.prior[concepts]

    def _shows_both(self, observed: Observations, pairs: np.ndarray, cosines: np.ndarray) -> np.ndarray:
        """Each prototype must explain much of the image that the other does not, which look-alikes cannot."""
        both = gather(shares(observed.evidence), pairs)[:, 1] >= _SECOND_CLICKS
        pairs, cosines = pairs[both], cosines[both]
        overlap = np.vecdot(*self._prototypes[pairs.T])[:, None]
        own = (cosines - overlap * cosines[:, ::-1]) / np.maximum(1 - overlap**2, 1e-3)
        both[both] = (overlap[:, 0] < _APART) & (own >= _EXPLAINS * self._usual[pairs]).all(1)
        return both
