"""Choosing thresholds from a histogram of confidences, which shards can add up."""

import numpy as np

STEPS = 1000
"""Confidences are multiples of 1 / STEPS, so a histogram of them loses nothing."""
_TRUSTED, _UNSEEN = 0.02, 3
"""A model that expects more errors than the first share makes up to the second times as many beyond it."""


def cautious(precision: float) -> float:
    """The low end of the range that a mean confidence stands for.

    Confidence cannot see the mistakes that clicks and looks make together. Those are few where labels are
    easy, and grow with the doubt that it does see: with few images a class, or things that no query names.
    """
    return max(min(precision, 1 - _TRUSTED - _UNSEEN * (1 - _TRUSTED - precision)), precision / 2)


def rounded(confidence: np.ndarray) -> np.ndarray:
    return np.round(confidence.astype(float) * STEPS) / STEPS


def histogram_of(confidence: np.ndarray) -> list[int]:
    return np.bincount(np.round(confidence * STEPS).astype(int), minlength=STEPS + 1).tolist()


def doubt_for(doubt: float, histogram: list[int]) -> tuple[float, int]:
    """How far from 0 and 1 a confidence must be to earn a second look, and how many are.

    When over a fifth are in some doubt, the first look is too coarse for these pictures, and its surer
    predictions are suspect too.
    """

    def count(margin: float) -> int:
        return int(np.dot(histogram, is_doubtful(np.arange(STEPS + 1) / STEPS, margin)))

    margin = doubt / 6 if count(doubt) and count(doubt / 2) > sum(histogram) / 5 else doubt
    return margin, count(margin)


def is_doubtful(confidence: np.ndarray, margin: float) -> np.ndarray:
    return np.abs(confidence - 0.5) < 0.5 - margin


def cut_for(precision: float, histogram: list[int]) -> float:
    """The lowest confidence to keep such that the cautious estimate for all that is kept reaches `precision`.

    An image that is more likely wrong than right is never kept to use up a generous target.
    """
    levels, counts = np.arange(STEPS + 1) / STEPS, np.array(histogram)
    mean = max(precision, 1 - _TRUSTED - (1 - _TRUSTED - precision) / _UNSEEN)
    surplus = np.cumsum((counts * (levels - mean))[::-1])[::-1]
    return float(levels[(surplus >= -1e-9) & (levels >= 0.5)].min())
