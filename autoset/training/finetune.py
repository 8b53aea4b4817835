"""Fine-tuning a backbone under a head that has been fitted to it, which keeps the first steps gentle."""

from math import ceil

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from autoset.config.backbone import BackboneConfig
from autoset.models.backbones import preprocessing
from autoset.models.backbones.backbone import DEVICE, normaliser, size_of
from autoset.models.backbones.pretrained import Pretrained
from autoset.models.descent import random_views, train_epochs
from autoset.models.head import Head
from autoset.training import pixels
from autoset.training.data import TrainingData, require_all


def finetune(data: TrainingData, backbone: BackboneConfig, head: Head, out: str) -> int:
    """The epoch with the lowest validation loss. Unless that is 0, its backbone is in the folder `out`."""
    config, unreadable = data.config.train.finetune, list[tuple[str, str]]()
    contents = data.contents(data.learning)
    _, stacked = pixels.stack(contents, len(data.learning), size_of(backbone), data.config.images, unreadable)
    require_all(unreadable)
    normalise = normaliser(preprocessing.of(backbone.model))
    # It stays in evaluation mode, so that small batches do not upset its batch statistics.
    network = Pretrained.of(backbone, torch.float32).to(DEVICE).requires_grad_(False)
    layers = list(network.vision.parameters())
    learning = [weight.requires_grad_() for weight in layers[-ceil(config.share * len(layers)) :]]
    output = [nn.Parameter(field.to(DEVICE, copy=True)) for field in head]
    importance = (1 / data.labels.bincount())[data.labels].to(DEVICE)
    importance, labels = importance / importance.mean(), data.labels.to(DEVICE)

    def losses(rows: np.ndarray, crop: float | None) -> Tensor:
        views = normalise(torch.from_numpy(stacked[rows]))
        features = network(views if crop is None else random_views(views, crop))
        logits = Head(*output).logits(normalize(features))
        return cross_entropy(logits, labels[rows], reduction="none") * importance[rows]

    @torch.no_grad()
    def validation_loss() -> float:
        rows = np.flatnonzero(data.validates)
        return sum(
            float(losses(part, None).sum()) for part in np.array_split(rows, ceil(len(rows) / config.batch))
        )

    best, lowest = 0, validation_loss()
    training = np.flatnonzero(~data.validates)
    for epoch in train_epochs(
        [*learning, *output], lambda rows: losses(rows, config.crop).mean(), training, config
    ):
        if (loss := validation_loss()) < lowest:
            best, lowest = epoch, loss
            network.save(out)
    return best
