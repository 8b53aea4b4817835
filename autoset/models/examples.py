"""Labelled features, which every classifier learns from."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Examples:
    features: Tensor
    """(images, dimensions)"""
    labels: Tensor
    """(images,) class numbers"""

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Tensor) -> Examples:
        return Examples(self.features[rows], self.labels[rows])

    def __add__(self, other: Examples) -> Examples:
        return Examples(torch.cat([self.features, other.features]), torch.cat([self.labels, other.labels]))

    def to(self, device: torch.device) -> Examples:
        return Examples(self.features.to(device), self.labels.to(device))

    def counts(self, classes: int = 0) -> Tensor:
        return self.labels.bincount(minlength=classes)

    def sums(self, classes: int) -> Tensor:
        return self.features.new_zeros(classes, self.features.shape[1]).index_add(
            0, self.labels, self.features
        )

    def ranks(self) -> Tensor:
        """Each image's place, from 0, in a random order of its class."""
        shuffled = torch.randperm(len(self))
        order = shuffled[self.labels[shuffled].argsort(stable=True)]
        counts = self.counts()
        return order.argsort() - (counts.cumsum(0) - counts)[self.labels]

    def at_most(self, images: int) -> Examples:
        """A random subset in which only the largest classes lose images."""
        return self[self.ranks().argsort(stable=True)[:images]]

    def per_class(self, classes: Tensor, images: int) -> Examples:
        """Exactly `images` of each of `classes`, grouped by class. A small class repeats its images."""
        counts = self.counts()
        order = ((counts.cumsum(0) - counts)[self.labels] + self.ranks()).argsort()
        places = (counts.cumsum(0) - counts)[classes, None] + torch.arange(images) % counts[classes, None]
        return self[order[places.flatten()]]

    def batch(self, images: int) -> Examples:
        return self[torch.randint(len(self), (images,))]

    def weights(self, seen: int) -> Tensor:
        """Per image, such that classes count equally and each of the two groups sums to 1."""
        weights = 1 / self.counts()[self.labels].double()
        group = (self.labels >= seen).long()
        return weights / weights.new_zeros(2).index_add(0, group, weights)[group]
