"""Looking at an image three times: whole, at its object, and at the object's parts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple

import numpy as np
import torch
from PIL.Image import Image, fromarray
from torch import Tensor
from torch.nn.functional import normalize

from autoset.config.backbone import BackboneConfig
from autoset.config.images import ImagesConfig
from autoset.config.train import AttentionConfig
from autoset.features import extract
from autoset.models.backbones.backbone import Backbone, squeezed
from autoset.models.backbones.int8 import scale_pictures
from autoset.models.patches import WHOLE, ObjectFilter, PartDetectors

ZOOM = 4
"""Images are decoded this much larger than the backbone's input, so that patches have detail to show."""


class Patches(NamedTuple):
    """A row for each image. Boxes are as in `models/patches.py`."""

    whole: Tensor
    """(images, features)"""
    passes: Tensor
    """(images,): whether the whole image passes the object filter."""
    objects: Tensor
    """(images, objects, features), best first."""
    kept: Tensor
    """(images, objects): which of them are there. The first always is."""
    object_boxes: Tensor
    parts: Tensor
    """(images, parts, features)"""
    part_boxes: Tensor

    def rows(self, chosen: Tensor) -> Patches:
        return Patches(*(field[chosen] for field in self))

    def with_parts(self, chosen: Tensor) -> Patches:
        return self._replace(parts=self.parts[:, chosen], part_boxes=self.part_boxes[:, chosen])


@dataclass(frozen=True)
class Selected:
    names: list[str]
    patches: Patches
    unreadable: list[tuple[str, str]]


@dataclass(frozen=True)
class PatchSelector:
    config: AttentionConfig
    filter: ObjectFilter
    detectors: PartDetectors

    @classmethod
    def fit(
        cls,
        sample: Sequence[Image],
        labels: Tensor,
        backbone: BackboneConfig,
        config: AttentionConfig,
        seed: int,
    ) -> PatchSelector:
        """The filter is discovered in the sample if its patches tell classes apart better than whole images.

        Otherwise the photos are of the object alone, and show nothing to reject. They are then pasted into
        generated clutter, so that the filter still finds the object in photos that are less tidy.
        """
        model = Backbone(backbone)
        whole, cells = model.embed_with_cells(sample)
        found = ObjectFilter.discover(cells, labels)
        boxes = [found.choose(each, 1, config.threshold)[0][0] for each in cells]
        objects, closer = model.embed_with_cells(list(map(_crop, sample, boxes, strict=True)))
        if _separation(objects, labels) > _separation(whole, labels):
            cells = closer
        else:
            found = _from_collages(sample, model, cells.shape[1], seed)
        masks = found.mask(cells)
        return cls(config, found, PartDetectors.fit(cells[masks >= masks.max() / 2], config.parts, seed))

    def with_parts(self, chosen: Tensor) -> PatchSelector:
        return replace(self, detectors=PartDetectors(*(field[chosen] for field in self.detectors)))

    def models(self, backbone: BackboneConfig) -> tuple[Backbone, Backbone]:
        """For whole images and objects, and for parts."""
        return Backbone(backbone), Backbone(backbone.model_copy(update={"size": self.config.part_size}))

    def select(self, images: extract.Contents, backbone: BackboneConfig, limits: ImagesConfig) -> Selected:
        models = self.models(backbone)
        names, batches, unreadable = [], [], list[tuple[str, str]]()
        for batch, pictures in extract.decoded(images, ZOOM * backbone.size, limits, unreadable):
            names += batch
            batches.append(self.look(pictures, *models))
        return Selected(names, Patches(*map(torch.cat, zip(*batches, strict=True))), unreadable)

    def look(self, images: list[Image], model: Backbone, part_model: Backbone) -> Patches:
        whole, cells = model.embed_with_cells(images)
        count, most = len(images), self.config.objects
        boxes, kept = WHOLE.repeat(count, most, 1), torch.zeros(count, most, dtype=torch.bool)
        passes = torch.zeros(count, dtype=torch.bool)
        for row in range(count):
            chosen, passes[row] = self.filter.choose(cells[row], most, self.config.threshold)
            boxes[row, : len(chosen)], kept[row, : len(chosen)] = chosen, True
        objects = whole[:, None].repeat(1, most, 1)
        # A patch that is the whole image has been embedded already.
        if len(places := (boxes != WHOLE).any(2).nonzero()):
            rows, ranks = places.T
            objects[rows, ranks], closer = model.embed_with_cells(
                [_crop(images[r], boxes[r, k]) for r, k in places]
            )
            cells[rows[ranks == 0]] = closer[ranks == 0]
        within = torch.stack([self.detectors.choose(each, self.filter.mask(each)) for each in cells])
        corners, sides = boxes[:, :1, :2], boxes[:, :1, 2:] - boxes[:, :1, :2]
        part_boxes = corners.repeat(1, 1, 2) + within * sides.repeat(1, 1, 2)
        crops = [_crop(image, box) for image, each in zip(images, part_boxes, strict=True) for box in each]
        parts = torch.from_numpy(part_model.embed(crops)).unflatten(0, (count, -1))
        return Patches(whole, passes, objects, kept, boxes, parts, part_boxes)


def _separation(features: Tensor, labels: Tensor) -> float:
    """How much more alike two images of one class are than any two, in standard deviations."""
    points, pairs = normalize(features - features.mean(0)), ~torch.eye(len(labels), dtype=torch.bool)
    cosines, same = (points @ points.T)[pairs], (labels[:, None] == labels)[pairs]
    return float((cosines[same].mean() - cosines.mean()) / cosines.std())


def _from_collages(sample: Sequence[Image], model: Backbone, side: int, seed: int) -> ObjectFilter:
    """Each collage has two of the photos, small, on whole cells of a picture made of discs."""
    random, cell = np.random.default_rng(seed), ZOOM * model.size // side
    discs = [fromarray(pixels) for pixels in scale_pictures(side * cell)]
    collages, masks = [], torch.zeros(ceil(len(sample) / 2), side, side)
    for number, mask in enumerate(masks):
        backdrop, *clutter = (
            discs[n].rotate(90 * random.integers(4)) for n in random.permutation(len(discs))
        )
        for place, piece in enumerate([*clutter, *sample[2 * number :][:2]]):
            size = max(1, round(side * random.uniform(0.25, 0.5)))
            left, top = random.integers(side - size + 1, size=2).tolist()
            backdrop.paste(squeezed(piece, size * cell), (left * cell, top * cell))
            mask[top : top + size, left : left + size] = place >= len(clutter)
        collages.append(squeezed(backdrop, model.size))
    cells = model.embed_with_cells(collages)[1]
    weight, bias = ObjectFilter.fit(cells, masks)
    # Real clutter is more like a photo than discs are, so a cell must get half way to a photo's score.
    return ObjectFilter(weight, bias - (cells[masks > 0] @ weight + bias).mean() / 2)


def _crop(image: Image, box: Tensor) -> Image:
    left, top, right, bottom = (box * torch.tensor(2 * image.size)).round().tolist()
    left, top = min(left, image.width - 1), min(top, image.height - 1)
    return image.crop((left, top, max(right, left + 1), max(bottom, top + 1)))
