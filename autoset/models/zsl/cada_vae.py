"""CADA-VAE (Schönfeld et al., 2019): VAEs of features and of semantics share the classifier's space."""

from typing import ClassVar

from torch import Tensor

from autoset.config.zsl import ZslConfig
from autoset.models.zsl.layers import Gaussian, Mlp, l1
from autoset.models.zsl.problem import Shape, ZslProblem
from autoset.models.zsl.projection import TINY
from autoset.models.zsl.synthesis import Synthesiser


class CadaVae(Synthesiser):
    amsgrad = True
    momentum = 0.9
    crossed: ClassVar[bool] = True
    aligned: ClassVar[bool] = True

    def __init__(self, config: ZslConfig, shape: Shape) -> None:
        super().__init__(config, shape, config.cada_vae)
        hidden, latent = config.cada_vae.hidden, config.cada_vae.latent
        self.image_encoder = Mlp(self.feature_size, hidden, 2 * latent)
        self.class_encoder = Mlp(self.semantic_size, hidden, 2 * latent)
        self.image_decoder = Mlp(latent, hidden, self.feature_size)
        self.class_decoder = Mlp(latent, hidden, self.semantic_size)

    def step(self, problem: ZslProblem, progress: float) -> None:
        settings = self.config.cada_vae
        features, semantics, _ = self.draw(problem)
        images, classes = Gaussian(self.image_encoder(features)), Gaussian(self.class_encoder(semantics))
        image_codes, class_codes = images.sample(), classes.sample()

        def error(for_features: Tensor, for_semantics: Tensor) -> Tensor:
            return l1(self.image_decoder(for_features), features) + l1(
                self.class_decoder(for_semantics), semantics
            )

        def ramp(start: float, end: float) -> float:
            return min(1, max(0, (progress - start) / (end - start)))

        loss = error(image_codes, class_codes)
        loss += settings.kl * ramp(0, 0.93) * (images.divergence() + classes.divergence())
        if self.crossed:
            loss += settings.cross * ramp(0.21, 0.75) * error(class_codes, image_codes)
        if self.aligned:
            gaps = (images.mean - classes.mean) ** 2 + (images.spread - classes.spread) ** 2
            loss += settings.alignment * ramp(0.06, 0.22) * (gaps.sum(1) + TINY).sqrt().mean()
        self.train_epochs(
            loss, self.image_encoder, self.class_encoder, self.image_decoder, self.class_decoder
        )

    def imagine(self, semantics: Tensor) -> Tensor:
        return Gaussian(self.class_encoder(semantics)).sample()

    def embed(self, features: Tensor, sample: bool) -> Tensor:
        images = Gaussian(self.image_encoder(features))
        return images.sample() if sample else images.mean


class DaVae(CadaVae):
    """Distribution alignment alone."""

    crossed = False


class CaVae(CadaVae):
    """Cross-reconstruction alone."""

    aligned = False
