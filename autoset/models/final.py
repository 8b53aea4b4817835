"""A classifier's steps after the backbone. They take NumPy's arrays or torch's, and import no torch."""

import sys
from typing import Any, NamedTuple

import numpy as np

type Array = Any

SHARPNESS = 20.0
"""Scales cosines so that the nearest few exemplars outweigh the rest."""
REJECTS_WEIGHT = 0.75
"""Below 1, so that a photo that is far from the known exemplars and the rejects alike is unknown too."""


class Head(NamedTuple):
    weight: Array
    """(classes, features)"""
    bias: Array

    def logits(self, features: Array) -> Array:
        return features @ self.weight.T + self.bias

    def probabilities(self, features: Array) -> Array:
        """Of each class being the one: a softmax."""
        logits = self.logits(features)
        return _library(logits).exp(logits - _log_sum_exp(logits))

    def presence(self, features: Array) -> Array:
        """Of each class being shown, whatever else is: a sigmoid."""
        return (1 + _library(features).tanh(self.logits(features) / 2)) / 2


class Familiarity(NamedTuple):
    """margin(x) = near(x, known) - REJECTS_WEIGHT max(near(x, rejects), floor) - cut

    Below 0, a photo is unknown. Without the floor, one that is far from everything would gain by that.
    near(x, E) = log Σₑ exp(SHARPNESS cos(x, e)) / SHARPNESS, with the cosines taken after whitening.
    """

    mean: Array
    whitening: Array
    known: Array
    rejects: Array
    """Both are (exemplars, features), as `place` gives them. There may be no rejects."""
    floor: Array
    cut: Array

    def place(self, features: Array) -> Array:
        points = (features - self.mean) @ self.whitening
        return points / ((points * points).sum(-1)[:, None] + 1e-12) ** 0.5

    def margin(self, features: Array) -> Array:
        """(images,)"""
        points = self.place(features)
        found = near(points, self.known)
        if len(self.rejects):
            found = found - REJECTS_WEIGHT * _library(points).maximum(near(points, self.rejects), self.floor)
        return found - self.cut


def near(points: Array, exemplars: Array) -> Array:
    return _log_sum_exp(SHARPNESS * points @ exemplars.T)[:, 0] / SHARPNESS


def _log_sum_exp(x: Array) -> Array:
    library = _library(x)
    most = library.amax(x, -1)[..., None]
    return most + library.log(library.exp(x - most).sum(-1)[..., None])


def _library(x: Array) -> Any:
    return np if isinstance(x, np.ndarray) else sys.modules["torch"]
