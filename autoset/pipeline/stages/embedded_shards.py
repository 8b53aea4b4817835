"""Reading a shard's distinct, embedded pictures in the form that the models take."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from autoset.arrays import columns, geometry, halves
from autoset.arrays.hashing import hash_uniform
from autoset.inputs import images
from autoset.labelling.clicks import CLICKS, pooled
from autoset.labelling.observations import FOLDS
from autoset.labelling.queries.lexicon import ClickedImages
from autoset.pipeline.stages.dedup import COPIES, Grouped
from autoset.pipeline.stages.embed import Count, Embedded
from autoset.pipeline.stages.ingest import Joined
from autoset.workdir.stage import Receipt, Stage

Marks = Sequence[tuple[str, int, bool]]
"""The image's ID, a class's number, and whether the image is of that class."""

_MOST_QUERIES = 100
"""Per image. The rest add nothing but cost, which grows with the square of an image's terms."""


@dataclass(frozen=True)
class EmbeddedShards:
    """The stages that hold them."""

    joined: Stage[Joined]
    embedded: Stage[Embedded]
    grouped: Stage[Grouped]
    pooled: Stage[Receipt]
    full_size: Stage[Count] | None = None

    def read(self, shard: int, only_sample: bool = False) -> tuple[pa.Table, pa.Table]:
        """The pictures, and their pooled clicks, whose `row` counts within the first table."""
        names = ["image_id", "row", "sampled", "features", *(images.LOCATION.names if only_sample else ())]
        table = self.embedded.read(shard, "embedded", names)
        is_copy = pc.is_in(table["image_id"], self.grouped.received(shard, COPIES)["image_id"])
        table = columns.where(table, pc.and_not(table["features"].is_valid(), is_copy))
        own, moved = self.joined.read(shard, "clicks"), self.pooled.received(shard, CLICKS)
        if only_sample:
            is_marked = pc.is_in(
                table["image_id"],
                pa.array([original for _, original in self.grouped.total.marked], pa.string()),
            )
            table = table.filter(pc.or_(table["sampled"], is_marked))
        full_size = self.full_size.read(shard, "full_size") if self.full_size else table[:0]
        table = table.append_column(
            "full_size", columns.take(full_size["features"], columns.rows_of(table["row"], full_size["row"]))
        )
        return table, _merged(_of(table, own, "row"), _of(table, moved, "image_id"), len(table))


def _of(table: pa.Table, clicks: pa.Table, key: str) -> pa.Table:
    """The clicks of the pictures in `table`, with its row numbers in place of `key`."""
    rows = columns.rows_of(clicks[key], table[key])
    return columns.where(clicks.set_column(0, "row", pa.array(rows)), rows >= 0)


def _merged(own: pa.Table, moved: pa.Table, count: int) -> pa.Table:
    """Pooling and sorting text is slow, so only pictures with copies or too many queries go through it."""
    rows = own["row"].to_numpy()
    is_changed = np.bincount(rows, minlength=count) > _MOST_QUERIES
    is_changed[moved["row"].to_numpy()] = True
    changed = pa.concat_tables([own.filter(is_changed[rows]), moved])
    return pa.concat_tables([own.filter(~is_changed[rows]), _strongest(pooled(changed, "row"))])


def _strongest(clicks: pa.Table) -> pa.Table:
    sizes = [name for name in ("weight", "clicks", "expected") if name in clicks.column_names]
    clicks = clicks.sort_by(
        [("row", "ascending"), *((n, "descending") for n in sizes), ("query", "ascending")]
    )
    rows = clicks["row"].to_numpy()
    return clicks.filter(np.arange(len(rows)) - np.searchsorted(rows, rows) < _MOST_QUERIES)


def part(table: pa.Table, clicks: pa.Table, rows: np.ndarray) -> tuple[pa.Table, pa.Table]:
    """Some `rows` of the pictures, with their clicks."""
    return table.take(rows), _of(pa.table({"row": rows}), clicks, "row")


def shift(table: pa.Table) -> np.ndarray:
    """How a full-size look changes features on average. That is about size, not about what is shown."""
    first, full_size = (halves.read(c) for c in table.select(["features", "full_size"]).drop_null().columns)
    return (full_size - first).sum(0) / (len(first) + 1)


def features(table: pa.Table, usual_shift: np.ndarray | None) -> np.ndarray:
    """Each picture's features, blended with those of the full-size look if it had one."""
    blend = halves.read(table["features"])
    if usual_shift is not None and len(usual_shift) and table["full_size"].null_count < len(table):
        rows = table["full_size"].is_valid().to_numpy(zero_copy_only=False)
        full_size = halves.read(table["full_size"].drop_null()) - usual_shift
        blend[rows] = geometry.unit(blend[rows] + 3 * full_size)
    return blend


def batch(
    table: pa.Table, clicks: pa.Table, marks: Marks, classes: int, usual_shift: np.ndarray | None = None
) -> ClickedImages:
    rows = columns.rows_of(pa.array([mark[0] for mark in marks], pa.string()), table["image_id"])
    right, wrong = np.full(len(table), -1), sparse.dok_array((len(table), classes), dtype=np.float32)
    for row, (_, label, is_right) in zip(rows, marks, strict=True):
        if row >= 0:
            wrong[row, label] = not is_right
            right[row] = label if is_right else -1 if right[row] == label else right[row]
    # Not by group: a class that is one product would be left with nothing to be judged against.
    folds = (hash_uniform(table["image_id"], "fold") * FOLDS).astype(int)
    return ClickedImages(features(table, usual_shift), folds, clicks, right, wrong.tocsr())
