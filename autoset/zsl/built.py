"""A zero-shot problem from a dataset that `autoset build` made."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import torch

from autoset import storage
from autoset.config import Config
from autoset.config.backbone import BackboneConfig
from autoset.dataset.pytorch import ImageDataset
from autoset.dataset.reader import BuiltDataset
from autoset.errors import UserError, suggest
from autoset.features import extract
from autoset.inputs import classes as class_lists
from autoset.inputs.classes import ClassSpec
from autoset.inputs.images import load_all
from autoset.inputs.queries import normalise_one
from autoset.models.examples import Examples
from autoset.models.zsl import PIXEL_METHODS
from autoset.models.zsl.image_gan import SIDE
from autoset.models.zsl.problem import Pictured
from autoset.zsl import encoding, semantics, vision_language
from autoset.zsl.captions import Captions
from autoset.zsl.data import ZslData, check_classes

Unseen = storage.AnyPath | Sequence[str] | None
FEWEST_SHOWN = 5
"""Images of a class that the vision-language model sees, so that folds within folds still hold some out."""

log = logging.getLogger(__name__)


class Mined:
    """A dataset's rows, with the seen classes numbered first, and what methods learn from them."""

    def __init__(
        self, folder: storage.AnyPath, config: Config, unseen: Unseen, keep_test_split: bool = True
    ) -> None:
        self.dataset, self.config = BuiltDataset(folder), config
        rows = self.dataset.manifest(["image_id", "label", "split"]).to_pandas()
        rows["trains"] = (rows["split"] != "test") | (not keep_test_split)
        seen, others = _divide(self.dataset.classes, set(rows["label"][rows["trains"]]), unseen)
        self.seen, self.classes = len(seen), seen + others
        self.names = [spec.name for spec in self.classes]
        rows["label"] = rows["label"].map({name: number for number, name in enumerate(self.names)})
        rows["trains"] &= rows["label"] < self.seen
        self.rows = rows
        # A build from ready-made features has no backbone, unless the user names one now.
        has_backbone = self.dataset.embedded_by or config.backbone.model_fields_set
        self.backbone = extract.backbone(self.dataset.config.backbone, config) if has_backbone else None
        self.counts: Counter[str] = Counter()
        self.training = self.sample(rows[rows["trains"]])

    def sample(self, rows: pd.DataFrame, each: int | None = None) -> pd.DataFrame:
        # By a hash of the ID, so that the choice does not follow the manifest's order.
        shuffled = rows.iloc[pd.util.hash_pandas_object(rows["image_id"], index=False).to_numpy().argsort()]
        kept = shuffled.groupby("label").head(each or self.config.zsl.max_images)
        self.counts["over_max_images"] += len(rows) - len(kept)
        return kept

    def examples(self, rows: pd.DataFrame) -> Examples:
        features = self.dataset.features(rows["image_id"].tolist(), self.backbone)
        return Examples(torch.tensor(features), torch.tensor(rows["label"].to_numpy(int)))

    def shown(self, rows: pd.DataFrame, model: BackboneConfig, each: int) -> Examples:
        """With `model`'s features appended for the first `each` rows of a class, and zeros for the rest."""
        chosen = (rows.groupby("label").cumcount() < each).to_numpy()
        features = self.dataset.features(rows["image_id"][chosen].tolist(), model)
        appended = np.zeros((len(rows), features.shape[1]), np.float32)
        appended[chosen] = features
        examples = self.examples(rows)
        return Examples(torch.cat([examples.features, torch.from_numpy(appended)], 1), examples.labels)

    def pictured(self, rows: pd.DataFrame) -> Pictured:
        images = ImageDataset(self.dataset.folder, None, lambda image: image.resize((SIDE, SIDE)), SIDE)
        places = pd.Index(images.image_ids.to_pylist()).get_indexer(rows["image_id"])
        pixels = np.stack([images[place][0] for place in places])
        examples = self.examples(rows)
        return Pictured(examples.features, examples.labels, torch.from_numpy(pixels))

    def captions(self, source: storage.AnyPath | None) -> Captions:
        """From a table, or else the training images' queries."""
        if source is None:
            return Captions.of_queries(self.dataset, self.training["image_id"], self.config.rare_below)
        return Captions.read(source, self.rows["image_id"])


def read(
    folder: str,
    config: Config,
    unseen: Unseen,
    semantics_source: storage.AnyPath | None,
    test: storage.AnyPath | None,
    unlabelled: storage.AnyPath | None,
    by_name: bool,
) -> ZslData:
    """Only rows of seen classes train. Without `test`, the test split and the unseen classes' rows test."""
    mined = Mined(folder, config, unseen, keep_test_split=test is None)
    rows, names, backbone, counts = mined.rows, mined.names, mined.backbone, mined.counts
    check_classes(mined.seen, len(names) - mined.seen)
    if config.zsl.method == "drawn-images" and not backbone:
        raise UserError("drawn-images needs a backbone to look at its pictures. Set backbone.model.")
    load: Callable[[pd.DataFrame], Examples]
    load = mined.pictured if config.zsl.method in PIXEL_METHODS else mined.examples
    each = max(FEWEST_SHOWN, config.zsl.default.shown // mined.seen)
    if config.text_encoder.tokens:
        meanings, train = _with_encoder(mined, semantics_source, load)
    else:
        meanings = semantics.read(
            semantics_source,
            mined.classes,
            config.text_model,
            lambda: vision_language.choose(mined.dataset, config) if by_name and backbone else None,
        )
        if meanings.vision_language:
            load = partial(mined.shown, model=meanings.vision_language, each=each)
        train = load(mined.training)
    second = meanings.vision_language

    def outside(source: storage.AnyPath, role: str) -> extract.Photos:
        if backbone:
            found = _embed(storage.absolute(source), [backbone, second] if second else [backbone], config)
        elif not os.fspath(source).endswith(".parquet"):
            raise UserError(
                f"The dataset was built from --features, so --{role} must be such a .parquet too."
            )
        elif (found := extract.read_features(source)).features.shape[1] != train.features.shape[1]:
            raise UserError(f"The embeddings in {source} must have {train.features.shape[1]} numbers each.")
        counts[f"{role}_unreadable"] = len(found.unreadable)
        return found

    if test is None and rows["trains"].all():
        tested = train[train.labels < 0]
    elif test is None and second:
        tested = mined.shown(mined.sample(rows[~rows["trains"]], each), second, each)
    elif test is None:
        tested = mined.examples(mined.sample(rows[~rows["trains"]]))
    else:
        found = outside(test, "test")
        labels = extract.class_numbers(found.names, names)
        tested = Examples(found.features, labels)[labels >= 0]
        counts["test_of_no_listed_class"] = len(found.names) - len(tested)
        counts["unused_of_unseen_classes"] = int((~rows["trains"]).sum())
    pool = None if unlabelled is None else outside(unlabelled, "unlabelled").features
    return ZslData(names, mined.seen, meanings, train, tested, None, pool, backbone, dict(counts))


def _embed(source: str, backbones: list[BackboneConfig], config: Config) -> extract.Photos:
    """With the features of all `backbones` side by side."""
    found = [extract.embed(load_all(source, config.images), model, config.images) for model in backbones]
    if found[0].names != found[-1].names:
        raise UserError(f"The photos in {source} changed while they were being read. Try again.")
    return replace(found[0], features=torch.cat([photos.features for photos in found], 1))


def _with_encoder(
    mined: Mined, source: storage.AnyPath | None, load: Callable[[pd.DataFrame], Examples]
) -> tuple[semantics.Semantics, Examples]:
    """Class vectors from a text encoder, and the examples that it was trained on."""
    if source is None or source == "names":
        given = mined.captions(None)
        texts = [[text] for text in semantics.listed(source, mined.classes).texts(mined.names)]
    else:
        given, rows = mined.captions(source), mined.rows
        # What is said of a seen class's test images must not shape its vector.
        texts = given.describe(mined.names, rows[rows["trains"] | (rows["label"] >= mined.seen)])
    train = load(mined.training)
    pairs = given.pair(mined.training, mined.names)
    encoder = encoding.learn(train, pairs, given.rare_below, mined.config, mined.counts)
    return semantics.Semantics(encoder.of_classes(texts, mined.seen), encoder=encoder), train


def _divide(
    classes: Sequence[ClassSpec], with_images: set[str], unseen: Unseen
) -> tuple[list[ClassSpec], list[ClassSpec]]:
    """The seen classes and the unseen ones."""
    named = {normalise_one(spec.name): spec for spec in ([] if unseen is None else class_lists.read(unseen))}
    seen, others = [], []
    for spec in classes:
        if given := named.pop(normalise_one(spec.name), None):
            others.append(spec.model_copy(update={"description": given.description or spec.description}))
        elif spec.name in with_images:
            seen.append(spec)
        else:
            log.warning("The class %r has no training images, so it is unseen.", spec.name)
            others.append(spec)
    for spec in named.values():
        hint = suggest(spec.name, (known.name for known in classes))
        log.warning("The unseen class %r is not in the dataset, so it is added.%s", spec.name, hint)
    return seen, [*others, *named.values()]
