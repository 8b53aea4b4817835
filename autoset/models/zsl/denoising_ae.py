"""Denoising auto-encoder (Bucher et al., 2017): the decoder generates when noise replaces the code."""

from torch import Tensor
from torch.nn.functional import dropout

from autoset.config.zsl import ZslConfig
from autoset.models.zsl.layers import Mlp, l2
from autoset.models.zsl.problem import Shape, ZslProblem
from autoset.models.zsl.synthesis import FeatureGenerator


class DenoisingAe(FeatureGenerator):
    def __init__(self, config: ZslConfig, shape: Shape) -> None:
        super().__init__(config, shape, config.autoencoder)
        self.encoder = Mlp(self.feature_size, config.autoencoder.hidden, self.noise)

    def step(self, problem: ZslProblem, progress: float) -> None:
        real, semantics, _ = self.draw(problem)
        codes = self.encoder(dropout(real, self.config.autoencoder.corruption))
        loss = l2(self.decode(codes, semantics), real) / self.feature_size + self.regularise(codes)
        self.train_epochs(loss, self.encoder, self.generator)

    def regularise(self, codes: Tensor) -> Tensor | float:
        """The loss on the codes themselves: none here, so nothing makes them resemble the noise."""
        return 0.0
