"""SP-AEN (Chen et al., 2018), as published on pixels, and in a variant that reconstructs features.

One embedding learns to rank classes. Another learns to reconstruct, and so keeps what ranking the seen
classes would discard. A critic pulls the first towards the second.
"""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from autoset.config.zsl import ZslConfig
from autoset.models.zsl.image_gan import ImageGan
from autoset.models.zsl.layers import Mlp, critic_loss, l2, ranking_violations
from autoset.models.zsl.network import Network, epoch_steps
from autoset.models.zsl.on_pixels import OnPixels, drawing_of
from autoset.models.zsl.problem import Shape, ZslProblem

DROPOUT = 0.5


class SpAen(Network):
    classes: Tensor

    def __init__(self, config: ZslConfig, shape: Shape) -> None:
        super().__init__(config, shape, config.sp_aen)
        hidden = config.sp_aen.hidden
        self.ranker = Mlp(self.feature_size, hidden, self.semantic_size, DROPOUT)
        self.encoder = Mlp(self.feature_size, hidden, self.semantic_size)
        self.decoder = Mlp(self.semantic_size, hidden, self.feature_size)
        self.critic = Mlp(self.semantic_size, hidden, 1)

    def prepare(self, problem: ZslProblem) -> None:
        """The first stage, reconstruction, which is quick to converge on features."""
        for _ in range(max(1, self.epochs // 4) * epoch_steps(len(problem.train), self.batch)):
            features, _, _ = self.draw(problem)
            codes = self.encoder(features)
            error = l2(self.decoder(codes), features) / self.feature_size
            self.train_epochs(error + (codes.norm(dim=1) - 1).square().mean(), self.encoder, self.decoder)

    def encode(self, features: Tensor) -> Tensor:
        """The embedding that reconstructs."""
        return self.encoder(features)

    def step(self, problem: ZslProblem, progress: float) -> None:
        settings = self.config.sp_aen
        for _ in range(settings.critic_steps):
            features, _, labels = self.draw(problem)
            embeddings = self.ranker(features)
            with torch.no_grad():
                codes = self.encode(features)
            self.train_epochs(critic_loss(self.critic, codes, embeddings.detach()), self.critic)
        # The mean over wrong classes is what the paper's one random wrong class estimates.
        scores = embeddings @ normalize(problem.semantics[: problem.labelled]).T
        ranking = ranking_violations(scores, labels, settings.margin).mean()
        self.train_epochs(ranking - settings.adversarial * self.critic(embeddings).mean(), self.ranker)

    def arrange(self, semantics: Tensor) -> None:
        self.classes = normalize(semantics)

    def score(self, features: Tensor) -> Tensor:
        return self.ranker(features) @ self.classes.T


class SpAenPixels(OnPixels, SpAen):
    def __init__(self, config: ZslConfig, shape: Shape) -> None:
        super().__init__(config, shape)
        del self.encoder, self.decoder
        # The critic compares the two embeddings, so the decoder's code is as long as the semantics.
        decoder = drawing_of(config).decoder.model_copy(update={"code": self.semantic_size})
        self.painter = ImageGan(decoder, self.feature_size)

    def prepare(self, problem: ZslProblem) -> None:
        self.painter.fit(self.pictured.photos, problem.train.features.__getitem__)

    def encode(self, features: Tensor) -> Tensor:
        return self.painter.generator.encode(features)
