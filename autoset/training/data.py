"""The images that a classifier learns from, is validated on, and is tested on."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from autoset import storage
from autoset.arrays import columns
from autoset.arrays.hashing import hash_uniform
from autoset.config import Config
from autoset.config.backbone import BackboneConfig
from autoset.dataset.reader import BuiltDataset
from autoset.errors import UserError
from autoset.features import extract
from autoset.inputs.images import Unreadable
from autoset.models.backbones import positions
from autoset.models.examples import Examples
from autoset.training.run import broader

FEWEST_TO_VALIDATE = 20
"""If the validation split has fewer images than this, or than there are classes, every fifth joins it.
So does every fifth of a class that it lacks."""
_ATTENTION_SIZE = 126
"""A smaller look has too few patches to find a small object among."""
_STRANGERS = "rival", "unlike_any_class"
"""The reasons for which a build drops an image of no listed class."""

log = logging.getLogger(__name__)


class TrainingData:
    """`learning` and `test` are rows of the manifest, in a drawn order, with `label` as a class number.

    Their `labels` are the names of all classes to learn from the image: its narrowest ones.
    """

    def __init__(self, folder: storage.AnyPath, config: Config, keep_test_split: bool) -> None:
        self.dataset, self.config = BuiltDataset(folder), config
        rows = self.dataset.manifest(["image_id", "label", "labels", "split", "path"]).to_pandas()
        self.multi_label = self.dataset.config.multi_label
        self.parents = {spec.name: spec.parent for spec in self.dataset.classes if spec.parent}
        rows["labels"] = [
            {label} | (set(labels) - set(broader(labels, self.parents)) if self.multi_label else set())
            for label, labels in zip(rows["label"], rows["labels"], strict=True)
        ]
        rows = rows.iloc[
            hash_uniform(rows["image_id"].to_numpy(object), f"train {config.train.seed}").argsort()
        ]
        tested = (rows["split"] == "test") & keep_test_split
        with_images = set().union(*rows["labels"][~tested])
        self.classes = [spec for spec in self.dataset.classes if spec.name in with_images]
        self.empty = [spec.name for spec in self.dataset.classes if spec.name not in with_images]
        self.names = [spec.name for spec in self.classes]
        rows["label"] = rows["label"].map({name: n for n, name in enumerate(self.names + self.empty)})
        self.learning, self.test = (
            part.groupby("label").head(config.train.max_images) for part in (rows[~tested], rows[tested])
        )
        if len(self.classes) < 2 or len(self.learning) == len(self.classes):
            raise UserError(
                f"{len(self.learning)} images of {len(self.classes)} classes are too few for a classifier. "
                "Mine two or more classes, with two or more images each."
            )
        if lacking := [name for name in self.empty if name not in self.parents.values()]:
            log.warning(
                "These classes have no images, so only `autoset zsl train` can learn them: %s",
                ", ".join(lacking),
            )
        self.counts = Counter(over_max_images=len(rows) - len(self.learning) - len(self.test))
        self.labels = labels_of(self.learning)
        self.validates = _validation(self.learning, len(self.classes))

    @cached_property
    def backbone(self) -> BackboneConfig | None:
        """By default what the build stored features of. None if they came ready-made."""
        built, asked = self.dataset.config.backbone, self.config.backbone
        if "model" in asked.model_fields_set and asked.model != built.model:
            return extract.backbone(built, self.config)
        if self.dataset.embedded_by is None and not asked.model_fields_set:
            return None
        stored = self.dataset.embedded_by or built
        if self.config.train.attention.enabled:  # It embeds again anyway.
            stored = stored.model_copy(update={"size": max(stored.size, min(built.size, _ATTENTION_SIZE))})
        return extract.backbone(stored, self.config)

    def split(self, features: Tensor) -> tuple[Examples, Examples]:
        """Training and validation examples, from a row of features for each of `learning`."""
        examples = Examples(features, self.labels)
        return examples[~self.validates], examples[self.validates]

    def features(self, rows: pd.DataFrame, backbone: BackboneConfig | None) -> Tensor:
        """Through the work folder's store if there is one, unless they are of a fine-tuned backbone."""
        if backbone is None or (backbone == self.backbone and storage.exists(self.dataset.work)):
            return torch.from_numpy(self.dataset.features(rows["image_id"].tolist(), backbone))
        found = extract.embed(self.contents(rows), backbone, self.config.images)
        require_all(found.unreadable)
        return found.features

    def shown(self, rows: pd.DataFrame) -> Tensor:
        """(images, classes): whether each image shows each class."""
        shown = torch.zeros(len(rows), len(self.names), dtype=torch.bool)
        numbers = {name: number for number, name in enumerate(self.names)}
        places = [(row, numbers[n]) for row, each in enumerate(rows["labels"]) for n in each if n in numbers]
        shown[*torch.tensor(places, dtype=torch.long).view(-1, 2).T] = True
        return shown

    def rejects(self, backbone: BackboneConfig | None, most: int) -> Tensor | None:
        """The features of some images that the build found to be of no listed class, if any can be had."""
        built, found = self.dataset.embedded_by, list[np.ndarray]()
        stored = not backbone or (built and _look(built) == _look(backbone))
        most = most if stored else min(most, len(self.learning) // 2)  # Or they would double the wait.
        with suppress(UserError):  # The work folder, or the images' source, is gone.
            for shard in self.dataset.shards:
                if (wanted := most - sum(map(len, found))) <= 0:
                    break
                rows = self.dataset.decisions(shard).filter(pc.field("reason").isin(_STRANGERS))
                rows = rows.take(hash_uniform(rows["image_id"], "rejects").argsort()[:wanted])
                if stored:
                    ids, features = self.dataset.embedded(shard)
                    found.append(features[columns.rows_of(rows["image_id"], ids)])
                elif backbone and len(rows):
                    contents = zip(rows["image_id"].to_pylist(), self.dataset.read_images(rows), strict=True)
                    found.append(extract.embed(contents, backbone, self.config.images).features.numpy())
        return torch.from_numpy(np.concatenate(found)) if any(map(len, found)) else None

    def contents(self, rows: pd.DataFrame) -> Iterator[tuple[str, bytes | Unreadable]]:
        table = pa.table(
            {
                name: pa.array(rows[name].astype(object), pa.string(), from_pandas=True)
                for name in ("image_id", "path", "digest")
            }
        )
        return zip(rows["image_id"], self.dataset.read_images(table), strict=True)


def _look(backbone: BackboneConfig) -> tuple[str, int, bool]:
    """What decides features, but for the rounding of a number format."""
    return backbone.model, backbone.size, backbone.local_positions and positions.matter_at(backbone.size)


def labels_of(rows: pd.DataFrame) -> Tensor:
    return torch.tensor(rows["label"].to_numpy(int))


def require_all(unreadable: list[tuple[str, str]]) -> None:
    """A dataset's own images were readable when it was built, so one that is not means damage."""
    for name, reason in unreadable[:1]:
        raise UserError(f"Cannot read the image {name!r} ({reason}). Put it back, or build again.")


def _validation(rows: pd.DataFrame, classes: int) -> Tensor:
    """Which rows validate. Every class keeps an image to train on."""
    validates = rows["split"] == "val"
    validates &= ~validates.groupby(rows["label"]).transform("all")
    has_none = ~validates.groupby(rows["label"]).transform("any")
    places = rows[~validates].groupby("label").cumcount()
    is_fifth = (places % 5 == 1).reindex(rows.index, fill_value=False)
    validates |= is_fifth & (has_none | (validates.sum() < max(FEWEST_TO_VALIDATE, classes)))
    return torch.tensor(validates.to_numpy(bool))
