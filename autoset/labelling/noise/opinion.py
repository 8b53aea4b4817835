"""How much a vision-language model's opinion is worth, learned from how well it agrees with the judge."""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from autoset.arrays.matrices import top_columns

_EXAMPLES, _STEPS, _FEW = 3, 20, 30
_NEWS = 0.35
"""Shrinks the log-odds. The model sees what the backbone saw, so much of what it says is known."""


class Weights(NamedTuple):
    """Log-odds for a label are `slope` times the cosine between image and name, plus `offset`."""

    slope: float
    offset: float


def examples(posteriors: sparse.csr_array, classes: int) -> np.ndarray:
    """The rows of each class's surest images."""
    rows = top_columns(posteriors[:, :classes].T.tocsr(), _EXAMPLES)
    return np.unique(rows[rows >= 0])


def known_by_name(labels: np.ndarray, guesses: np.ndarray, classes: int) -> np.ndarray:
    """Which classes the model guessed for most of their examples. A code or a misleading name fails this."""
    return np.bincount(labels, np.where(guesses == labels, 1, -1), classes) > 0


def fit(cosines: np.ndarray, confidence: np.ndarray) -> Weights:
    """By EM: right and wrong labels have cosines around two means, and `confidence` is each one's prior."""
    weights, count = Weights(0, 0), len(cosines)
    for _ in range(_STEPS):
        right = revised(confidence, cosines, weights)
        if min(right.sum(), count - right.sum()) < 1:
            break
        high, low = np.average(cosines, weights=right), np.average(cosines, weights=1 - right)
        variance = np.mean(right * (cosines - high) ** 2 + (1 - right) * (cosines - low) ** 2)
        slope = max(high - low, 0) / (variance + 1e-9)
        weights = Weights(slope, -slope * (high + low) / 2)
    # A few images can split in two by chance.
    return Weights(*(float(weight * _NEWS * count / (count + _FEW)) for weight in weights))


def revised(confidence: np.ndarray, cosines: np.ndarray, weights: Weights) -> np.ndarray:
    return special.expit(special.logit(confidence) + weights.slope * cosines + weights.offset)
