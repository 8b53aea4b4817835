"""f-VAEGAN and f-VAEGAN-D2 (Xian et al., 2019): one network is VAE decoder and WGAN generator."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy

from autoset.config.zsl import ZslConfig
from autoset.models.zsl.layers import Gaussian, Mlp, critic_loss, l2
from autoset.models.zsl.problem import Shape, ZslProblem
from autoset.models.zsl.synthesis import FeatureGenerator


class FVaegan(FeatureGenerator):
    def __init__(self, config: ZslConfig, shape: Shape) -> None:
        super().__init__(config, shape, config.f_vaegan)
        inputs, hidden = self.feature_size + self.semantic_size, config.f_vaegan.hidden
        self.encoder = Mlp(inputs, hidden, 2 * self.noise)
        self.critic = Mlp(inputs, hidden, 1)

    def bound(self, features: Tensor) -> Tensor:
        return features.sigmoid()

    def step(self, problem: ZslProblem, progress: float) -> None:
        for _ in range(self.config.f_vaegan.critic_steps):
            real, semantics, _ = self.draw(problem)
            with torch.no_grad():
                fake = self.imagine(semantics)
            self.train_epochs(critic_loss(self.critic, real, fake, semantics), self.critic)
        posterior = Gaussian(self.encoder(real, semantics))
        rebuilt = self.decode(posterior.sample(), semantics)
        if self.bounded:
            error = binary_cross_entropy(rebuilt, real.clamp(0, 1), reduction="sum") / len(real)
        else:
            error = l2(rebuilt, real) / 2
        loss = posterior.divergence() + error + self.adversarial_loss(problem, semantics, progress)
        self.train_epochs(loss, self.encoder, self.generator)

    def adversarial_loss(self, problem: ZslProblem, semantics: Tensor, progress: float) -> Tensor:
        return -self.config.f_vaegan.adversarial * self.critic(self.imagine(semantics), semantics).mean()


class FVaeganD2(FVaegan):
    """A second, unconditional critic compares generated features with the unlabelled images."""

    transductive = True

    def __init__(self, config: ZslConfig, shape: Shape) -> None:
        super().__init__(config, shape)
        self.second_critic = Mlp(self.feature_size, config.f_vaegan.hidden, 1)

    def adversarial_loss(self, problem: ZslProblem, semantics: Tensor, progress: float) -> Tensor:
        assert problem.unlabelled is not None
        settings, loss = self.config.f_vaegan, super().adversarial_loss(problem, semantics, progress)
        if progress < settings.warm_up:
            return loss
        for _ in range(settings.unconditional_steps):
            real = problem.unlabelled[torch.randint(len(problem.unlabelled), (self.batch,))]
            with torch.no_grad():
                fake = self._imagine_unlabelled(problem)
            self.train_epochs(critic_loss(self.second_critic, real, fake), self.second_critic)
        return loss - settings.unconditional * self.second_critic(self._imagine_unlabelled(problem)).mean()

    def _imagine_unlabelled(self, problem: ZslProblem) -> Tensor:
        labels = torch.randint(problem.seen, len(problem.semantics), (self.batch,))
        if self.config.unlabelled == "all":
            labels[::2].random_(problem.seen)
        return self.imagine(self.jittered(problem.semantics[labels]))
