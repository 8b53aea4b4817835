"""The trained network as plain arrays, which search and `words` use without torch."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from autoset.arrays import geometry


@dataclass(frozen=True)
class Space:
    """The network's space, in which cosines compare terms with terms and terms with images."""

    mean: np.ndarray
    tower: np.ndarray
    vectors: np.ndarray
    """A row per term."""
    spread: np.ndarray
    meanings: np.ndarray
    """Common terms' sentence-transformers vectors, through which words that the log lacks find a place."""
    images: np.ndarray
    """How many of the sample's images were clicked under each term."""

    def place(self, features: np.ndarray) -> np.ndarray:
        """Images as unit vectors, from their features."""
        return geometry.projected(features, self.mean, self.tower)

    def meaning(self, documents: sparse.csr_array, terms: np.ndarray) -> np.ndarray:
        """(images, terms): the cosine between what an image's text means and what each of `terms` means."""
        known = np.flatnonzero(self.meanings.any(1))
        vectors = self.meanings[known].astype(np.float32)
        usual = np.average(vectors, axis=0, weights=self.images[known] + 1e-6)
        return (
            geometry.unit(documents[:, known] @ (vectors - usual))
            @ geometry.unit(self.meanings[terms] - usual).T
        )

    def among_terms(self, vectors: np.ndarray) -> np.ndarray:
        """Term vectors as unit vectors for word-to-word similarity."""
        return geometry.unit(vectors @ self.spread)
