"""From generated examples of unseen classes to a classifier over all classes."""

from abc import abstractmethod

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from autoset.config.zsl import GeneratorConfig, SynthesisConfig, Training, ZslConfig
from autoset.models.examples import Examples
from autoset.models.zsl.layers import Mlp, class_logits
from autoset.models.zsl.method import Fitted
from autoset.models.zsl.network import Network, epoch_steps
from autoset.models.zsl.problem import Shape, ZslProblem

MEMORY = 0.95
"""Decay of the generator's running average, which is steadier than its weights after any one step."""


class Softmax(Fitted):
    """A linear or cosine classifier that is frozen once fitted."""

    weight: Tensor
    bias: Tensor

    def __init__(self, config: SynthesisConfig) -> None:
        super().__init__()
        self.config = config

    @torch.enable_grad()
    def fit(self, examples: Examples, classes: int) -> None:
        config = self.config
        means = examples.sums(classes) / examples.counts(classes).clamp(min=1)[:, None]
        self.weight = (means if config.cosine else torch.zeros_like(means)).requires_grad_()
        self.bias = torch.zeros(classes, requires_grad=True)
        optimiser = torch.optim.Adam([self.weight, self.bias], config.rate, (0.5, 0.999), fused=True)
        for _ in range(config.epochs * epoch_steps(len(examples), config.batch)):
            batch = examples.batch(config.batch)
            optimiser.zero_grad()
            cross_entropy(self(batch.features), batch.labels).backward()
            optimiser.step()
        self.weight, self.bias = self.weight.detach(), self.bias.detach()

    def forward(self, features: Tensor) -> Tensor:
        return class_logits(features, self.weight, self.bias, self.config.cosine)


class Synthesiser(Network):
    """Trains a softmax on real examples of seen classes and imagined ones of unseen classes."""

    # Kept so that a saved run can train its classifier again for a new class.
    real_features: Tensor
    real_labels: Tensor

    def __init__(self, config: ZslConfig, shape: Shape, schedule: Training) -> None:
        super().__init__(config, shape, schedule)
        self.classifier = Softmax(config.synthesis)

    @abstractmethod
    def imagine(self, semantics: Tensor) -> Tensor:
        """One random example for each row, in the classifier's space."""

    def embed(self, features: Tensor, sample: bool) -> Tensor:
        """Real images in the classifier's space. `sample` allows randomness."""
        return features

    def prepare(self, problem: ZslProblem) -> None:
        self.real_features, self.real_labels = problem.train.features, problem.train.labels

    def arrange(self, semantics: Tensor) -> None:
        config = self.config.synthesis
        real = Examples(self.real_features, self.real_labels)
        real = real.per_class(real.labels.unique(), config.seen)
        labels = torch.arange(self.seen, len(semantics)).repeat_interleave(config.unseen)
        examples = Examples(self.embed(real.features, sample=True), real.labels)
        examples += Examples(self.imagine(semantics[labels]), labels)
        self.classifier.fit(examples, len(semantics))

    def score(self, features: Tensor) -> Tensor:
        return self.classifier(self.embed(features, sample=False))


class FeatureGenerator(Synthesiser):
    """Imagines features with one network, from noise and semantics."""

    def __init__(self, config: ZslConfig, shape: Shape, settings: GeneratorConfig) -> None:
        super().__init__(config, shape, settings)
        self.noise = settings.noise
        self.generator = Mlp(self.noise + self.semantic_size, settings.hidden, self.feature_size)
        self.average = AveragedModel(self.generator, multi_avg_fn=get_ema_multi_avg_fn(MEMORY))
        self.bounded = config.projection.scaling == "minmax"

    def train_epochs(self, loss: Tensor, *modules: nn.Module) -> None:
        super().train_epochs(loss, *modules)
        if self.generator in modules:
            self.average.update_parameters(self.generator)

    def decode(self, noise: Tensor, semantics: Tensor) -> Tensor:
        features = (self.generator if self.training else self.average)(noise, semantics)
        return self.bound(features) if self.bounded else features

    def bound(self, features: Tensor) -> Tensor:
        """The last activation, for min-max scaled features."""
        return features.relu()

    def imagine(self, semantics: Tensor) -> Tensor:
        return self.decode(torch.randn(len(semantics), self.noise), semantics)
