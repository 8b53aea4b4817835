"""Closed-form evidence about an image's class, in one whitening of the features."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from autoset.models.examples import Examples
from autoset.models.zsl.method import Fitted
from autoset.models.zsl.projection import TINY, Projection
from autoset.models.zsl.prototypes import regress

SHARPNESS = 1.5
"""Of the Gaussian kernel between images, which are unit vectors."""
RIDGE = 0.05
NEAREST = 20.0
"""Scales cosines so that the nearest few exemplars, or classes, outweigh the rest."""
DOUBT = 0.3
"""How much of the prototypes' leave-one-out covariance is added to that of an unseen class."""


class Evidence(NamedTuple):
    seen: Tensor
    """(images, seen classes, cues)"""
    unseen: Tensor
    """(images, unseen classes, cues)"""
    image: Tensor
    """(images, cues) that speak for a group but for no class in it"""


class View(Fitted):
    centre: Tensor
    factor: Tensor
    typical_length: Tensor
    sums: Tensor
    counts: Tensor
    variance: Tensor
    exemplars: Tensor
    membership: Tensor
    coefficients: Tensor
    prototypes: Tensor
    mixing: Tensor
    doubtful: Tensor
    hubness: Tensor
    meanings: Tensor
    likeness: Tensor

    def __init__(self, seen: int, shrinkage: float) -> None:
        """`shrinkage`, in mean variances, is added to the covariance within classes before whitening."""
        super().__init__()
        self.seen, self.shrinkage = seen, shrinkage

    @property
    def means(self) -> Tensor:
        return self.sums[: self.seen] / self.counts[: self.seen]

    def fit(self, train: Examples, centre: Tensor, covariance: Tensor, exemplars: int) -> None:
        identity = torch.eye(len(covariance))
        shrunk = covariance + identity * (self.shrinkage * covariance.diag().mean() + TINY)
        self.factor = torch.linalg.cholesky(shrunk, upper=True)
        self.centre = centre
        points, lengths = self.whiten(train.features)
        train = Examples(points, train.labels)
        self.typical_length = lengths.mean()
        self.counts = train.counts()[:, None].float()
        self.sums = train.sums(len(self.counts))
        train = train[train.labels < self.seen]
        self.variance = (train.features - self.means[train.labels]).square().mean() + TINY

        train = train.at_most(max(exemplars, self.seen))
        self.exemplars, self.membership = train.features, one_hot(train.labels, self.seen).float()
        kernel = _gaussian(self.exemplars @ self.exemplars.T)
        kernel.diagonal().add_(RIDGE)
        self.coefficients = torch.cholesky_solve(self.membership, torch.linalg.cholesky(kernel))

    def place(self, semantics: Tensor) -> None:
        whiten = Projection("whiten", semantics.shape[1], self.seen - 1)
        whiten.fit(semantics[: self.seen])
        self.meanings = normalize(whiten(semantics))
        semantics = whiten.root(semantics)
        centred = normalize(semantics - whiten.origin)
        self.likeness = centred[: self.seen] @ centred[self.seen :].T
        mixing, errors = regress(semantics, self.means)
        self.mixing = normalize(mixing - mixing.mean(1, keepdim=True))
        # Few-shot images pull a prototype towards them; the prediction counts as `worth` images.
        prototypes, shots = mixing @ self.means, self.counts[self.seen :]
        worth = self.variance / (errors.square().mean() + TINY)
        prototypes[: len(shots)] = (worth * prototypes[: len(shots)] + self.sums[self.seen :]) / (
            worth + shots
        )
        self.prototypes = prototypes
        # By Woodbury's identity, I - doubtfulᵀ doubtful is the precision of an unseen class.
        errors = errors * (DOUBT / self.seen / self.variance).sqrt()
        _, spreads, directions = torch.linalg.svd(errors, full_matrices=False)
        self.doubtful = directions * (spreads / (1 + spreads**2).sqrt())[:, None]
        projections, _ = self._along_prototypes(self.exemplars)
        self.hubness = projections.topk(1 + len(projections) // 20, dim=0).values.mean(0)

    def whiten(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Unit vectors, and the logarithm of the lengths that they had."""
        points = torch.linalg.solve_triangular(self.factor, features - self.centre, upper=True, left=False)
        return normalize(points), (points.norm(dim=1) + TINY).log()

    def forward(self, features: Tensor) -> Evidence:
        points, lengths = self.whiten(features)
        similarities = points @ self.exemplars.T
        nearest = ((NEAREST * similarities).exp() @ self.membership / self.membership.sum(0)).log()
        ridge = _gaussian(similarities) @ self.coefficients
        projections, reach = self._along_prototypes(points)
        to_means = points @ normalize(self.means).T
        # The reverse of prototypes: the image's predicted semantics against those of each class.
        in_meaning = normalize(ridge @ self.meanings[: self.seen]) @ self.meanings.T
        seen = {
            "semantic cosine": in_meaning[:, : self.seen],
            "kernel ridge score": ridge,
            "log density of near exemplars": nearest,
            "cosine to the mean": to_means,
            "linear discriminant": points @ self.means.T - self.means.square().sum(1) / 2,
        }
        unseen = {
            "semantic cosine": in_meaning[:, self.seen :],
            "likeness to the nearest seen classes": (NEAREST * to_means).softmax(1) @ self.likeness,
            "mixed ridge scores": ridge @ self.mixing.T,
            "cosine to the prototype": points @ normalize(self.prototypes).T,
            "projection on the prototype": projections,
            "linear discriminant": reach * (projections - reach / 2),
            "hubness": self.hubness.expand_as(projections),
            "length of the prototype": self.prototypes.norm(dim=1).expand_as(projections),
        }
        image = {
            "excess log length": lengths - self.typical_length,
            "energy where prototypes err": (points @ self.doubtful.T).square().sum(1),
        }
        return Evidence(*(torch.stack(list(cues.values()), -1) for cues in (seen, unseen, image)))

    def _along_prototypes(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """How far `points`, and the prototypes themselves, go in each prototype's direction.

        The metric discounts the directions in which prototypes are often wrong.
        """
        filters = self.prototypes - self.prototypes @ self.doubtful.T @ self.doubtful
        reach = (filters * self.prototypes).sum(1).clamp(min=TINY).sqrt()
        return points @ filters.T / reach, reach


def _gaussian(similarities: Tensor) -> Tensor:
    return (similarities - 1).mul_(SHARPNESS).exp_()
