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

    def search(self, features: np.ndarray, folds: np.ndarray) -> sparse.csr_array:
        points = geometry.projected(features, self._mean, self._whitening)
        return _weights(self._index, self._folds, points, folds)


def within(whitened: np.ndarray, folds: np.ndarray) -> Search:
    """Search a sample, as `geometry.whitened` gives it, for its own neighbours."""
    return cores.start(lambda: _weights(geometry.index(whitened), folds, whitened, folds))


def _weights(
    index: geometry.Index, its_folds: np.ndarray, points: np.ndarray, folds: np.ndarray
) -> sparse.csr_array:
    """(points, indexed images), in rows that sum to 1."""
    cosines, rows = geometry.nearest(index, points, _SOUGHT)
    votes = (rows >= 0) & (its_folds[rows] != folds[:, None])
    votes &= votes.cumsum(1) <= _VOTERS
    return shares(scatter(np.exp(_NEAR * cosines) * votes, rows, len(its_folds)))
