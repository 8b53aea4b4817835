"""Whitening and cosine search."""

from typing import Any

import numpy as np

from autoset.kernels import faiss

EXACT_UP_TO = 8000
"""Above this many vectors, an inverted index is searched instead of every vector."""
_SCANNED = 600
"""About how many of them a search then looks at."""
_NUMBERS_AT_ONCE = 2**24
_WIDEST, _DIRECTIONS = 2048, 1024
"""Above the first many dimensions, only the second many strongest directions are evened out."""


def unit(vectors: np.ndarray) -> np.ndarray:
    if vectors.dtype == np.float16:  # The floor below would round to 0.
        vectors = vectors.astype(np.float32)
    lengths = np.sqrt(np.vecdot(vectors, vectors))[..., None]
    return (vectors / np.maximum(lengths, 1e-12)).astype(np.float32, copy=False)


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
    return np.stack([np.einsum("id,id->i", points, others[column]) for column in chosen.T], axis=1)


def index(vectors: np.ndarray) -> faiss.Index:
    """An inner-product index, for `nearest`."""
    count, size = vectors.shape
    built: faiss.Index = faiss.IndexFlatIP(size)
    if count > EXACT_UP_TO:
        lists, half = int(2 * count**0.5), faiss.ScalarQuantizer.QT_fp16
        built = faiss.IndexIVFScalarQuantizer(built, size, lists, half, faiss.METRIC_INNER_PRODUCT, False)
        built.cp.niter, built.cp.min_points_per_centroid, built.cp.max_points_per_centroid = 3, 1, 32
        built.train(vectors)
    built.add(vectors)
    return built


def nearest(among: faiss.Index, vectors: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Similarities and row numbers, best first. A missing neighbour is row -1 with similarity -1."""
    if isinstance(among, faiss.IndexIVF) and len(vectors):
        probes = max(4, _SCANNED * among.nlist // among.ntotal)
        blocks = np.array_split(vectors, vectors.size * probes // _NUMBERS_AT_ONCE + 1)
        found = [_list_by_list(among, block, count, probes) for block in blocks]
        similarities, rows = map(np.concatenate, zip(*found, strict=True))
    else:
        similarities, rows = among.search(vectors, count)
    return np.where(rows < 0, np.float32(-1), similarities), rows


def _list_by_list(among: Any, vectors: np.ndarray, count: int, probes: int) -> tuple[np.ndarray, np.ndarray]:
    """What FAISS's own search finds. That goes query by query, and so mostly waits for memory.

    `among` is an IndexIVF, whose stubs do not know the Python form of `search_preassigned`.
    """
    nearness, lists = (part.reshape(-1, 1) for part in among.quantizer.search(vectors, probes))
    order = lists.ravel().argsort()
    found = among.search_preassigned(vectors[order // probes], count, lists[order], nearness[order])
    back = order.argsort()
    similarities, rows = (part[back].reshape(len(vectors), -1) for part in found)
    best = np.argsort(-similarities, axis=1, kind="stable")[:, :count]
    return np.take_along_axis(similarities, best, 1), np.take_along_axis(rows, best, 1)
