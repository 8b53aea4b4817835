"""A truth file, and how the kept labels compare with it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from autoset import storage
from autoset.dataset.reader import BuiltDataset
from autoset.errors import UserError
from autoset.inputs.classes import class_numbers
from autoset.inputs.tables import ID, LOCATION
from autoset.inputs.tables.columns import usual
from autoset.inputs.tables.fields import read_fields

_FIELDS = {
    "image_id": ID + LOCATION,
    "label": usual("true_label truth ground_truth", "label label_name class class_name category"),
    "original": usual("original"),
}
NO_CLASS = -1


@dataclass(frozen=True)
class Accuracy:
    """Shares from 0 to 1, among the images that are in both the log and the truth file."""

    precision: float
    recall: float
    f1: float
    precision_by_class: dict[str, float]
    counts: dict[str, int]


def read(source: storage.AnyPath, classes: Sequence[str]) -> pd.DataFrame:
    """By `image_id`: `label_id` or NO_CLASS, whether the label is `unlisted`, and the `original`."""
    rows = read_fields(source, _FIELDS, required=("image_id", "label"))
    labels = rows["label"].map(class_numbers(rows["label"].unique(), classes))
    if labels.isna().all():
        raise UserError(
            f"No label in {source} is a class. It has {list(rows['label'].unique()[:3])}, "
            f"and the dataset has {list(classes[:3])}. Write the names of the classes."
        )
    rows["label_id"] = labels.fillna(NO_CLASS).astype(int)
    rows["unlisted"] = labels.isna() & (rows["label"] != "")
    rows["original"] = rows["original"].where(rows["original"] != "", rows["image_id"])
    rows = rows.drop_duplicates(["image_id", "label_id"])
    for image_id in rows["image_id"][rows["image_id"].duplicated()]:
        raise UserError(f"{source} gives {image_id!r} two different labels. Keep one.")
    return rows.set_index("image_id")[["label_id", "unlisted", "original"]]


def score(dataset: BuiltDataset, truth: pd.DataFrame) -> Accuracy:
    """For recall, a picture and its copies count once."""
    found = []
    for shard in dataset.shards:
        decided = dataset.decisions(shard, ["image_id", "label_id", "reason", "original"]).to_pandas()
        decided["kept_as"] = decided["label_id"].where(decided["reason"].isna())
        decided["picture"] = decided["original"].fillna(decided["image_id"])
        found.append(decided[["image_id", "kept_as", "picture"]].join(truth, "image_id", how="inner"))
    rows = pd.concat(found)
    kept = rows[rows["kept_as"].notna()]
    if kept.empty:
        raise UserError(
            f"No kept image is in the truth file, whose IDs are like {truth.index[0]!r}. Use the log's."
        )
    if (truth["original"] != truth.index).any():
        rows["picture"] = rows["original"]
    right = kept["kept_as"] == kept["label_id"]
    wanted = rows["picture"][rows["label_id"] != NO_CLASS].nunique()
    precision = float(right.mean())
    recall = rows["picture"][rows["kept_as"] == rows["label_id"]].nunique() / max(wanted, 1)
    by_class = right.groupby(kept["kept_as"].to_numpy(np.int64)).mean()
    return Accuracy(
        precision,
        recall,
        2 * precision * recall / (precision + recall or 1),
        {dataset.classes[label].name: share for label, share in by_class.items()},
        {
            "kept_with_truth": len(kept),
            "kept_without_truth": dataset.record.counts.kept - len(kept),
            "truth_not_in_log": len(truth) - len(rows),
            "truth_of_unlisted_class": int(rows["unlisted"].sum()),
        },
    )
