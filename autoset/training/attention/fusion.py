"""Two-level attention (Xiao et al., 2015): classifiers for object patches and for parts, and their fusion."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from autoset.config.backbone import BackboneConfig
from autoset.evaluation.classifier import Labelled, accuracy
from autoset.features import extract
from autoset.models import head
from autoset.models.examples import Examples
from autoset.models.head import Head
from autoset.training.attention.patches import ZOOM, Patches, PatchSelector
from autoset.training.data import TrainingData, labels_of, require_all

SAMPLED_PER_CLASS = 5
WEAKEST_PART = 0.5
"""A detector is dropped if its part alone gives less than this share of the best part's accuracy."""
_FUSION_ROUNDS = 100


@dataclass(frozen=True)
class Attention:
    selector: PatchSelector
    objects: Head
    parts: Head
    fusion: Tensor
    """The weights of the whole image's, the object's and the parts' probabilities."""

    def probabilities(self, patches: Patches, whole: Head) -> dict[str, Tensor]:
        """(images, classes) by `whole`, `object`, `part` and `fused`."""
        shares = patches.kept / patches.kept.sum(1, keepdim=True)
        levels = {
            "whole": whole.probabilities(patches.whole),
            "object": (self.objects.probabilities(patches.objects) * shares[..., None]).sum(1),
            "part": self.parts.probabilities(_joined(patches)),
        }
        return levels | {"fused": _voters(levels, patches) @ self.fusion}


def find(data: TrainingData, backbone: BackboneConfig) -> tuple[PatchSelector, Patches]:
    """Learn where to look from a sample of the training images, and look at all of `data.learning`."""
    settings, limits = data.config.train, data.config.images
    rows, unreadable = data.learning[~data.validates.numpy()], list[tuple[str, str]]()
    # Each sampled image needs partners of its own class, so with many classes only some are sampled.
    rows = rows[
        rows["label"].isin(rows["label"].unique()[: max(2, settings.attention.sample // SAMPLED_PER_CLASS)])
    ]
    rows = rows.iloc[rows.groupby("label").cumcount().argsort(kind="stable")[: settings.attention.sample]]
    batches = extract.decoded(data.contents(rows), ZOOM * backbone.size, limits, unreadable, "decode")
    sample = [picture for _, pictures in batches for picture in pictures]
    require_all(unreadable)
    labels = labels_of(rows)
    selector = PatchSelector.fit(sample, labels, backbone, settings.attention, settings.seed)
    selected = selector.select(data.contents(data.learning), backbone, limits)
    require_all(selected.unreadable)
    return selector, selected.patches


def useful_parts(data: TrainingData, patches: Patches) -> Tensor:
    """Which detectors to keep, by the validation images."""
    alone = torch.tensor(
        [
            accuracy(*(Labelled(half.features.numpy(), half.labels.numpy()) for half in data.split(part)))
            for part in patches.parts.unbind(1)
        ]
    )
    return alone >= WEAKEST_PART * alone.max()


def fit(
    data: TrainingData, selector: PatchSelector, patches: Patches, whole: Head, old: Tensor | None
) -> tuple[Attention, Attention]:
    """Attention that has not learned from the validation images, as `whole` has not, and the final one."""
    classes, labels = len(data.classes), data.labels[:, None].expand_as(patches.kept)
    train, validation = (
        Examples(patches.objects[kept], labels[kept])
        for kept in (patches.kept & rows[:, None] for rows in (~data.validates, data.validates))
    )
    objects, parts = (
        head.fit(train, validation, classes, old),
        head.fit(*data.split(_joined(patches)), classes),
    )
    held_out, patches = (
        Attention(selector, objects.held_out, parts.held_out, torch.ones(3) / 3),
        patches.rows(data.validates),
    )
    votes = _voters(held_out.probabilities(patches, whole), patches)
    fusion = _fuse(votes[torch.arange(len(votes)), data.labels[data.validates]])
    return replace(held_out, fusion=fusion), Attention(selector, objects.final, parts.final, fusion)


def _joined(patches: Patches) -> Tensor:
    return torch.cat([patches.objects[:, 0], patches.parts.flatten(1)], 1)


def _voters(levels: dict[str, Tensor], patches: Patches) -> Tensor:
    """(images, classes, 3). A whole image that fails the filter is mostly clutter, so its object votes."""
    whole = levels["whole"].where(patches.passes[:, None], levels["object"])
    return torch.stack([whole, levels["object"], levels["part"]], -1)


def _fuse(right: Tensor) -> Tensor:
    """The likeliest mixture, by EM, from the probability that each voter gave each image's label.

    Each voter is credited with one more image, so that a small validation split silences none.
    """
    weights = torch.ones(right.shape[1]) / right.shape[1]
    for _ in range(_FUSION_ROUNDS):
        credit = (right + 1e-12) * weights
        weights = (credit / credit.sum(1, keepdim=True)).sum(0) + 1
        weights /= weights.sum()
    return weights
