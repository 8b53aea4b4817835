"""AC-GAN on features (Bucher et al., 2017): the discriminator also names the class."""

from torch import Tensor, nn

from autoset.config.zsl import ZslConfig
from autoset.models.zsl.layers import Mlp, class_logits, seen_cross_entropy, verdict_loss
from autoset.models.zsl.problem import Shape, ZslProblem
from autoset.models.zsl.synthesis import FeatureGenerator


class AcGan(FeatureGenerator):
    def __init__(self, config: ZslConfig, shape: Shape) -> None:
        super().__init__(config, shape, config.ac_gan)
        self.discriminator = Mlp(self.feature_size, config.ac_gan.hidden, 1)
        self.class_head = nn.Linear(self.feature_size, shape.seen)
        nn.init.normal_(self.class_head.weight, std=0.01)

    def step(self, problem: ZslProblem, progress: float) -> None:
        real, semantics, labels = self.draw(problem)
        fake = self.imagine(semantics)
        loss = self._loss(real, labels, real=True) + self._loss(fake.detach(), labels, real=False)
        self.train_epochs(loss, self.discriminator, self.class_head)
        self.train_epochs(self._loss(fake, labels, real=True), self.generator)

    def _loss(self, features: Tensor, labels: Tensor, real: bool) -> Tensor:
        settings = self.config.ac_gan
        naming = settings.classification * (1.0 if real else settings.trust)
        # Cosines are bounded, so the generator is drawn to a class's middle and not just over its border.
        head = self.class_head
        logits = class_logits(features, head.weight, head.bias, self.config.synthesis.cosine)
        return verdict_loss(self.discriminator(features), real) + naming * seen_cross_entropy(logits, labels)
