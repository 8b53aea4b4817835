"""The build's side of an evaluation: its images under raw, cleaned and true labels, and their diversity."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from autoset.arrays.hashing import shard_of
from autoset.arrays.sampling import per_class
from autoset.dataset import places
from autoset.dataset.reader import BuiltDataset
from autoset.evaluation import diversity
from autoset.evaluation.classifier import Labelled
from autoset.evaluation.truth import NO_CLASS
from autoset.inputs import images
from autoset.labelling.queries import lexicon

MOST_IMAGES = 100_000
"""In one training set. The classes share them equally."""


@dataclass(frozen=True)
class MinedSplits:
    """Both are by kind of label: raw, cleaned, and true if there is a truth file."""

    train: dict[str, Labelled]
    test: dict[str, Labelled]


def most_per_class(dataset: BuiltDataset) -> int:
    return max(MOST_IMAGES // len(dataset.classes), 20)


def read(dataset: BuiltDataset, truth: pd.DataFrame | None, counts: Counter[str]) -> MinedSplits:
    """A raw label is the most clicked class name, with its plurals and typos. Copies count once."""
    queries = dataset.clicks(0)["query"].combine_chunks()
    names = lexicon.from_names(dataset.classes, lexicon.count_words(queries))
    samples: dict[tuple[str, bool], pa.Table] = {}
    for shard in dataset.shards:
        table = dataset.decisions(shard, ["image_id", "group", "label_id", "reason", "original", "split"])
        ids = table["image_id"]
        kinds = {
            "raw": names.clicked_class(dataset.clicks(shard), len(table)),
            "cleaned": pc.if_else(table["reason"].is_null(), table["label_id"], NO_CLASS).to_numpy(),
        }
        if truth is not None:
            kinds["true"] = truth["label_id"].reindex(ids.to_pandas(), fill_value=NO_CLASS).to_numpy()
        distinct = table["original"].is_null().to_numpy()
        embedded = pc.is_in(ids, dataset.embedded_column(shard, "features")["image_id"]).to_numpy()
        # The draw of the splits, so that dropped images are held out in the same way as kept ones.
        drawn = places.drawn(pc.coalesce(table["group"], ids)) < dataset.config.test_share
        held_out = pc.coalesce(pc.equal(table["split"], "test"), pa.array(drawn)).to_numpy()
        for kind, labels in kinds.items():
            labelled = distinct & (labels != NO_CLASS)
            counts[f"{kind}_without_features"] += int((labelled & ~embedded).sum())
            counts[f"{kind}_beyond_sample"] += int((labelled & embedded).sum())
            for tests in False, True:
                part = pa.table({"image_id": ids, "label": labels})
                part = part.filter(labelled & embedded & (held_out == tests))
                parts = [samples.get((kind, tests), part[:0]), part]
                samples[kind, tests] = per_class(parts, "label", most_per_class(dataset))
    mined = MinedSplits({}, {})
    for (kind, tests), table in samples.items():
        counts[f"{kind}_beyond_sample"] -= len(table)
        if len(table):
            features = dataset.features(table["image_id"].to_pylist(), None)
            (mined.test if tests else mined.train)[kind] = Labelled(features, table["label"].to_numpy())
    return mined


def means(dataset: BuiltDataset, counts: Counter[str]) -> diversity.Means:
    """Of as many images as three quarters of the classes have."""
    sizes = [entry.kept for entry in dataset.record.classes if entry.kept]
    found = diversity.Means(min(diversity.MOST_IMAGES, int(np.quantile(sizes, 0.25))))
    sample = per_class(dataset.manifest_parts(["image_id", "label_id", "path"]), "label_id", found.count)
    shards = shard_of(sample["image_id"], len(dataset.shards))
    for shard in np.unique(shards):
        rows = sample.filter(shards == shard)
        for label, content in zip(rows["label_id"].to_pylist(), dataset.read_images(rows), strict=True):
            try:
                found.add(label, images.decode(content, diversity.SIZE, dataset.config.images).image)
            except images.Unreadable:
                counts["unreadable_for_diversity"] += 1
    return found
