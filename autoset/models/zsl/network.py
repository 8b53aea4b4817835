"""The training loop of every method that learns by gradient steps."""

from abc import abstractmethod
from collections.abc import Iterator
from math import ceil
from typing import ClassVar

import torch
from torch import Tensor, nn

from autoset.config.zsl import AleConfig, Training, ZslConfig
from autoset.models.examples import Examples
from autoset.models.zsl.method import Method
from autoset.models.zsl.problem import Shape, ZslProblem
from autoset.models.zsl.projection import Projection

FEWEST_STEPS = 10
"""In an epoch, so that a small dataset is not left untrained."""


def epoch_steps(images: int, batch: int) -> int:
    return max(FEWEST_STEPS, ceil(images / batch))


class Network(Method):
    """A subclass gives `step`, `arrange` and `score`, and sees only projected features and semantics."""

    amsgrad: ClassVar[bool] = False
    momentum: ClassVar[float] = 0.5

    def __init__(self, config: ZslConfig, shape: Shape, schedule: Training | AleConfig) -> None:
        super().__init__(config, shape)
        self.epochs, self.batch, self.rate = schedule.epochs, schedule.batch, schedule.rate
        self.optimisers: dict[tuple[nn.Module, ...], torch.optim.Adam] = {}
        kept = config.projection
        self.project_features = Projection(kept.scaling, shape.features, kept.features)
        self.project_semantics = Projection(
            "whiten" if kept.scaling == "whiten" else "raw",
            shape.semantics,
            min(kept.semantics, shape.seen - 1),
        )
        self.feature_size, self.semantic_size = self.project_features.size, self.project_semantics.size

    def prepare(self, problem: ZslProblem) -> None:
        """Anything that comes before the first step."""

    @abstractmethod
    def step(self, problem: ZslProblem, progress: float) -> None:
        """Learn from one batch. `progress` runs from 0 to 1 over all epochs."""

    @abstractmethod
    def arrange(self, semantics: Tensor) -> None:
        """`place`, on projected semantics."""

    @abstractmethod
    def score(self, features: Tensor) -> Tensor:
        """`forward`, on projected features."""

    def fit(self, problem: ZslProblem) -> Iterator[int]:
        # Unlabelled images bring the directions in which only unseen classes differ.
        pool = [] if problem.unlabelled is None else [problem.unlabelled]
        self.project_features.fit(torch.cat([problem.train.features, *pool]))
        self.project_semantics.fit(problem.semantics[: problem.seen])
        problem = ZslProblem(
            Examples(self.project_features(problem.train.features), problem.train.labels),
            self.project_semantics(problem.semantics),
            problem.seen,
            None if problem.unlabelled is None else self.project_features(problem.unlabelled),
        )
        self.prepare(problem)
        steps = epoch_steps(len(problem.train), self.batch)
        for epoch in range(self.epochs):
            self.train()
            for step in range(steps):
                self.step(problem, (epoch + step / steps) / self.epochs)
            yield epoch + 1

    @torch.no_grad()
    def place(self, semantics: Tensor) -> None:
        self.eval()
        self.arrange(self.project_semantics(semantics))

    def forward(self, features: Tensor) -> Tensor:
        return self.score(self.project_features(features))

    def draw(self, problem: ZslProblem) -> tuple[Tensor, Tensor, Tensor]:
        """A random batch: features, their classes' semantics, and labels."""
        batch = problem.train.batch(self.batch)
        return batch.features, self.jittered(problem.semantics[batch.labels]), batch.labels

    def jittered(self, semantics: Tensor) -> Tensor:
        return semantics + self.config.projection.jitter * torch.randn_like(semantics)

    def train_epochs(self, loss: Tensor, *modules: nn.Module) -> None:
        """One step of Adam on `modules` alone, whatever else `loss` depends on."""
        if modules not in self.optimisers:
            self.optimisers[modules] = torch.optim.Adam(
                [weight for module in modules for weight in module.parameters()],
                self.rate,
                (self.momentum, 0.999),
                amsgrad=self.amsgrad,
                fused=True,
            )
        optimiser = self.optimisers[modules]
        optimiser.zero_grad()
        loss.backward(inputs=optimiser.param_groups[0]["params"])
        optimiser.step()
