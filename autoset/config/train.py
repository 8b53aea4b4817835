"""How a classifier is trained on a built dataset."""

from typing import Annotated

from pydantic import Field

from autoset.config.section import Section

Epochs = Annotated[int, Field(ge=0, description="Passes over the images.")]
Batch = Annotated[int, Field(ge=2, description="Images in one step.")]
Rate = Annotated[float, Field(gt=0, description="AdamW's learning rate at its peak, early on.")]


class Schedule(Section):
    epochs: Epochs = 0
    batch: Batch = 32
    rate: Rate = 2e-5
    decay: float = Field(0.05, ge=0)
    """AdamW's weight decay."""
    crop: float = Field(0.7, gt=0, le=1)
    """The shortest side of a random crop, as a share of the image's."""


class FinetuneConfig(Schedule):
    share: float = Field(0.25, gt=0, le=1)
    """The share of the backbone's layers that learn, counted from its output."""


class AttentionConfig(Section):
    enabled: bool = False
    """Also classify from patches that show the object and its parts. `--attention` sets this."""
    sample: int = Field(200, ge=8)
    """Images that the object filter and the part detectors learn from."""
    objects: int = Field(2, ge=1)
    """The most object patches to keep of one image."""
    threshold: float = Field(0.8, ge=0, le=1)
    """A patch passes the filter with this share of the score of the image's best patch."""
    parts: int = Field(3, ge=1, le=16)
    """Groups that the filters are clustered into. Each is a part detector."""
    part_size: int = Field(84, ge=28, le=1024)
    """Side in pixels at which the backbone sees a part. It sees objects at backbone.size if that is set,
    and otherwise at the first look's size, raised to 126."""


class TrainConfig(Section):
    seed: int = Field(0, ge=0, lt=2**32)
    """Decides which images are read, and every other random draw."""
    max_images: int = Field(1000, ge=2)
    """The most images of one class to learn from, those for validation included."""
    reuse: bool = False
    """If the backbone has an output layer, start the classes that it knows from their neurons."""
    unknown: bool = True
    """Answer `unknown` for a photo of no known class. It can be turned off in `train`, or in `predict`."""
    known_refused: float = Field(0.02, gt=0, le=0.5)
    """The share of validation images that may be called unknown. A larger one catches more strangers."""
    finetune: FinetuneConfig = FinetuneConfig()
    """With epochs above 0, the backbone learns too. Validation chooses the epoch to keep."""
    attention: AttentionConfig = AttentionConfig()
