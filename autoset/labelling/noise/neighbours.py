"""Each image's nearest images in the sample, whose labels and clicks then vote on it."""

from concurrent.futures import Future

import numpy as np
from scipy import sparse

from autoset import cores
from autoset.arrays import geometry
from autoset.arrays.matrices import scatter, shares

_VOTERS, _SOUGHT = 10, 16
"""More are sought than vote, since those of an image's own fold may not."""
_NEAR = 10
"""A neighbour's log-weight per unit of cosine."""


type Search = Future[sparse.csr_array]
"""Weights that another core is still working out."""


class Neighbours:
    """Nearness owes nothing to the labels, so one index serves every fold and every round."""

    def __init__(self, features: np.ndarray, folds: np.ndarray) -> None:
        self._folds = folds
        self._mean, self._whitening, points = geometry.whitened(features)
        self._index = geometry.index(points)

    def weights(self, features: np.ndarray, folds: np.ndarray) -> sparse.csr_array:
        """(images, sample), in rows that sum to 1."""
        points = geometry.unit((features - self._mean) @ self._whitening)
        cosines, rows = geometry.nearest(self._index, points, _SOUGHT)
        votes = (rows >= 0) & (self._folds[rows] != folds[:, None])
        votes &= votes.cumsum(1) <= _VOTERS
        return shares(scatter(np.exp(_NEAR * cosines) * votes, rows, len(self._folds)))


def within(features: np.ndarray, folds: np.ndarray) -> Search:
    """The weights of a sample on itself."""
    return cores.start(lambda: Neighbours(features, folds).weights(features, folds))
