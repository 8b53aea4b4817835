"""The pretrained network that turns images into features."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from autoset.config.backbone import BackboneConfig
from autoset.models.backbones import dinov2, hub, int8, preprocessing, siglip
from autoset.models.backbones.hub import TRAINED_SIZE
from autoset.models.backbones.pretrained import Pretrained, usable_size

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
LARGEST_BATCH = 64 if torch.cuda.is_available() else 16


def _fastest_float() -> str:
    if torch.cuda.is_available():
        return "float16"
    # Without its own instructions, bfloat16 is slower than float32.
    return "bfloat16" if torch.cpu.get_capabilities().get("avx512_bf16") else "float32"


def _fast_path(model: str) -> type[dinov2.Dinov2 | siglip.SiglipVision] | None:
    """The forward pass of our own that suits `model`, if any does."""
    if torch.cuda.is_available() or not (hub.folder(model) / "model.safetensors").exists():
        return None
    spec = hub.settings(model, "config.json")
    return dinov2.Dinov2 if dinov2.supports(spec) else siglip.SiglipVision if siglip.supports(spec) else None


def choose_dtype(config: BackboneConfig) -> str:
    """The number format that `config` means on this machine.

    int8 only approximates the floats, so they stand in for it where it cannot run.
    """
    if config.dtype not in ("auto", "int8"):
        return config.dtype
    return (
        "int8" if _fast_path(config.model) and torch.cpu.get_capabilities().get("avx2") else _fastest_float()
    )


def is_tower(model: str) -> bool:
    return TRAINED_SIZE in hub.settings(model, "config.json")


def size_of(config: BackboneConfig) -> int:
    """The side that the model is shown. Raises UserError for a model that gives no usable features."""
    spec = hub.settings(config.model, "config.json")
    if TRAINED_SIZE in spec or dinov2.supports(spec) or siglip.supports(spec):
        return spec.get(TRAINED_SIZE, config.size)
    return usable_size(config.model, hub.revision(config.model), config.size)


def normaliser(spec: dict[str, Any]) -> Callable[[Tensor], Tensor]:
    """From (..., 3) pixels between 0 and 255 to what a model with this `preprocessing.of` expects."""
    spec = preprocessing.IMAGENET | spec
    mean, std = (255 * torch.tensor(spec[key], device=DEVICE) for key in preprocessing.IMAGENET)
    if spec.get("reversed"):
        return lambda pixels: (pixels.to(DEVICE).flip(-1) - mean).div_(std)
    return lambda pixels: (pixels.to(DEVICE) - mean).div_(std)


def batch_size(side: int) -> int:
    """On a CPU, just enough pixels to keep the kernels busy: more would only pad the last batch."""
    return LARGEST_BATCH if torch.cuda.is_available() else min(max(160_000 // side**2, 2), LARGEST_BATCH)


def squeezed(image: Image.Image, size: int) -> Image.Image:
    """Not cropped, so that long things keep their ends."""
    return image.resize((size, size), Image.Resampling.BICUBIC)


class Backbone:
    """Safe to call from several threads at once."""

    def __init__(self, config: BackboneConfig) -> None:
        self.size, self.dtype = size_of(config), choose_dtype(config)
        self.batch_size = batch_size(self.size)
        self._normalise = normaliser(preprocessing.of(config.model))
        floats = torch.float32 if self.dtype == "int8" else getattr(torch, self.dtype)
        self._network: dinov2.Dinov2 | siglip.SiglipVision | Pretrained
        if network := _fast_path(config.model):
            samples = None
            if self.dtype == "int8":
                samples = self._normalise(torch.from_numpy(int8.scale_pictures(self.size)))
            self._network = network(config.model_copy(update={"size": self.size}), floats, samples)
        else:
            self._network = Pretrained.of(config, floats).to(DEVICE)

    @torch.inference_mode()
    def embed(self, images: Sequence[Image.Image]) -> np.ndarray:
        """Unit-length float32 features of RGB images, one row each."""
        parts = [self._network(pixels)[:count].float().cpu() for pixels, count in self._batches(images)]
        return functional.normalize(torch.cat(parts)).numpy()

    @torch.no_grad()
    def embed_with_cells(self, images: Sequence[Image.Image]) -> tuple[Tensor, Tensor]:
        """The same features, and the next-to-last layer as (images, rows, columns, filters) unit vectors."""
        parts = [
            [part[:count].float().cpu() for part in self._network.with_cells(pixels)]
            for pixels, count in self._batches(images)
        ]
        features, cells = (functional.normalize(torch.cat(part), dim=-1) for part in zip(*parts, strict=True))
        return features, cells

    def _batches(self, images: Sequence[Image.Image]) -> Iterator[tuple[Tensor, int]]:
        size = self.batch_size
        for start in range(0, len(images), size):
            batch = images[start : start + size]
            # Every batch has the same shape, since kernels round differently for different shapes.
            pixels = np.zeros((size, self.size, self.size, 3), np.uint8)
            pixels[: len(batch)] = [np.asarray(squeezed(image, self.size)) for image in batch]
            yield self._normalise(torch.from_numpy(pixels)), len(batch)
