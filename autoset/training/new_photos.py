"""The features of photos, as a run sees them once it is in use."""

from collections.abc import Callable
from copy import copy

import numpy as np
import torch
from PIL.Image import Image

from autoset import cores
from autoset.config.backbone import BackboneConfig
from autoset.config.images import ImagesConfig
from autoset.features import extract
from autoset.models.backbones.backbone import Backbone
from autoset.training.run import SHRUNK_BEYOND


def embedder(config: BackboneConfig) -> Callable[[list[Image]], np.ndarray]:
    backbone = Backbone(config)
    size = backbone.batch_size

    def unpadded(pictures: list[Image]) -> np.ndarray:
        """A build fills every batch so that it repeats to the last bit. One photo must not pay for that."""
        fitted = copy(backbone)
        fitted.batch_size = len(pictures)
        return fitted.embed(pictures)

    def embed(pictures: list[Image]) -> np.ndarray:
        batches = [pictures[start : start + size] for start in range(0, len(pictures), size)]
        return np.concatenate(cores.parallel_map(unpadded, batches)) if batches[1:] else unpadded(pictures)

    return embed


def embed(images: extract.Contents, backbone: BackboneConfig, limits: ImagesConfig) -> extract.Photos:
    model, names, parts, unreadable = embedder(backbone), [], [], list[tuple[str, str]]()
    for batch, pictures in extract.decoded(images, SHRUNK_BEYOND * backbone.size, limits, unreadable):
        names += batch
        parts.append(model(pictures))
    return extract.Photos(names, torch.from_numpy(np.concatenate(parts)), unreadable)
