"""What a method learns from, and how pseudo-unseen folds are cut out of it.

Classes are numbered with the seen ones first, so `scores[:, :seen]` and `scores[:, seen:]` are the groups.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from autoset.models.examples import Examples

HELD_OUT = 0.2
"""Share of the classes that play unseen in a fold, and of the others' images that test them."""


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
class ZslProblem:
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


def take_shots(problem: ZslProblem, test: Examples, shots: int) -> tuple[ZslProblem, Examples]:
    """Move `shots` images of each unseen class from `test` into training, leaving at least one."""
    spare = (test.counts()[test.labels] - 1).clamp(max=shots)
    moved = (test.labels >= problem.seen) & (test.ranks() < spare)
    return ZslProblem(problem.train + test[moved], problem.semantics, problem.seen), test[~moved]


def folds(
    problem: ZslProblem, count: int, shots: int, first: Tensor | None = None
) -> Iterator[tuple[ZslProblem, Examples]]:
    """Smaller tasks, each with its test images, in which some seen classes play unseen.

    The classes in `first` do so in the first fold. The truly unseen classes take no part.
    """
    order = torch.randperm(problem.seen)
    size = max(1, min(max(2, round(problem.seen * HELD_OUT)), problem.seen // 3))
    if first is not None:
        order, size = torch.cat([first, order[~torch.isin(order, first)]]), len(first)
    train = problem.train[problem.train.labels < problem.seen]
    seen = problem.seen - size
    for fold in range(1, count + 1):
        classes = order.roll(-fold * size)
        images = replace(train, labels=classes.argsort()[train.labels])
        kept = (images.counts()[images.labels] * (1 - HELD_OUT)).long().clamp(min=1)
        learnt = (images.labels < seen) & (images.ranks() < kept)
        yield take_shots(ZslProblem(images[learnt], problem.semantics[classes], seen), images[~learnt], shots)
