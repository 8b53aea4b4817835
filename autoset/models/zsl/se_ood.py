"""SE-OOD (Ding et al., 2021): a gate sends an image to a supervised or to an f-CLSWGAN classifier.

The gate maps features to semantics, encodes those on a sphere, and measures the cosine to the nearest
seen class. The losses follow its predecessor (Chen et al., 2020).
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, softplus

from autoset.config.zsl import ZslConfig
from autoset.models.zsl.f_clswgan import FClswgan
from autoset.models.zsl.layers import Mlp, l1, l2, seen_cross_entropy
from autoset.models.zsl.network import epoch_steps
from autoset.models.zsl.problem import Shape, ZslProblem

SAMPLES = 10
ALIGNMENT = 0.1
BLUR = 0.1
LEAST_CONCENTRATION = 100


class SeOod(FClswgan):
    centres: Tensor
    threshold: Tensor

    def __init__(self, config: ZslConfig, shape: Shape) -> None:
        super().__init__(config, shape)
        hidden, latent = config.se_ood.hidden, config.se_ood.latent
        self.mapping = Mlp(self.feature_size, hidden, self.semantic_size)
        self.encoder = Mlp(self.semantic_size, hidden, latent + 1)
        self.decoder = Mlp(latent, hidden, self.semantic_size)
        self.latent_classifier = nn.Linear(latent, shape.seen)

    def prepare(self, problem: ZslProblem) -> None:
        """The gate has a schedule of its own, as it still gains when the generator has begun to overfit."""
        super().prepare(problem)
        for _ in range(self.config.se_ood.epochs * epoch_steps(len(problem.train), self.batch)):
            self._teach_gate(problem)

    def _teach_gate(self, problem: ZslProblem) -> None:
        # No jitter here: the gate's job is to know the seen classes by heart.
        batch = problem.train.batch(self.batch)
        mapped, semantics = self.mapping(batch.features), problem.semantics[batch.labels]
        # Only its own error trains the mapping, or it would send every image to some seen class.
        inputs = torch.stack([mapped.detach(), semantics])
        samples = self._sample(inputs)
        codes = samples[:, :, 0]
        rebuilt = self.decoder(codes)
        loss = l2(mapped, semantics) + l1(rebuilt, inputs) + l1(rebuilt, inputs.flip(0))
        loss += ALIGNMENT * sinkhorn(samples[0], samples[1])
        loss += seen_cross_entropy(self.latent_classifier(codes).flatten(0, 1), batch.labels.repeat(2))
        self.train_epochs(loss, self.mapping, self.encoder, self.decoder, self.latent_classifier)

    def arrange(self, semantics: Tensor) -> None:
        super().arrange(semantics)
        self.centres = self._encode(semantics)[0]
        familiarity = self._familiarity(self.real_features[self.real_labels < self.seen])
        self.threshold = familiarity.quantile(1 - self.config.se_ood.pass_rate)

    def score(self, features: Tensor) -> Tensor:
        """Each expert's favourite scores 0, so the gate alone decides between the two."""
        experts = self.supervised(features)[:, : self.seen], super().score(features)[:, self.seen :]
        seen, unseen = (scores - scores.amax(1, keepdim=True) for scores in experts)
        return torch.cat([seen + (self._familiarity(features) - self.threshold)[:, None], unseen], 1)

    def _familiarity(self, features: Tensor) -> Tensor:
        """near(seen) - contrast near(unseen), where near = -log(1 - cosine to the group's nearest centre)."""
        cosines = self._encode(self.mapping(features))[0] @ self.centres.T
        seen, unseen = (-(1 - cosines).clamp(min=1e-6).log()).tensor_split([self.seen], 1)
        contrast = self.config.se_ood.contrast
        return seen.amax(1) - (contrast * unseen.amax(1) if contrast else 0)

    def _encode(self, semantics: Tensor) -> tuple[Tensor, Tensor]:
        directions, concentrations = self.encoder(semantics).tensor_split([-1], -1)
        return normalize(directions, dim=-1), softplus(concentrations) + LEAST_CONCENTRATION

    def _sample(self, semantics: Tensor) -> Tensor:
        """A projected normal, which stands in for a von Mises-Fisher distribution this concentrated."""
        directions, concentrations = (part.unsqueeze(-2) for part in self._encode(semantics))
        noise = torch.randn(*semantics.shape[:-1], SAMPLES, directions.shape[-1])
        return normalize(directions + noise / concentrations.sqrt(), dim=-1)


def sinkhorn(first: Tensor, second: Tensor) -> Tensor:
    """The mean cost of entropic transport between pairs of (pairs, samples, dimensions) unit vectors."""
    costs = 1 - first @ second.mT
    plan = (-costs.detach() / BLUR).exp()
    for _ in range(5):
        plan = normalize(normalize(plan, 1, dim=1), 1, dim=2)
    return (plan * costs).sum(2).mean()
