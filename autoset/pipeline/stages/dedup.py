"""Dedup: each set of copies becomes one image, the largest, with the clicks and marks of them all."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from autoset.arrays import columns
from autoset.arrays.hashing import shard_of
from autoset.config.images import ImagesConfig
from autoset.labelling import copies
from autoset.pipeline.stages.embed import KEYS, Embedded
from autoset.pipeline.stages.ingest import Joined
from autoset.pipeline.stages.same_picture import confirmed
from autoset.workdir.stage import Receipt, Stage, Task

COPIES = pa.schema({"image_id": pa.string(), "original": pa.string()})


class Grouped(Receipt, frozen=True):
    copies: int
    marked: tuple[tuple[str, str], ...]
    """Each marked copy with its original."""


def find_copies(task: Task, shard: int, embedded: Stage[Embedded], limits: ImagesConfig | None) -> Receipt:
    """Write `links`, in which row 2n is a copy of row 2n + 1. Without `limits`, the features were given."""
    table, links = embedded.received(shard, KEYS), np.zeros((0, 2), int)
    table = table.filter(pd.Index(table["key"].to_numpy()).duplicated(keep=False))
    if len(table):
        order = pc.sort_indices(table["image_id"]).to_numpy()
        signatures = columns.to_matrix(table["signature"], np.int8)[order]
        links = order[copies.pairs(table["key"].to_numpy()[order], signatures, strict=limits is None)]
        # Several bands find one pair, and one file may have many IDs. Each pair of files is opened once.
        name = "content" if limits else "image_id"
        files = columns.rows_of(table[name], table[name])[links]
        if limits:
            distinct, which = np.unique(np.sort(files, axis=1), axis=0, return_inverse=True)
            same = distinct[:, 0] == distinct[:, 1]
            same[~same] = confirmed(table, distinct[~same], limits)
            links = links[same[which]]
        else:
            links = np.unique(files, axis=0)
    task.write("links", _to_originals(table.select(["image_id", "pixels"]).take(links.ravel())))
    return Receipt()


def group_copies(task: Task, found: Stage[Receipt], marked: Sequence[str]) -> Grouped:
    """Send each copy's original to the copy's shard. Memory follows the number of copies."""
    held: list[pa.Table] = []
    for shard in range(len(found)):
        held.append(found.read(shard, "links"))
        # Several shards find the same link. Merging only when the pile has doubled keeps the work linear.
        if sum(map(len, held)) > 2 * len(held[0]):
            held = [_to_originals(pa.concat_tables(held))]
    ids = _to_originals(pa.concat_tables(held))["image_id"]
    table = pa.table([ids[::2], ids[1::2]], schema=COPIES)
    task.write("copies", table)
    task.send(0, table, shard_of(table["image_id"], len(found)), len(found))
    moved = table.filter(pc.is_in(table["image_id"], pa.array(marked, pa.string())))
    return Grouped(pieces=1, copies=len(table), marked=tuple(zip(*moved.to_pydict().values(), strict=True)))


def pool_clicks(task: Task, shard: int, joined: Stage[Joined], grouped: Stage[Grouped]) -> Receipt:
    """Send each copy's clicks to its original."""
    ids, clicks = joined.read(shard, "images", ["image_id"])["image_id"], joined.read(shard, "clicks")
    table = grouped.received(shard, COPIES)
    originals = columns.take(table["original"], columns.rows_of(ids, table["image_id"]))
    moved = clicks.set_column(0, "image_id", originals.take(clicks["row"]))
    moved = moved.filter(moved["image_id"].is_valid())
    task.send(0, moved, shard_of(moved["image_id"], len(joined)), len(joined))
    return Receipt(pieces=1)


def _to_originals(links: pa.Table) -> pa.Table:
    """The same sets of copies with the fewest links: one from each copy to the largest image of its set."""
    ranked = links.group_by("image_id", use_threads=False).aggregate([("pixels", "max")])
    ranked = ranked.rename_columns(links.column_names).sort_by(
        [("pixels", "descending"), ("image_id", "ascending")]
    )
    first = copies.originals(
        columns.rows_of(links["image_id"], ranked["image_id"]).reshape(-1, 2), len(ranked)
    )
    rows = np.flatnonzero(first != np.arange(len(ranked)))
    return ranked.take(np.c_[rows, first[rows]].ravel())
