"""`autoset diff`: what changed between two datasets, by class."""

from collections.abc import Callable, Iterable, Mapping

import pandas as pd
import pyarrow as pa

from autoset import storage
from autoset.arrays.hashing import shard_of
from autoset.dataset.reader import BuiltDataset

type Parts = Callable[[], Iterable[pa.Table]]
"""Gives a manifest's `image_id` and `label`, in any number of parts."""

COLUMNS = ["before", "after", "added", "removed", "relabelled", "relabelled_away"]
_ROWS_AT_ONCE, _PRINTED = 5_000_000, 15


def diff(old: storage.AnyPath, new: storage.AnyPath) -> pd.DataFrame:
    """A row for each class of either dataset.

    The columns are `label`, its size `before` and `after`, the images `added` and `removed`, those
    `relabelled` to it from another class, and those `relabelled_away` from it.
    """
    first, second = BuiltDataset(old), BuiltDataset(new)
    names = [spec.name for dataset in (second, first) for spec in dataset.classes]
    return compare(labels_of(first), labels_of(second), names, first.record.counts.kept)


def labels_of(dataset: BuiltDataset) -> Parts:
    return lambda: dataset.manifest_parts(["image_id", "label"])


def compare(old: Parts, new: Parts, names: Iterable[str], size: int) -> pd.DataFrame:
    passes, counts = size // _ROWS_AT_ONCE + 1, []
    for number in range(passes):
        sides = (
            pa.concat_tables(p.filter(shard_of(p["image_id"], passes) == number) for p in s())
            for s in (old, new)
        )
        both = next(sides).join(next(sides), "image_id", join_type="full outer", left_suffix="_old")
        counts.append(both.group_by(["label_old", "label"]).aggregate([([], "count_all")]).to_pandas())
    moves = pd.concat(counts, ignore_index=True)
    was, now, count = moves["label_old"], moves["label"], moves["count_all"]
    moved = was.notna() & now.notna() & (was != now)
    sums = was, now, now.where(was.isna()), was.where(now.isna()), now.where(moved), was.where(moved)
    table = pd.DataFrame({name: count.groupby(by).sum() for name, by in zip(COLUMNS, sums, strict=True)})
    labels = pd.Index(dict.fromkeys([*names, *table.index]), name="label")
    return table.reindex(labels).fillna(0).astype(int).reset_index()


def changed(table: pd.DataFrame) -> dict[str, dict[str, int]]:
    """The classes in which anything changed, the most changed first."""
    moves = table.set_index("label")[COLUMNS[2:]]
    total = moves.sum(axis=1)
    return moves.loc[total[total > 0].sort_values(ascending=False, kind="stable").index].to_dict("index")


def describe(classes: Mapping[str, Mapping[str, int]], most: int | None = _PRINTED) -> str:
    if not classes:
        return "0 added, 0 removed, 0 relabelled."
    table = pd.DataFrame.from_dict(dict(classes), "index")
    head = ", ".join(f"{table[name].sum():,} {name}" for name in ("added", "removed", "relabelled"))
    rest = len(table) - len(table[:most])
    return f"{head}.\n{table[:most].to_string()}" + (f"\nand {rest:,} more classes." if rest else "")
