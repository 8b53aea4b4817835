"""The one classifier of every comparison: linear discriminant analysis, with nothing to tune or to seed."""

from dataclasses import dataclass

import numpy as np

from autoset.arrays import geometry
from autoset.arrays.matrices import one_hot
from autoset.kernels import faiss


@dataclass(frozen=True)
class Labelled:
    """Images as features and class numbers."""

    features: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray) -> Labelled:
        return Labelled(self.features[rows], self.labels[rows])


def accuracy(train: Labelled, test: Labelled) -> float:
    """The mean over `test`'s classes of the share labelled right. A class that `train` lacks scores 0."""
    classes, numbers, sizes = np.unique(train.labels, return_inverse=True, return_counts=True)
    means = (one_hot(numbers, len(classes)).T @ train.features / sizes[:, None]).astype(np.float32)
    spread = train.features - means[numbers]
    whitening = geometry.whitening(spread.T @ spread, len(train), 0.1)
    _, nearest = faiss.knn(test.features @ whitening, means @ whitening, 1)
    right, tested = classes[nearest[:, 0]] == test.labels, np.unique(test.labels, return_inverse=True)[1]
    return float(np.mean(np.bincount(tested, right) / np.bincount(tested)))
