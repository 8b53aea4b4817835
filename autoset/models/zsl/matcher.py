"""A critic that needs no training: to a frozen pretrained network, a picture must look like its photo."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from autoset.models.backbones import preprocessing
from autoset.models.backbones.backbone import normaliser
from autoset.models.backbones.pretrained import Pretrained
from autoset.models.descent import random_views

_SHARPNESS = 10
_CROP = 0.85
"""Random views keep the generator from finding patterns that fool this one network only."""
_MEMORY = 50


class Matcher:
    def __init__(self, model: str, device: torch.device) -> None:
        with torch.device("cpu"):  # transformers loads under no other default device.
            self._network = Pretrained(model, torch.float32).requires_grad_(False).to(device)
        self._normalise, self._usual, self._batches = normaliser(preprocessing.of(model)), torch.zeros(1), 0

    def loss(self, drawn: Tensor, real: Tensor) -> Tensor:
        """For (n, 3, side, side) pixels from -1 to 1. With C the (n, n) cosines of their centred features:

        1 - mean(diag C) + the cross-entropy of picking each picture's photo by softmax(SHARPNESS C)
        """
        with torch.no_grad():
            wanted, self._batches = self._features(real), self._batches + 1
            self._usual = self._usual + (wanted.mean(0) - self._usual) / min(self._batches, _MEMORY)
        cosines = normalize(self._features(drawn) - self._usual) @ normalize(wanted - self._usual).T
        return 1 - cosines.diag().mean() + cross_entropy(_SHARPNESS * cosines, torch.arange(len(real))) / 4

    def _features(self, pictures: Tensor) -> Tensor:
        """The last layer and the mean of the one before."""
        views = random_views(pictures.permute(0, 2, 3, 1), _CROP)
        last, cells = self._network.with_cells(self._normalise(127.5 * (views + 1)).to(pictures.device))
        return torch.cat([normalize(last), normalize(cells.mean((1, 2)))], 1)
