"""The bag-of-words network from pixels (Bai et al., 2014), with its cross-filter regulariser."""

import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from autoset.config.tower import TowerConfig
from autoset.models.backbones.backbone import TRAINED_SIZE
from autoset.models.bow import BowNetwork


class Tower(nn.Module):
    """The convolutions are a ResNet of `transformers`, so that they load like any other backbone."""

    def __init__(self, config: TowerConfig, words: int) -> None:
        from transformers import ResNetConfig, ResNetModel

        super().__init__()
        widths = list(config.widths)
        spec = {"embedding_size": widths[0], "hidden_sizes": widths, "depths": [1] * len(widths)}
        self.convolutions = ResNetModel(
            ResNetConfig.from_dict(spec | {"layer_type": "basic", TRAINED_SIZE: config.size})
        )
        self.standardise = nn.BatchNorm1d(widths[-1], affine=False)
        self.bow = BowNetwork(
            torch.randn(widths[-1], config.dimensions) / widths[-1] ** 0.5,
            torch.randn(words, config.dimensions) / config.dimensions,
        )

    def features(self, pixels: Tensor) -> Tensor:
        """Of normalised (images, size, size, 3) pixels, as `Backbone` will give them."""
        return functional.normalize(self.convolutions(pixels.permute(0, 3, 1, 2)).pooler_output.flatten(1))

    def forward(self, features: Tensor, documents: sparse.csr_array) -> Tensor:
        """The cosine between each image and its document."""
        return self.bow(self.standardise(features), documents)

    def filter_cosines(self) -> list[Tensor]:
        """For each convolution, the cosines of each filter with the others: (filters, filters - 1)."""
        cosines = []
        for layer in self.convolutions.modules():
            if isinstance(layer, nn.Conv2d) and (count := layer.out_channels) > 1:
                kernels = functional.normalize(layer.weight.flatten(1))
                others = ~torch.eye(count, dtype=torch.bool, device=kernels.device)
                cosines.append((kernels @ kernels.T)[others].view(count, -1))
        return cosines

    def redundancy(self) -> Tensor:
        """The regulariser. Cosines are squared, as a plain inner product would reward opposed filters."""
        return torch.stack([cosines.square().sum(1).mean() for cosines in self.filter_cosines()]).mean()

    def in_one_space(self) -> dict[str, Tensor]:
        """An image's place is (features - mean) @ projection, and cosines compare it with `words`."""
        projection, words = map(torch.from_numpy, self.bow.in_one_space())
        mean, variance = self.standardise.running_mean, self.standardise.running_var
        assert mean is not None and variance is not None
        spread = (variance + self.standardise.eps).sqrt()
        return {"mean": mean, "projection": projection / spread[:, None], "words": words}
