"""Adversarial auto-encoder (Bucher et al., 2017): a discriminator makes the codes resemble the noise."""

import torch
from torch import Tensor

from autoset.config.zsl import ZslConfig
from autoset.models.zsl.denoising_ae import DenoisingAe
from autoset.models.zsl.layers import Mlp, verdict_loss
from autoset.models.zsl.problem import Shape


class AdversarialAe(DenoisingAe):
    def __init__(self, config: ZslConfig, shape: Shape) -> None:
        super().__init__(config, shape)
        # The paper's is linear, and could only align the means.
        self.discriminator = Mlp(self.noise, config.autoencoder.hidden, 1)

    def regularise(self, codes: Tensor) -> Tensor:
        on_noise, on_codes = self.discriminator(torch.randn_like(codes)), self.discriminator(codes.detach())
        self.train_epochs(verdict_loss(on_noise, True) + verdict_loss(on_codes, False), self.discriminator)
        return verdict_loss(self.discriminator(codes), True)
