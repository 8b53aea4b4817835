"""How zero-shot classifiers are trained."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field

from autoset.config.section import Section

Epochs = Annotated[int, Field(ge=1, description="Most passes over the images; validation may stop earlier.")]
Batch = Annotated[int, Field(ge=2, description="Images in one step.")]
Rate = Annotated[float, Field(gt=0, description="Adam's learning rate.")]
Hidden = Annotated[int, Field(ge=1, description="Width of the hidden layers.")]
Noise = Annotated[int, Field(ge=1, description="Length of the generator's noise vector.")]
Latent = Annotated[int, Field(ge=2, description="Length of the code that images and classes share.")]
CriticSteps = Annotated[int, Field(ge=1, description="Steps of the critic for each step of its opponent.")]
Weight = Annotated[float, Field(ge=0)]


class DefaultConfig(Section):
    folds: int = Field(5, ge=1)
    """Pseudo-unseen folds, in which some seen classes play unseen, that the gate learns from."""
    exemplars: int = Field(6000, ge=100)
    """Most images that the kernel classifier keeps; a fold keeps half. Memory grows with its square."""
    shown: int = Field(1000, ge=1)
    """Training images that the vision-language model sees, for classes by name. Each class gets 5 or more."""


class ProjectionConfig(Section):
    scaling: Literal["whiten", "minmax", "raw"] = "whiten"
    """`whiten` reduces and whitens features and semantics. The papers use `minmax` or `raw` features."""
    features: int = Field(128, ge=1)
    """Principal components of the features that `whiten` keeps."""
    semantics: int = Field(64, ge=1)
    """Principal components of the semantics that `whiten` keeps."""
    jitter: Weight = 0.6
    """Spread of the noise added to semantics in training. Without it, networks memorise the seen classes."""


class SynthesisConfig(Section):
    seen: int = Field(40, ge=1)
    """Real examples of each seen class that the final classifier is given."""
    unseen: int = Field(80, ge=1)
    """Generated examples of each unseen class."""
    cosine: Weight = 10.0
    """Logits are cosines times this, so that no class gains from a long weight vector. 0 is plain linear."""
    epochs: int = Field(4, ge=1)
    """Passes of the final classifier over its examples."""
    batch: Batch = 256
    rate: Rate = 1e-2


class Training(Section):
    epochs: Epochs = 30
    batch: Batch = 128
    rate: Rate = 1e-3
    hidden: Hidden = 256


class AleConfig(Section):
    epochs: Epochs = 30
    batch: Batch = 128
    rate: Rate = 3e-3
    decay: Weight = 1e-3
    """Weight of the penalty on the squared matrix."""


class GeneratorConfig(Training):
    noise: Noise = 64


class GmmnConfig(GeneratorConfig):
    epochs: Epochs = 10
    per_class: int = Field(16, ge=2)
    """Images of each class in a batch."""


class AcGanConfig(GeneratorConfig):
    epochs: Epochs = 10
    rate: Rate = 2e-3
    classification: Weight = 30.0
    """Weight of the class head's loss, beside 1 for real against generated."""
    trust: Weight = 0.0
    """Weight of the class head's loss on generated features. At the paper's 1, it learns their quirks."""


class AutoencoderConfig(GeneratorConfig):
    epochs: Epochs = 10
    noise: Noise = 16
    corruption: float = Field(0.2, ge=0, lt=1)
    """Share of the input that the denoising auto-encoder's encoder does not see."""


class WganConfig(GeneratorConfig):
    critic_steps: CriticSteps = 1


class FClswganConfig(WganConfig):
    epochs: Epochs = 10
    rate: Rate = 3e-3
    classification: Weight = 30.0
    """Weight of the frozen classifier's loss on generated features."""


class FVaeganConfig(WganConfig):
    epochs: Epochs = 10
    adversarial: Weight = 1.0
    """Weight of the conditional critic's loss. The paper's 10 drowns the error on whitened features."""
    unconditional: Weight = 4.0
    """Weight of the loss of the second critic, which sees the unlabelled images."""
    unconditional_steps: CriticSteps = 3
    warm_up: float = Field(0.3, ge=0, lt=1)
    """Share of the epochs before the second critic joins. It pulls a class to whichever cluster is near."""


class CadaVaeConfig(Training):
    latent: Latent = 64
    kl: Weight = 0.25
    """Final weight of the divergence from the prior."""
    cross: Weight = 2.37
    """Final weight of cross-reconstruction."""
    alignment: Weight = 8.13
    """Final weight of distribution alignment."""


class SpAenConfig(Training):
    critic_steps: CriticSteps = 1
    margin: Weight = 0.5
    """By how much the right class should outscore a wrong one."""
    adversarial: Weight = 0.005
    """Weight of the critic's loss, beside 1 for ranking."""


class SeOodConfig(Section):
    epochs: int = Field(20, ge=1)
    """Passes of the gate over the images, at the batch size and rate of f_clswgan."""
    hidden: Hidden = 256
    latent: Latent = 64
    pass_rate: float = Field(0.95, gt=0, lt=1)
    """Share of training images that the gate takes for seen, before calibration."""
    contrast: Weight = 0.75
    """How much nearness to an unseen class counts against nearness to a seen one. The paper's is 0."""


class ZslConfig(Section):
    method: str = "default"
    """The method to train; `autoset zsl train --help` lists them."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Decides the validation split and every random draw."""
    device: str = "auto"
    """Where to train: cpu, cuda, cuda:1 and so on. `auto` takes a CUDA GPU when there is one."""
    folds: int | None = Field(None, ge=1)
    """Sets of validation classes. null means 1, or up to 3 for the default methods if classes are few."""
    checkpoints: int = Field(5, ge=1)
    """How many evenly spaced epochs are compared on validation classes. 1 always takes the last."""
    calibrate: bool = True
    """Subtract from seen classes' scores the offset that gives the best validation H."""
    shots: int = Field(0, ge=0)
    """Few-shot mode: test images of each unseen class that move, labelled, into training."""
    unlabelled: Literal["all", "unseen"] = "all"
    """The test images that transductive methods see. The papers give them those of unseen classes only."""
    max_images: int = Field(2000, ge=2)
    """Most images of one class that are read from a split of a built dataset."""
    default: DefaultConfig = DefaultConfig()
    projection: ProjectionConfig = ProjectionConfig()
    """The input of every method but the default."""
    synthesis: SynthesisConfig = SynthesisConfig()
    """The final classifier of every method that generates examples. ac-gan's class head shares `cosine`."""
    ale: AleConfig = AleConfig()
    gmmn: GmmnConfig = GmmnConfig()
    ac_gan: AcGanConfig = AcGanConfig()
    autoencoder: AutoencoderConfig = AutoencoderConfig()
    """For denoising-ae and adversarial-ae."""
    f_clswgan: FClswganConfig = FClswganConfig()
    """Also for the experts of se-ood."""
    cada_vae: CadaVaeConfig = CadaVaeConfig()
    """Also for da-vae and ca-vae."""
    f_vaegan: FVaeganConfig = FVaeganConfig()
    """Also for f-vaegan-d2."""
    sp_aen: SpAenConfig = SpAenConfig()
    se_ood: SeOodConfig = SeOodConfig()

    @classmethod
    def stored(cls, values: dict[str, Any]) -> Self:
        """A gate stored without a contrast was calibrated without one."""
        return super().stored(values | {"se_ood": {"contrast": 0} | values["se_ood"]})
