"""What a method learns from, and how a rehearsal with known answers is cut out of it.

Classes are numbered with the seen ones first, so `scores[:, :seen]` and `scores[:, seen:]` are the groups.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

HELD_OUT = 0.2
"""Share of the classes that play unseen in a fold, and of the others' images that test them."""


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


@dataclass(frozen=True)
class Pictured(Examples):
    """Examples for a method that works on pixels."""

    photos: Tensor
    """(images, side, side, 3) bytes"""

    def __getitem__(self, rows: Tensor) -> Pictured:
        return Pictured(self.features[rows], self.labels[rows], self.photos[rows])

    def __add__(self, other: Examples) -> Examples:
        return super().__add__(other) if len(other) else self

    def to(self, device: torch.device) -> Pictured:
        return Pictured(self.features.to(device), self.labels.to(device), self.photos.to(device))


class Shape(NamedTuple):
    features: int
    semantics: int
    seen: int


@dataclass(frozen=True)
class Task:
    train: Examples
    """Images of the seen classes and, in few-shot mode, a few of each unseen class."""
    semantics: Tensor
    """(classes, dimensions)"""
    seen: int
    unlabelled: Tensor | None = None
    """Features for transductive methods."""

    @property
    def shape(self) -> Shape:
        return Shape(self.train.features.shape[1], self.semantics.shape[1], self.seen)

    @cached_property
    def labelled(self) -> int:
        """How many of the first classes cover all labels: the seen ones, unless there are shots."""
        return len(self.train.counts())


def take_shots(task: Task, test: Examples, shots: int) -> tuple[Task, Examples]:
    """Move `shots` images of each unseen class from `test` into training, leaving at least one."""
    spare = (test.counts()[test.labels] - 1).clamp(max=shots)
    moved = (test.labels >= task.seen) & (test.ranks() < spare)
    return Task(task.train + test[moved], task.semantics, task.seen), test[~moved]


def folds(task: Task, count: int, shots: int, first: Tensor | None = None) -> Iterator[tuple[Task, Examples]]:
    """Smaller tasks, each with its test images, in which some seen classes play unseen.

    The classes in `first` do so in the first fold. The truly unseen classes take no part.
    """
    order = torch.randperm(task.seen)
    size = max(1, min(max(2, round(task.seen * HELD_OUT)), task.seen // 3))
    if first is not None:
        order, size = torch.cat([first, order[~torch.isin(order, first)]]), len(first)
    train = task.train[task.train.labels < task.seen]
    seen = task.seen - size
    for fold in range(1, count + 1):
        classes = order.roll(-fold * size)
        images = replace(train, labels=classes.argsort()[train.labels])
        kept = (images.counts()[images.labels] * (1 - HELD_OUT)).long().clamp(min=1)
        learnt = (images.labels < seen) & (images.ranks() < kept)
        yield take_shots(Task(images[learnt], task.semantics[classes], seen), images[~learnt], shots)
