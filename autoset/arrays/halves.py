"""Features are stored as float16 and used as float32. torch converts them several times as fast as NumPy."""

import numpy as np
import torch

from autoset.arrays import columns
from autoset.arrays.hashing import Column


def widened(vectors: np.ndarray) -> np.ndarray:
    return _converted(vectors, np.float32) if vectors.dtype == np.float16 else vectors.astype(np.float32)


def narrowed(vectors: np.ndarray) -> np.ndarray:
    return _converted(vectors, np.float16)


def read(features: Column) -> np.ndarray:
    """A stored column without nulls, as a float32 row for each image."""
    return widened(columns.to_matrix(features, np.float16))


def _converted(vectors: np.ndarray, dtype: type) -> np.ndarray:
    result: np.ndarray = np.empty(vectors.shape, dtype)
    torch.from_numpy(result).copy_(torch.from_dlpack(vectors))  # from_numpy objects to read-only memory.
    return result
