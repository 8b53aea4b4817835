"""ALE (Akata et al., 2013): a bilinear score, trained with a weighted ranking loss."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from autoset.config.zsl import ZslConfig
from autoset.models.zsl.layers import ranking_violations
from autoset.models.zsl.network import Network
from autoset.models.zsl.problem import Shape, ZslProblem


class Ale(Network):
    momentum = 0.9
    classes: Tensor

    def __init__(self, config: ZslConfig, shape: Shape) -> None:
        super().__init__(config, shape, config.ale)
        self.bilinear = nn.Linear(self.feature_size, self.semantic_size, bias=False)
        nn.init.zeros_(self.bilinear.weight)

    def step(self, problem: ZslProblem, progress: float) -> None:
        features, _, labels = self.draw(problem)
        self.arrange(problem.semantics[: problem.labelled])
        violations = ranking_violations(self.score(features), labels, margin=1.0)
        # The first few classes that outrank the right one cost the most.
        ranks = torch.arange(1, problem.labelled + 1)
        weights = ((1 / ranks).cumsum(0) / ranks)[((violations > 0).sum(1) - 1).clamp(min=0)]
        penalty = self.config.ale.decay * self.bilinear.weight.square().sum()
        self.train_epochs((weights * violations.sum(1)).mean() + penalty, self.bilinear)

    def arrange(self, semantics: Tensor) -> None:
        self.classes = normalize(semantics)

    def score(self, features: Tensor) -> Tensor:
        return self.bilinear(normalize(features)) @ self.classes.T
