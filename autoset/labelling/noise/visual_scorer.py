"""How much an image looks like each concept, by models that never saw the image.

With x an image's whitened unit features, μ_z a concept's prototype, and votes from its nearest images:

    log P(z | x) = SHARPNESS cos(x, μ_z) + neighbour_weight votes_z + log P(z) + constant
    typicality = TYPICAL cos(x, μ_best) - JUNK cos(x, μ_junk) + neighbour_weight support_best

All but log P(z) is multiplied by visual_weight.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from autoset.arrays import geometry
from autoset.arrays.matrices import gather, product_at, shares, top_columns
from autoset.config.labels import LabelsConfig
from autoset.labelling.observations import Observations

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


class VisualScorer:
    """Fitted to `observed` with labels `posteriors` (images × concepts), and applied to other images."""

    def __init__(self, observed: Observations, posteriors: sparse.csr_array, config: LabelsConfig) -> None:
        self._config, self._posteriors = config, posteriors
        clicked = shares(observed.evidence)
        # Neighbours vouch by their clicks, not their labels, so that a cluster of junk cannot lift itself.
        self._vouches = _VOUCH * clicked - _VETO * observed.barred
        counts = posteriors.sum(axis=0)
        self.prior = (counts + 0.5) / (counts + 0.5).sum()
        self._mean = observed.features.sum(0) / max(len(observed), 1)
        centred = observed.features - self._mean
        sums, scatter = posteriors.T @ centred, centred.T @ centred
        # Directions in which a concept's own images vary, such as pose and background, count for less.
        between = sums / np.sqrt(counts + 1)[:, None]
        self._whitening = geometry.whitening(scatter - between.T @ between, len(observed), _SHRINKAGE)
        # Whitening the sums spares whitening every image. A usual length stands in for their own.
        length = np.sqrt(np.vdot(scatter @ self._whitening, self._whitening) / max(len(observed), 1))
        sums = sums @ self._whitening / max(length, 1e-12)
        self._prototypes = geometry.unit(sums)
        self._junk = np.maximum(1 - posteriors.sum(axis=1), 0) * ~observed.described
        self._usual = np.linalg.norm(sums, axis=1) / np.maximum(counts, 1e-6)
        self._nearest_concepts = geometry.index(self._prototypes)
        self._junk_prototype = self._prototype_of_junk(centred)
        self._confusions = (clicked.T @ (posteriors - posteriors * clicked)).tocsr()
        self._confusions.sum_duplicates()  # Sorts it, for quick lookups.

    def score(self, observed: Observations, neighbours: sparse.csr_array) -> VisualScores:
        """`neighbours` has each image's weights on the fitted ones."""
        points = geometry.unit((observed.features - self._mean) @ self._whitening)
        clicked = top_columns(observed.evidence, _CLICKED)
        similarities, nearest = geometry.nearest(self._nearest_concepts, points, _NEAREST)
        nearest[(nearest[:, :, None] == clicked[:, None]).any(2)] = -1
        concepts = np.hstack([clicked, nearest])
        cosines = np.hstack([geometry.cosines(points, self._prototypes, clicked), similarities])
        weight, votes = self._config.visual_weight, gather(neighbours @ self._posteriors, concepts)
        sharpness = weight * _SHARPNESS
        logits = (
            sharpness * cosines
            + weight * self._config.neighbour_weight * votes
            + np.log(self.prior[concepts])
        )
        # The other concepts have chance cosines, and among thousands those add up.
        chance = np.minimum(sharpness**2 / 2 / points.shape[1], sharpness * similarities[:, -1])
        others = chance + np.log(np.maximum(1 - (self.prior[concepts] * (concepts >= 0)).sum(1), 1e-9))
        log_probs = special.log_softmax(np.c_[np.where(concepts >= 0, logits, -1e4), others], axis=1)[:, :-1]
        best = np.arange(len(observed)), log_probs.argmax(1)
        support = gather(neighbours @ self._vouches, concepts)[best] - neighbours @ self._junk
        typicality = weight * (
            _TYPICAL * cosines[best]
            - _JUNK * points @ self._junk_prototype
            + self._config.neighbour_weight * support
        )
        both = self._shows_both(observed, clicked[:, :2], cosines[:, :2])
        return VisualScores(
            concepts, cosines, log_probs, typicality, self._mistakes(observed, concepts), both
        )

    def _prototype_of_junk(self, centred: np.ndarray) -> np.ndarray:
        """Junk often has a look of its own, such as text or clutter.

        What a concept explains is left out, or a few of its images in doubt would cast doubt on the rest.
        """
        rows = np.flatnonzero(self._junk > 0.02)
        points = geometry.unit(centred[rows] @ self._whitening)
        cosines, nearest = geometry.nearest(self._nearest_concepts, points, 1)
        total = self._junk[rows] @ (points - cosines * self._prototypes[nearest[:, 0]])
        return total / (np.linalg.norm(total) + 3)  # The 3 fades out a chance direction.

    def _mistakes(self, observed: Observations, concepts: np.ndarray) -> np.ndarray:
        clicked = shares(observed.evidence)
        trust = 1 / (self._confusions.sum(axis=1) + _PRIOR_IMAGES)
        seen = product_at((clicked * trust).tocsr(), self._confusions, concepts)
        return seen + np.maximum(1 - clicked @ (1 - _PRIOR_IMAGES * trust), 0)[:, None] * self.prior[concepts]

    def _shows_both(self, observed: Observations, pairs: np.ndarray, cosines: np.ndarray) -> np.ndarray:
        """Each prototype must explain much of the image that the other does not, which look-alikes cannot."""
        overlap = np.einsum("id,id->i", *self._prototypes[pairs.T])[:, None]
        own = (cosines - overlap * cosines[:, ::-1]) / np.maximum(1 - overlap**2, 1e-3)
        both_clicked = gather(shares(observed.evidence), pairs)[:, 1] >= _SECOND_CLICKS
        return both_clicked & (overlap[:, 0] < _APART) & (own >= _EXPLAINS * self._usual[pairs]).all(1)
