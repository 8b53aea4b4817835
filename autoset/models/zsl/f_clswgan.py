"""f-CLSWGAN (Xian et al., 2018): a conditional WGAN whose features a frozen classifier must recognise."""

import torch
from torch.nn.functional import cross_entropy

from autoset.config.zsl import ZslConfig
from autoset.models.zsl.layers import Mlp, critic_loss
from autoset.models.zsl.problem import Shape, ZslProblem
from autoset.models.zsl.synthesis import FeatureGenerator, Softmax


class FClswgan(FeatureGenerator):
    def __init__(self, config: ZslConfig, shape: Shape) -> None:
        super().__init__(config, shape, config.f_clswgan)
        self.critic = Mlp(self.feature_size + self.semantic_size, config.f_clswgan.hidden, 1)
        self.supervised = Softmax(config.synthesis)

    def prepare(self, problem: ZslProblem) -> None:
        super().prepare(problem)
        self.supervised.fit(problem.train, problem.labelled)

    def step(self, problem: ZslProblem, progress: float) -> None:
        settings = self.config.f_clswgan
        for _ in range(settings.critic_steps):
            real, semantics, labels = self.draw(problem)
            with torch.no_grad():
                fake = self.imagine(semantics)
            self.train_epochs(critic_loss(self.critic, real, fake, semantics), self.critic)
        fake = self.imagine(semantics)
        mistakes = cross_entropy(self.supervised(fake), labels)
        self.train_epochs(
            settings.classification * mistakes - self.critic(fake, semantics).mean(), self.generator
        )
