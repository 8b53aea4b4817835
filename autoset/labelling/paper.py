"""The plain rule of Bai et al. (2015), for comparison: expand each name, then cut by cosine."""

from dataclasses import dataclass, replace

import numpy as np

from autoset.arrays import geometry
from autoset.arrays.matrices import top_columns
from autoset.labelling.observations import Observations, Predictions
from autoset.labelling.queries.concepts import Concepts


def expand(listed: Concepts, vectors: np.ndarray, threshold: float) -> Concepts:
    """Give each term to the class whose name is nearest, if that is near enough."""
    similarity, nearest = geometry.nearest(geometry.index(vectors[listed.heads]), vectors, 1)
    joins = (listed.of_term < 0) & (similarity[:, 0] >= threshold)
    return replace(listed, of_term=np.where(joins, nearest[:, 0], listed.of_term))


@dataclass(frozen=True)
class CosineRule:
    """An image goes to the nearest class that it was clicked under. The cosine stands in for confidence."""

    mean: np.ndarray
    tower: np.ndarray
    names: np.ndarray
    """The vector of each class's name."""

    def predict(self, observed: Observations) -> Predictions:
        clicked = top_columns(observed.evidence, 4)
        points = geometry.projected(observed.features, self.mean, self.tower)
        cosines = geometry.cosines(points, geometry.unit(self.names), clicked)
        cosines[clicked < 0] = -1
        best = np.arange(len(observed)), cosines.argmax(1)
        confidence = cosines[best].clip(0, 1) * ~observed.described
        nothing = np.full(len(observed), -1)
        return Predictions(
            label=clicked[best],
            **dict.fromkeys(("confidence", "clicked", "listed", "among_classes"), confidence),
            similarity=cosines[best],
            other=nothing,
            shows_both=nothing >= 0,
        )
