"""Where to look in an image: patch proposals, the object filter and part detectors (Xiao et al., 2015).

All three read the backbone's cells, (rows, columns, filters), so rejected patches are never embedded.
A box is left, top, right and bottom, as shares of the image's sides.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.cluster.hierarchy import linkage
from sklearn.cluster import spectral_clustering
from torch import Tensor
from torch.nn import functional

from autoset.arrays import geometry

WHOLE = torch.tensor([0.0, 0.0, 1.0, 1.0])
NEARNESS = 2.0
"""How much position counts, against looks, when cells are grouped."""
PARTNERS = 6
"""Images of its own class, and of others, that each image is compared with."""
ROUNDS = 20
BEST_CELLS = 0.08
"""The share of an image's cells that each round of discovery takes for the object."""
FAINT = 0.25
"""A cell is background below this share of the score of the image's best cell."""
TIGHTNESS = 1.0
"""The power of a patch's share that is object, beside 1 for the object's share that is in the patch."""
SAME = 0.7
"""Boxes that overlap more than this show the same."""
PART = 0.5
"""A part's side, as a share of the object's."""


def proposals(cells: Tensor) -> Tensor:
    """The box of every region that arises as alike, near cells are merged. The last is the whole image."""
    side = len(cells)
    corners = torch.cartesian_prod(torch.arange(side), torch.arange(side)).flip(1) / side
    boxes = torch.cat([corners, corners + 1 / side], 1).tolist()
    points = torch.cat([cells.flatten(0, 1), NEARNESS * corners], 1)
    for first, second in linkage(torch.pdist(points), "ward")[:, :2].astype(int) if side > 1 else []:
        pairs = list(zip(boxes[first], boxes[second], strict=True))
        boxes.append([*map(min, pairs[:2]), *map(max, pairs[2:])])
    return torch.cat([torch.tensor(boxes[:-1]).view(-1, 4), WHOLE[None]])


def overlap(boxes: Tensor, box: Tensor) -> Tensor:
    """Intersection over union."""
    inner = torch.cat([boxes[..., :2].maximum(box[..., :2]), boxes[..., 2:].minimum(box[..., 2:])], -1)
    return _area(inner) / (_area(boxes) + _area(box) - _area(inner))


def _whiten(cells: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The mean cell, the whitened cells, and the matrix that whitens them."""
    mean = cells.mean((0, 1, 2))
    centred = (cells - mean).flatten(0, 2)
    whitening = torch.from_numpy(geometry.whitening((centred.T @ centred).numpy(), len(centred), 1.0))
    whitening *= len(centred) ** 0.5
    return mean, (centred @ whitening).view(cells.shape), whitening


def _area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2:] - boxes[..., :2]).clamp(min=0).prod(-1)


class ObjectFilter(NamedTuple):
    """A linear guess at whether a cell shows the object."""

    weight: Tensor
    bias: Tensor

    @classmethod
    def fit(cls, cells: Tensor, masks: Tensor) -> ObjectFilter:
        """From (images, rows, columns, filters), and which cells are object. The mean cell scores 0."""
        mean, whitened, whitening = _whiten(cells)
        weight = whitening @ (whitened.flatten(0, 2).T @ masks.flatten()) / masks.numel()
        return cls(weight, -weight @ mean)

    @classmethod
    def discover(cls, cells: Tensor, labels: Tensor) -> ObjectFilter:
        """From class labels alone, for images in which the object is small.

        A cell of the object finds a closer match in images of its class than in others, and clutter does
        not. That is a faint start. The filter then learns again and again from the place that it likes best
        in each image, and settles on what all of them have.
        """
        whitened = _whiten(cells)[1].flatten(1, 2)
        points, masks = functional.normalize(whitened, dim=-1), torch.zeros(whitened.shape[:2])
        for image, label in enumerate(labels):
            order = torch.randperm(len(labels))
            order = order[order != image]
            own, others = order[labels[order] == label][:PARTNERS], order[labels[order] != label][:PARTNERS]
            if len(own) and len(others):
                near, far = ((points[rows] @ points[image].T).amax(1).median(0)[0] for rows in (own, others))
                masks[image] = near - far
        for _ in range(ROUNDS):
            scores = (whitened @ (whitened.flatten(0, 1).T @ masks.flatten())).view(cells.shape[:3])
            scores = functional.avg_pool2d(scores, 3, 1, 1, count_include_pad=False).flatten(1)
            masks = (scores >= scores.quantile(1 - BEST_CELLS, dim=1, keepdim=True)).float()
        return cls.fit(cells, masks)

    def mask(self, cells: Tensor) -> Tensor:
        """From 0 to 1 for each cell of one image, or of several. All 0 where no cell scores above 0."""
        scores = cells @ self.weight + self.bias
        return (scores / scores.amax((-2, -1), keepdim=True).clamp(min=1e-12) - FAINT).mul(2).clamp(0, 1)

    def choose(self, cells: Tensor, most: int, threshold: float) -> tuple[Tensor, bool]:
        """The distinct patches that pass, best first, and whether the whole image does."""
        mask, boxes, side = self.mask(cells), proposals(cells), len(cells)
        if not mask.any():
            return WHOLE[None], True
        sums = functional.pad(mask.cumsum(0).cumsum(1), (1, 0, 1, 0))
        left, top, right, bottom = (boxes * side).round().long().T
        inside = (sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]).clamp(min=0)
        scores = inside / mask.sum() * (inside / _area(boxes)) ** TIGHTNESS
        passes = scores >= threshold * scores.max()
        # Half a cell more on every side, since an object's edges lie in cells that are mostly background.
        boxes = (boxes + torch.tensor([-0.5, -0.5, 0.5, 0.5]) / side).clamp(0, 1)
        order, kept = scores.argsort(descending=True, stable=True), list[Tensor]()
        waiting = boxes[order[passes[order]]]
        while len(waiting) and len(kept) < most:
            kept.append(waiting[0])
            waiting = waiting[overlap(waiting, kept[-1]) < SAME]
        return torch.stack(kept), bool(passes[-1])


class PartDetectors(NamedTuple):
    """Each sums the standardised activations of one group of filters."""

    weight: Tensor
    """(parts, filters)"""
    bias: Tensor

    @classmethod
    def fit(cls, cells: Tensor, parts: int, seed: int) -> PartDetectors:
        """Cluster the filters by the cosines between their responses to (cells, filters) of objects."""
        mean, spread = cells.mean(0), cells.std(0, correction=0) + 1e-6
        responses = functional.normalize(cells - mean, dim=0)
        # A little affinity everywhere keeps dead filters from becoming clusters of their own.
        affinity = (responses.T @ responses).relu().double().numpy() + 1e-3
        groups = spectral_clustering(affinity, n_clusters=min(parts, len(mean) - 1), random_state=seed)
        weight = torch.from_numpy(np.unique(groups)[:, None] == groups) / spread
        return cls(weight, -weight @ mean)

    def choose(self, cells: Tensor, mask: Tensor) -> Tensor:
        """Each detector's best box in one object patch. Only cells of the object count."""
        side = len(cells)
        window = max(1, round(side * PART))
        activations = ((cells @ self.weight.T + self.bias).relu() * mask[..., None]).permute(2, 0, 1)
        best = functional.avg_pool2d(activations, window, 1).flatten(1).argmax(1)
        corners = torch.stack([best % (side - window + 1), best // (side - window + 1)], 1)
        return torch.cat([corners, corners + window], 1) / side
