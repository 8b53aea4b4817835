"""The interface of a zero-shot method."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from autoset.config.zsl import ZslConfig
from autoset.models.zsl.problem import Shape, ZslProblem, folds

CHUNK = 1024
"""Images scored at once, which bounds the memory that comparing them with exemplars takes."""


class Fitted(nn.Module):
    """A module that saves every tensor assigned to it, as their shapes depend on the data."""

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, nn.Buffer(value) if type(value) is Tensor else value)

    def restore(self, state: dict[str, Tensor]) -> None:
        """Take on a `state_dict`, including the tensors that only fitting would have made."""
        for key in state.keys() - self.state_dict().keys():
            owner, _, name = key.rpartition(".")
            self.get_submodule(owner).register_buffer(name, state[key])
        self.load_state_dict(state)


class Method(Fitted, ABC):
    """Learns from seen classes in `fit`, is told all classes in `place`, then gives `scores`."""

    split = staticmethod(folds)
    """How validation tasks are cut from a problem."""
    most_lost: ClassVar[float] = 100
    """Most points of validation accuracy that the offset may cost the seen classes."""
    transductive: ClassVar[bool] = False
    """Whether `fit` needs `problem.unlabelled`."""
    folds: ClassVar[int] = 1
    """Most validation folds that the method is quick enough for."""
    epochs: int = 1

    def __init__(self, config: ZslConfig, shape: Shape) -> None:
        super().__init__()
        self.config, self.shape, self.seen = config, shape, shape.seen

    @abstractmethod
    def fit(self, problem: ZslProblem) -> Iterator[int]:
        """Train, yielding the number of each finished epoch. The caller may score, or stop, at any."""

    @abstractmethod
    def place(self, semantics: Tensor) -> None:
        """Get ready to tell these classes apart: those of the problem, followed by any new ones."""

    @abstractmethod
    def forward(self, features: Tensor) -> Tensor:
        """(images, classes) scores, higher for likelier classes."""

    @torch.no_grad()
    def scores(self, features: Tensor) -> Tensor:
        self.eval()
        return torch.cat([self(chunk) for chunk in features.split(CHUNK)])
