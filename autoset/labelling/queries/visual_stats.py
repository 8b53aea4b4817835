"""What the images clicked under each term have in common."""

import numpy as np
from scipy import sparse

from autoset.arrays.geometry import unit
from autoset.arrays.matrices import cells, scale_rows


class TermVisualStats:
    """Mean cosines between the images of two terms.

    An image is never compared with itself, so a rare term gets a noisy figure but not a flattering one.
    Stray clicks lower all of a term's figures alike, and cancel out in `alike`.
    """

    def __init__(self, whitened: np.ndarray, documents: sparse.csr_array) -> None:
        features = unit(whitened)
        self._by_image = scale_rows(documents, documents.max(axis=1).toarray())
        self._by_term = self._by_image.T.tocsr()
        self._sums, self._totals = self._by_term @ features, self._by_term.sum(axis=1)
        self.images = np.diff(self._by_term.indptr)
        squares, fourths = (self._by_term.power(power).sum(axis=1) for power in (2, 4))
        self.coherence = _mean(np.einsum("ij,ij->i", self._sums, self._sums), self._totals**2, squares)
        """How much a term's images resemble each other: 0 for a random handful."""
        pairs = (self._totals**2 - squares) ** 2 / np.maximum(squares**2 - fourths, 1e-6)
        chance = np.linalg.norm(features.T @ features) / len(features) * np.sqrt(2 / np.maximum(pairs, 1e-6))
        self.is_visual = (self.images >= 3) & (self.coherence > 4 * chance)

    def alike(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """About 1 when two terms' images could be swapped, and 0 when they are unrelated."""
        return self._between(a, b) / np.sqrt(np.maximum(self.coherence[a] * self.coherence[b], 1e-8))

    def among(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """How much the images of `a` resemble those of `b`, where 1 is as much as `b`'s own do."""
        return self._between(a, b) / np.maximum(self.coherence[b], 1e-4)

    def also_under(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The share of the images of `a` that were clicked under `b` too."""
        pair, of_a, of_b = self._overlap(a, b)
        return np.bincount(pair, of_a * (of_b > 0), len(a)) / np.maximum(self._totals[a], 1e-12)

    def _between(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        pair, of_a, of_b = self._overlap(a, b)
        total = np.einsum("ij,ij->i", self._sums[a], self._sums[b])
        return _mean(total, self._totals[a] * self._totals[b], np.bincount(pair, of_a * of_b, len(a)))

    def _overlap(self, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each image of each term in `a`: which pair it is, and the image's weights under both terms."""
        entries = self._by_term[a].tocoo()
        return entries.row, entries.data, cells(self._by_image, entries.col, b[entries.row])


def _mean(total: np.ndarray, pairs: np.ndarray, own: np.ndarray) -> np.ndarray:
    """The mean cosine, less the `own` pairs of an image with itself, whose cosine is 1."""
    return np.where(pairs - own > 1e-4, (total - own) / np.maximum(pairs - own, 1e-4), 0)
