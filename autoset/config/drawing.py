"""How pictures are drawn from text and from features."""

from typing import Literal

from pydantic import Field, field_validator

from autoset.config.backbone import BackboneConfig
from autoset.config.section import Section
from autoset.config.zsl import Batch, Rate, Weight, ZslConfig


class PainterConfig(Section):
    epochs: int = Field(10, ge=1)
    """Passes over the photos."""
    batch: Batch = 16
    rate: Rate = 1e-3
    width: int = Field(16, ge=1)
    """Channels of the generator's finest map. Each coarser one has twice as many."""
    critic_width: int = Field(24, ge=1)
    """The same for the critic."""
    stride: Literal[2, 4] = 4
    """Pixels between the cells of the finest map. 2 gives DCGAN's layers, at several times the cost."""
    code: int = Field(64, ge=1)
    """Length of the vector that a text or a feature is reduced to."""
    noise: int = Field(32, ge=0)
    """Length of the noise vector."""
    mirror: bool = True
    """Flip half of the photos in training."""
    adversarial: Weight = 1.0
    """Weight of the critic's verdict."""
    perceptual: Weight = 0.0
    """Weight of the distance between a picture and its photo in the critic's last map."""
    pixel: Weight = 1.0
    """Weight of the mean absolute difference between a picture and its photo."""

    @field_validator("stride", mode="before")
    @classmethod
    def _number(cls, value: object) -> object:
        """--set gives text, which a Literal does not convert."""
        return int(value) if isinstance(value, str) and value.isdecimal() else value


class GanConfig(PainterConfig):
    epochs: int = Field(12, ge=1)
    """Passes over the photos."""
    rate: Rate = 3e-3
    width: int = Field(32, ge=1)
    """Channels of the generator's finest map. Each coarser one has twice as many."""
    adversarial: Weight = 0.0
    """Weight of the verdict of a critic that is trained on pixels. It needs far longer than `matcher`."""
    texts: int = Field(4, ge=1)
    """`draw train` describes a photo by the mean of up to this many of its texts."""
    between: float = Field(0.0, ge=0, le=1)
    """Pictures for midpoints of two texts that the trained critic also judges, as a share of the batch."""
    matcher: str = "microsoft/resnet-18"
    """A frozen Hugging Face vision model, to which a picture must look like its photo."""
    matching: Weight = 8.0
    """Weight of that. With 0, the model is not fetched."""


class DecoderConfig(PainterConfig):
    noise: int = Field(0, ge=0)
    """Length of the noise vector. A decoder needs none."""
    mirror: bool = False
    """Flip half of the photos in training. Their features stay as they are."""
    adversarial: Weight = 0.0
    """Weight of the critic's verdict. Without it, pictures are blurred but training is much faster."""


class DrawingConfig(Section):
    gan: GanConfig = GanConfig()
    """The text-to-image GAN of `draw train` and of drawn-images."""
    decoder: DecoderConfig = DecoderConfig()
    """From features to pictures, for `draw features` and for sp-aen-pixels."""
    per_class: int = Field(16, ge=1)
    """Pictures of each unseen class that drawn-images draws and runs the backbone on."""


class PixelZslConfig(ZslConfig):
    """The settings of a zero-shot method that works on pixels, gathered from their sections."""

    drawing: DrawingConfig
    backbone: BackboneConfig | None
