"""Whitening and cosine search."""

import numpy as np

from autoset.kernels import faiss

EXACT_UP_TO = 8000
"""Above this many vectors, an inverted index is searched instead of every vector."""


def unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return (vectors / np.maximum(lengths, 1e-12)).astype(np.float32, copy=False)


def whitening(scatter: np.ndarray, count: float, shrinkage: float) -> np.ndarray:
    """The matrix that evens out the directions of `scatter`, a sum of `count` outer products.

    The fewer there are for each dimension, the less it is trusted.
    """
    values, directions = np.linalg.eigh(scatter.astype(np.float64))
    floor = max(values.mean(), 1e-12) * (shrinkage + len(scatter) / max(count, 1))
    return (directions / np.sqrt(np.maximum(values, 0) + floor)).astype(np.float32)


def cosines(points: np.ndarray, others: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Between each unit point and its own row of `chosen` among the unit vectors `others`."""
    return np.stack([np.einsum("id,id->i", points, others[column]) for column in chosen.T], axis=1)


def index(vectors: np.ndarray) -> faiss.Index:
    """An inner-product index."""
    count, size = vectors.shape
    built: faiss.Index = faiss.IndexFlatIP(size)
    if count > EXACT_UP_TO:
        built = faiss.IndexIVFFlat(built, size, int(count**0.5), faiss.METRIC_INNER_PRODUCT)
        built.cp.niter, built.cp.max_points_per_centroid, built.nprobe = 6, 64, 4
        built.train(vectors)
    built.add(vectors)
    return built


def nearest(among: faiss.Index, vectors: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Similarities and row numbers, best first. A missing neighbour is row -1 with similarity -1."""
    similarities, rows = among.search(vectors, count)
    return np.where(rows < 0, np.float32(-1), similarities), rows
