"""Transforms of features and semantics, fitted on seen classes."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from autoset.models.zsl.method import Fitted

TINY = 1e-8
SHRINKAGE = 3.0
"""Mean variances added to each before whitening. Full whitening carries over badly to unseen classes."""
SPARE_AXES = 16
"""Found beyond those wanted, since the last few of a randomised SVD are rough."""
FEW_DIMENSIONS = 8
"""With no more than these, as in a small attribute table, a vector's length says too much to drop."""


def principal_axes(centred: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The `count` largest variances and their (dimensions, count) axes, by a randomised SVD."""
    # Rows of zeros change no axis, and let a few images have as many axes as asked for.
    padded = pad(centred, (0, 0, 0, max(0, count - len(centred))))
    _, spreads, axes = torch.svd_lowrank(padded, min(count + SPARE_AXES, *padded.shape))
    return (spreads[:count].square() / len(centred)).clamp(min=TINY), axes[:, :count]


class Root(Fitted):
    """Unit vectors, after a square root if the values are non-negative and so likely to be skewed."""

    skewed: Tensor

    def fit(self, vectors: Tensor) -> Root:
        self.skewed = vectors.min() >= 0
        return self

    def forward(self, vectors: Tensor) -> Tensor:
        if self.skewed:
            vectors = vectors.sign() * vectors.abs().sqrt()
        return normalize(vectors) if vectors.shape[1] > FEW_DIMENSIONS else vectors


class Projection(Fitted):
    """Scales vectors in one of the ways of `ProjectionConfig.scaling`, to `size` dimensions."""

    origin: Tensor
    scale: Tensor
    axes: Tensor

    def __init__(self, scaling: str, size: int, components: int) -> None:
        super().__init__()
        self.scaling = scaling
        self.size = min(size, components) if scaling == "whiten" else size
        self.root = Root()

    def fit(self, vectors: Tensor) -> None:
        if self.scaling == "minmax":
            self.origin = vectors.amin(0)
            spans = vectors.amax(0) - self.origin
            self.scale = spans.where(spans > 0, 1)
        elif self.scaling == "whiten":
            vectors = self.root.fit(vectors)(vectors)
            self.origin = vectors.mean(0)
            variances, self.axes = principal_axes(vectors - self.origin, self.size)
            shrunk = variances + SHRINKAGE * variances.mean()
            self.scale = (shrunk * (variances / shrunk).mean()).sqrt()

    def forward(self, vectors: Tensor) -> Tensor:
        if self.scaling == "whiten":
            return (self.root(vectors) - self.origin) @ self.axes / self.scale
        return (vectors - self.origin) / self.scale if self.scaling == "minmax" else vectors
