"""Local kernel ridge regression: each image is predicted from its nearest others, at any size of sample."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from autoset.arrays import geometry
from autoset.arrays.matrices import scatter
from autoset.kernels import faiss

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
    def _index(self) -> faiss.Index:
        return geometry.index(self._points)

    def weights(self, features: np.ndarray, leave_out: bool) -> sparse.csr_array:
        """(images, support). An image of the support gets its own value, or with `leave_out` none of it."""
        cosines, rows = geometry.nearest(self._index, geometry.unit(features - self.mean), _NEIGHBOURS)
        itself = cosines > _ITSELF
        usable, weights = (rows >= 0) & ~itself, np.zeros_like(cosines)
        for start in range(0, len(rows), _BLOCK):
            block = slice(start, start + _BLOCK)
            near, mask = self._points[rows[block]], usable[block]
            gram = _kernel(near @ near.mT) * (mask[:, :, None] & mask[:, None])
            gram += _RIDGE * np.eye(_NEIGHBOURS, dtype=np.float32)
            weights[block] = np.linalg.solve(gram, (_kernel(cosines[block]) * mask)[..., None])[..., 0]
        if not leave_out:
            weights[itself[:, 0]] = np.arange(_NEIGHBOURS) == 0
        return scatter(weights, rows, len(self.support))


def _kernel(cosines: np.ndarray) -> np.ndarray:
    return np.exp(_SHARPNESS * (cosines - 1))
