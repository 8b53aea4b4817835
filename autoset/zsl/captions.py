"""The texts that a text encoder learns from: a table of captions, or the queries of the click log."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd
import torch

from autoset import storage
from autoset.dataset.reader import BuiltDataset
from autoset.errors import UserError, suggest
from autoset.inputs.queries import normalise_one
from autoset.inputs.tables import ID
from autoset.inputs.tables.columns import usual
from autoset.inputs.tables.fields import read_fields
from autoset.models.cnn_rnn import Pairs
from autoset.zsl.class_table import CLASS

_FIELDS = {"class": CLASS, "caption": usual("caption captions", "description sentence text"), "image_id": ID}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Captions:
    source: str
    of_images: dict[str, list[str]]
    of_classes: dict[str, list[str]]
    """By normalised name. They serve for each image of the class that has none of its own."""
    names: dict[str, str]
    """Those names as they were spelled."""
    rare_below: int = 1
    """A word that goes with fewer images stays out of the vocabulary."""

    @classmethod
    def read(cls, source: storage.AnyPath, image_ids: Iterable[str] = ()) -> Captions:
        """A row is about its image, if that is one of `image_ids`, and otherwise about its class."""
        table = read_fields(source, _FIELDS, required=["caption"])
        # Numbers are no captions either: they come from a table of attributes.
        blank = table["caption"].map(lambda caption: not any(map(str.isalpha, caption)))
        for_image = table["image_id"].isin(set(image_ids)) & ~blank
        for_class = (table["class"] != "") & ~for_image & ~blank
        if not (for_image | for_class).any():
            raise UserError(f"Each caption in {source} needs a `class`, or an `image_id` of the dataset.")
        if unused := int((~for_image & ~for_class).sum()):
            log.warning("Not using %d rows of %s: no caption, or no class or kept image.", unused, source)
        images, classes = table[for_image], table[for_class]
        keys = classes["class"].map(normalise_one)
        return cls(
            str(source),
            images.groupby("image_id")["caption"].agg(list).to_dict(),
            classes.groupby(keys, sort=False)["caption"].agg(list).to_dict(),
            classes.groupby(keys, sort=False)["class"].first().to_dict(),
        )

    @classmethod
    def of_queries(cls, dataset: BuiltDataset, image_ids: Iterable[str], rare_below: int) -> Captions:
        """A query is listed once more for each doubling of its clicks."""
        wanted, found = set(image_ids), defaultdict[str, list[str]](list)
        for shard in dataset.shards:
            clicks = dataset.clicks(shard)
            ids = dataset.decisions(shard, ["image_id"])["image_id"].take(clicks["row"])
            table = clicks.append_column("image_id", ids).to_pandas()
            for row in table[table["image_id"].isin(wanted)].itertuples():
                found[row.image_id] += [row.query] * max(1, int(row.clicks).bit_length())
        return cls("the log", dict(found), {}, {}, rare_below)

    def describe(self, names: Sequence[str], rows: pd.DataFrame) -> list[list[str]]:
        """All the captions of each class, and of its images among `rows` of `image_id` and `label`."""
        texts = [list(self.of_classes.get(normalise_one(name), [])) for name in names]
        for image_id, label in zip(rows["image_id"], rows["label"], strict=True):
            texts[label] += self.of_images.get(image_id, [])
        if missing := [name for name, found in zip(names, texts, strict=True) if not found]:
            raise UserError(
                f"{self.source} has no caption for {len(missing)} of the classes, such as {missing[0]!r}. "
                f"Add rows with `class` and `caption`.{suggest(missing[0], self.names.values())}"
            )
        if extra := len(self.names.keys() - map(normalise_one, names)):
            log.warning("Not using the captions of %d classes in %s: not listed.", extra, self.source)
        return texts

    def pair(self, rows: pd.DataFrame, names: Sequence[str]) -> Pairs:
        """The texts of each of `rows`. A row may have none."""
        numbers: dict[str, int] = {}
        choices: list[int] = []

        def add(texts: Sequence[str]) -> tuple[int, int]:
            choices.extend(numbers.setdefault(text, len(numbers)) for text in texts)
            return len(choices) - len(texts), len(texts)

        shared = {n: add(self.of_classes.get(normalise_one(names[n]), [])) for n in rows["label"].unique()}
        spans = [
            add(self.of_images[image_id]) if image_id in self.of_images else shared[label]
            for image_id, label in zip(rows["image_id"], rows["label"], strict=True)
        ]
        return Pairs(list(numbers), torch.tensor(choices), *torch.tensor(spans).T)
