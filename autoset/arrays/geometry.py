"""Whitening and cosine search."""

import numpy as np

from autoset.arrays.matrices import groups
from autoset.kernels import faiss

EXACT_UP_TO = 8000
"""Above this many vectors, an inverted index is searched instead of every vector."""
_SCANNED = 600
"""About how many of them a search then looks at."""
_FOUND_AT_ONCE, _IN_CACHE = 2**20, 1024
_WIDEST, _DIRECTIONS = 2048, 1024
"""Above the first many dimensions, only the second many strongest directions are evened out."""


def unit(vectors: np.ndarray) -> np.ndarray:
    if vectors.dtype == np.float16:  # The floor below would round to 0.
        vectors = vectors.astype(np.float32)
    lengths = np.sqrt(np.vecdot(vectors, vectors))[..., None]
    return (vectors / np.maximum(lengths, 1e-12)).astype(np.float32, copy=False)


def projected(features: np.ndarray, mean: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """unit((features - mean) @ matrix), in blocks that fit the cache."""
    points = np.empty((len(features), matrix.shape[1]), np.float32)
    for start in range(0, len(points), _IN_CACHE):
        rows = slice(start, start + _IN_CACHE)
        points[rows] = unit((features[rows] - mean) @ matrix)
    return points


def whitening(scatter: np.ndarray, count: float, shrinkage: float) -> np.ndarray:
    """The matrix that evens out the directions of `scatter`, a sum of `count` outer products.

    The fewer there are for each dimension, the less it is trusted.
    """
    size, total = len(scatter), float(scatter.trace(dtype=np.float64))
    floor = max(total / size, 1e-12) * (shrinkage + size / max(count, 1))
    if size <= _WIDEST:
        values, directions = np.linalg.eigh(scatter.astype(np.float64))
        return (directions / np.sqrt(np.maximum(values, 0) + floor)).astype(np.float32)
    # W = r I + U (diag(λ + floor)^-½ - r I) Uᵀ, where r is the same for the mean of the other directions.
    values, directions = _strongest(scatter, min(int(count) + 1, _DIRECTIONS))
    rest = (max(total - float(values.sum()), 0) / (size - len(values)) + floor) ** -0.5
    matrix = (directions * ((values + floor) ** -0.5 - rest)) @ directions.T
    matrix[np.diag_indices(size)] += rest
    return matrix


def whitened(features: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean of `features`, their whitening, and the unit vectors that those two make of them."""
    centred = features - (mean := features.mean(0))
    matrix = whitening(centred.T @ centred, len(centred), 1.0)
    return mean, matrix, projected(features, mean, matrix)


def _strongest(scatter: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues and (size, count) eigenvectors, by subspace iteration. Exact if the rank is no higher."""
    scatter = scatter.astype(np.float32, copy=False)
    basis = np.random.default_rng(0).standard_normal((len(scatter), count), np.float32)
    for _ in range(2):
        basis = np.linalg.qr(scatter @ basis).Q
    values, turn = np.linalg.eigh(basis.T @ (scatter @ basis))
    return np.maximum(values, 0), basis @ turn


def cosines(points: np.ndarray, others: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Between each unit point and its own row of `chosen` among the unit vectors `others`."""
    blocks = zip(
        *(np.array_split(each, chosen.size // _IN_CACHE + 1) for each in (points, chosen)), strict=True
    )
    return np.concatenate([np.vecdot(own[:, None], others[theirs]) for own, theirs in blocks])


class InvertedIndex:
    """Vectors in lists around centres. A search looks only in the lists of the nearest few centres.

    FAISS's own goes query by query, and so mostly waits for memory. Here each list is one matrix product.
    """

    def __init__(self, vectors: np.ndarray) -> None:
        count, size = vectors.shape
        lists = int(2 * count**0.5)
        means = faiss.Kmeans(
            size, lists, niter=3, spherical=True, min_points_per_centroid=1, max_points_per_centroid=32
        )
        means.train(vectors)
        self._centres, self._probes = means.index, max(4, _SCANNED * lists // count)
        self._rows = groups(self._centres.search(vectors, 1)[1], lists)
        self._lists = [vectors[rows] for rows in self._rows]

    def search(self, vectors: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        probed = self._centres.search(vectors, self._probes)[1]
        best = faiss.ResultHeap(len(vectors), count, keep_max=True)
        for members, rows, probes in zip(
            self._lists, self._rows, groups(probed, len(self._lists)), strict=True
        ):
            if len(rows) and len(askers := probes // self._probes):
                best.add_result_subset(askers, vectors[askers] @ members.T, rows)
        best.finalize()
        return best.D, best.I


type Index = faiss.Index | InvertedIndex


def index(vectors: np.ndarray) -> Index:
    """An inner-product index, for `nearest`."""
    if len(vectors) > EXACT_UP_TO:
        return InvertedIndex(vectors)
    (flat := faiss.IndexFlatIP(vectors.shape[1])).add(vectors)
    return flat


def nearest(among: Index, vectors: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Similarities and row numbers, best first. A missing neighbour is row -1 with similarity -1."""
    blocks = np.array_split(vectors, len(vectors) * count // _FOUND_AT_ONCE + 1)
    found = [among.search(block, count) for block in blocks]
    similarities, rows = map(np.concatenate, zip(*found, strict=True))
    return np.where(rows < 0, np.float32(-1), similarities), rows
