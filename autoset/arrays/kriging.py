"""Local kernel ridge regression: each image is predicted from its nearest others, at any size of sample."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from autoset import cores
from autoset.arrays import geometry
from autoset.arrays.matrices import scatter

_NEIGHBOURS, _SHARPNESS, _RIDGE = 64, 2.0, 1.0
_ITSELF = 0.9999
_BLOCK = 256


@dataclass(frozen=True)
class Kriging:
    """With the kernel k(a, b) = exp(SHARPNESS (cos(a, b) - 1)), weights are (K + RIDGE I)⁻¹ k."""

    mean: np.ndarray
    support: np.ndarray
    """(images, dimensions) features, of the images whose values are known."""

    @cached_property
    def _points(self) -> np.ndarray:
        return geometry.unit(self.support - self.mean)

    @cached_property
    def _index(self) -> geometry.Index:
        return geometry.index(self._points)

    def weights(self, features: np.ndarray, leave_out: bool) -> sparse.csr_array:
        """(images, support). An image of the support gets its own value, or with `leave_out` none of it."""
        cosines, rows = geometry.nearest(self._index, geometry.unit(features - self.mean), _NEIGHBOURS)
        points, blocks = self._points, np.array_split(np.arange(len(rows)), len(rows) // _BLOCK + 1)
        solved = cores.parallel_map(lambda b: _solved(points, cosines[b], rows[b], leave_out), blocks)
        return scatter(np.concatenate(solved), rows, len(self.support))


def _solved(support: np.ndarray, cosines: np.ndarray, rows: np.ndarray, leave_out: bool) -> np.ndarray:
    itself = cosines > _ITSELF
    near, usable = support[rows], (rows >= 0) & ~itself
    gram = _kernel(near @ near.mT) * (usable[:, :, None] & usable[:, None])
    gram += _RIDGE * np.eye(_NEIGHBOURS, dtype=np.float32)
    weights = np.linalg.solve(gram, (_kernel(cosines) * usable)[..., None])[..., 0]
    if not leave_out:
        weights[itself[:, 0]] = np.arange(_NEIGHBOURS) == 0
    return weights


def _kernel(cosines: np.ndarray) -> np.ndarray:
    return np.exp(_SHARPNESS * (cosines - 1))
