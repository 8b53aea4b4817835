"""How a text encoder is trained on images with their queries or captions."""

from typing import Literal

from pydantic import Field

from autoset.config.section import Section
from autoset.config.zsl import Batch, Hidden, Rate


class TextEncoderConfig(Section):
    tokens: Literal["words", "characters"] | None = None
    """What a CNN-RNN encoder reads. With null, `zsl train` uses text_model and `draw train` reads words."""
    folds: int = Field(1, ge=1)
    """Encoders to train, each without some seen classes, whose vectors it then gives. 1 trains one on all."""
    features: int = Field(64, ge=1)
    """Principal components of the image features, and so the length of a text's vector."""
    width: int = Field(64, ge=1)
    """Channels of the convolutions."""
    hidden: Hidden = 64
    dropout: float = Field(0.1, ge=0, lt=1)
    """Share of the tokens that are hidden in training."""
    epochs: int = Field(10, ge=1)
    """Passes over the images, each time with one of an image's texts."""
    batch: Batch = 40
    rate: Rate = 3e-3
