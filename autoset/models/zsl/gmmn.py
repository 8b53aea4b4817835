"""GMMN (Bucher et al., 2017): generated features match each class's moments, with no adversary."""

import torch
from torch import Tensor

from autoset.config.zsl import ZslConfig
from autoset.models.zsl.problem import Shape, ZslProblem
from autoset.models.zsl.projection import TINY
from autoset.models.zsl.synthesis import FeatureGenerator

BANDWIDTHS = 0.25, 0.5, 1.0, 2.0, 4.0
"""In median distances."""


class Gmmn(FeatureGenerator):
    def __init__(self, config: ZslConfig, shape: Shape) -> None:
        super().__init__(config, shape, config.gmmn)

    def step(self, problem: ZslProblem, progress: float) -> None:
        images = self.config.gmmn.per_class
        real = problem.train.per_class(torch.randperm(problem.seen)[: max(1, self.batch // images)], images)
        fake = self.imagine(self.jittered(problem.semantics[real.labels]))
        by_class = -1, images, self.feature_size
        self.train_epochs(discrepancy(real.features.view(by_class), fake.view(by_class)), self.generator)


def discrepancy(real: Tensor, fake: Tensor) -> Tensor:
    """The maximum mean discrepancy within classes, for two (classes, images, dimensions) samples."""
    images = real.shape[1]
    both = torch.cat([real, fake], 1)
    lengths = both.square().sum(2)
    distances = lengths[:, :, None] + lengths[:, None] - 2 * both @ both.mT
    median = distances[:, :images, :images].detach().median().clamp(min=TINY)
    kernel = torch.stack([(-distances.relu() / (2 * width**2 * median)).exp() for width in BANDWIDTHS]).sum(0)
    signs = torch.tensor([1 / images, -1 / images]).repeat_interleave(images)
    return ((kernel @ signs @ signs).mean().relu() + TINY).sqrt()
