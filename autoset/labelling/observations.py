"""What is known of some images before they are judged, and what is concluded."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

FOLDS = 5


@dataclass(frozen=True)
class Observations:
    """A row per image."""

    features: np.ndarray
    folds: np.ndarray
    """An image is scored only by models that were fitted without its fold."""
    evidence: sparse.csr_array
    """Click weight by concept."""
    skipped: sparse.csr_array
    """Log-odds against each concept, for having been shown under it and seldom clicked."""
    described: np.ndarray
    """Whether its queries name no concept, yet say what it shows. Such an image is of something else."""
    barred: sparse.csr_array
    """The concepts that it cannot be, by the class list's exclusions or a user's marks."""
    marked: np.ndarray
    """The class that a user gave it, or -1."""

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, rows: np.ndarray) -> Observations:
        return Observations(**{name: value[rows] for name, value in vars(self).items()})


class Predictions(NamedTuple):
    """A row per image."""

    label: np.ndarray
    """The likeliest listed class, or -1."""
    confidence: np.ndarray
    """The probability that `label` is right."""
    clicked: np.ndarray
    """The probability that it is of any class that it was clicked under."""
    listed: np.ndarray
    """The probability that it is of any listed class."""
    among_classes: np.ndarray
    """The probability that `label` is right, given that the image is of some listed class."""
    similarity: np.ndarray
    """The cosine between the image and that class."""
    other: np.ndarray
    """The likeliest alternative: another concept, or -1 for none of them."""
    shows_both: np.ndarray
    """Whether the image shows the class `other` as well."""
