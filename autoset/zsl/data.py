"""A zero-shot problem, whichever kind of folder it was read from."""

from dataclasses import dataclass, field

from torch import Tensor

from autoset.config.backbone import BackboneConfig
from autoset.errors import UserError
from autoset.models.examples import Examples
from autoset.zsl.semantics import Semantics

FEWEST_SEEN = 4
"""Validation takes some seen classes away, and the default method's folds take some more."""


@dataclass(frozen=True)
class ZslData:
    classes: list[str]
    """The seen ones first."""
    seen: int
    semantics: Semantics
    train: Examples
    test: Examples
    validation: Tensor | None = None
    """The seen classes that a benchmark sets aside for validation."""
    unlabelled: Tensor | None = None
    """What transductive methods see instead of the test images."""
    backbone: BackboneConfig | None = None
    """What made the features, if autoset did."""
    counts: dict[str, int] = field(default_factory=dict)
    """Images left out, by reason."""

    def __post_init__(self) -> None:
        check_classes(self.seen, len(self.classes) - self.seen)
        if len(self.train) < 2 * self.seen:
            raise UserError(f"{len(self.train)} images are too few to learn {self.seen} classes. Mine more.")
        if not self.semantics.vectors.isfinite().all():
            raise UserError("Some class vectors are NaN or infinite. Compute them again.")
        if not self.train.features.isfinite().all() or not self.test.features.isfinite().all():
            raise UserError("Some image features are NaN or infinite. Compute them again.")


def check_classes(seen: int, unseen: int) -> None:
    if not unseen:
        raise UserError("Every class has images, so none is unseen. Name some in a file for --unseen.")
    if seen < FEWEST_SEEN:
        raise UserError(
            f"Zero-shot learning needs {FEWEST_SEEN} or more classes with images, but there are {seen}. "
            "Mine more classes, or make fewer unseen."
        )
