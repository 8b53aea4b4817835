"""From photos to scores, with a run's models loaded once. Only what a run needs is imported."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from PIL.Image import Image

from autoset.config.backbone import BackboneConfig
from autoset.models.light import dinov2
from autoset.training.run import Classifier

if TYPE_CHECKING:
    from autoset.training.attention.patches import Patches
    from autoset.zsl.run import Run


class Scored(NamedTuple):
    probabilities: np.ndarray
    """(images, classes)"""
    margins: np.ndarray
    """(images,): below 0 for a photo of no known class."""
    patches: Patches | None = None


type Scorer = Callable[[list[Image]], Scored]


def of_features(model: Classifier | Run, features: np.ndarray) -> Scored:
    if isinstance(model, Classifier):
        return Scored(model.probabilities(features), _margins(model, features))
    import torch

    return Scored(model.probabilities(torch.from_numpy(features)).numpy(), np.ones(len(features)))


def scorer(model: Classifier | Run, backbones: Sequence[BackboneConfig], few: bool) -> Scorer:
    """With `few` photos to come, starting soon is worth more than running fast."""
    first = backbones[0]
    if isinstance(model, Classifier) and (attention := model.attention):
        models = attention.selector.models(first)

        def attend(pictures: list[Image]) -> Scored:
            patches = attention.selector.look(pictures, *models)
            fused = attention.probabilities(patches, model.head)["fused"]
            return Scored(fused.numpy(), np.asarray(_margins(model, patches.objects[:, 0])), patches)

        return attend
    if few and isinstance(model, Classifier) and first.dtype == "float32" and dinov2.supports(first.model):
        embedders: list[Callable[[list[Image]], np.ndarray]] = [dinov2.Dinov2(first).embed]
    else:
        from autoset.training.new_photos import embedder

        embedders = [embedder(config) for config in backbones]
    return lambda pictures: of_features(model, np.hstack([embed(pictures) for embed in embedders]))


def _margins(model: Classifier, features: Any) -> Any:
    return model.familiarity.margin(features) if model.familiarity else np.ones(len(features))
