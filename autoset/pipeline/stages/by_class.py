"""What needs all of a class's images in one place: trimming it to a cap, and finding twins."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoset.arrays import columns, geometry, halves, matrices
from autoset.arrays.hashing import Column, hash_uniform, shard_of
from autoset.dataset import places
from autoset.kernels import faiss
from autoset.labelling import twins
from autoset.pipeline.stages.embed import Embedded
from autoset.pipeline.stages.score import Scored
from autoset.workdir.stage import Receipt, Stage, Task

_OF_IMAGE = {
    "image_id": pa.string(),
    "group": pa.string(),
    "features": pa.large_binary(),
    "sketch": pa.large_binary(),
}
_CANDIDATES = pa.schema(_OF_IMAGE | {"label_id": pa.int32(), "marked": pa.bool_()})
OVER = pa.schema({"image_id": pa.string()})
LINKS = pa.schema({"a": pa.string(), "b": pa.string(), "is_sure": pa.bool_()})
"""Keys of `places` that should share a split. The closest twins come first."""
_POOL, _MOST_CLUSTERS = 20, 2000
_ALL_TOGETHER = 50_000
"""Up to this many images, twins are also sought across classes."""


def group_by_class(
    task: Task, shard: int, embedded: Stage[Embedded], scored: Stage[Scored], cut: float
) -> Receipt:
    """Send the pictures that pass the cut to their class's shard."""
    kept = scored.read(shard, "predictions").filter(
        pc.field("veto").is_null() & (pc.field("confidence") >= cut)
    )
    table = embedded.read(shard, "embedded", ["row", *_OF_IMAGE])
    table = table.take(columns.rows_of(kept["row"], table["row"])).drop_columns("row")
    table = columns.with_columns(table, label_id=kept["label_id"], marked=kept["marked"])
    task.send(0, table, _batches(table, scored) % len(embedded), len(embedded))
    return Receipt(pieces=1)


def cap_and_link(
    task: Task, shard: int, candidates: Stage[Receipt], scored: Stage[Scored], caps: Mapping[int, int]
) -> Receipt:
    """Send back the IDs that are over their class's cap, and write `links` between twins, and to groups."""
    table = candidates.received(shard, _CANDIDATES).sort_by("image_id")
    classes = _split(table, table["label_id"].to_numpy()) if caps else ()
    over = pa.concat_tables([OVER.empty_table(), *(_over(part, caps) for part in classes)])
    task.send(0, over, shard_of(over["image_id"], len(candidates)), len(candidates))
    grouped = sure_links(table["image_id"], places.group_keys(table["group"]))
    task.write("links", pa.concat_tables([grouped, *map(_twins, _split(table, _batches(table, scored)))]))
    return Receipt(pieces=1)


def sure_links(a: Column, b: Column) -> pa.Table:
    return pa.table([a, b, pa.repeat(True, len(a))], schema=LINKS).drop_null()


def _batches(table: pa.Table, scored: Stage[Scored]) -> np.ndarray:
    return table["label_id"].to_numpy() * (sum(scored.total.histogram) > _ALL_TOGETHER)


def _split(table: pa.Table, keys: np.ndarray) -> Iterator[pa.Table]:
    return (table.take(rows) for rows in matrices.groups(keys, keys.max(initial=0) + 1) if len(rows))


def _twins(table: pa.Table) -> pa.Table:
    ids, sketches = (
        table["image_id"],
        columns.to_matrix(table["sketch"].fill_null(bytes(twins.SIDE**2)), np.uint8),
    )
    groups = pc.coalesce(places.group_keys(table["group"]), ids)
    found, is_sure = twins.links(
        halves.read(table["features"]),
        sketches.reshape(-1, twins.SIDE, twins.SIDE),
        columns.rows_of(groups, groups),
    )
    return pa.table([*map(ids.take, found.T), is_sure], schema=LINKS)


def _over(members: pa.Table, caps: Mapping[int, int]) -> pa.Table:
    if len(members) <= (cap := caps.get(members["label_id"][0].as_py(), len(members))):
        return OVER.empty_table()
    marked = members["marked"].to_numpy()
    members = members.take(np.lexsort((hash_uniform(members["image_id"], "cap"), ~marked)))
    first = min(int(marked.sum()), cap)
    kept = np.append(
        np.arange(first), first + varied(halves.read(members["features"][first : _POOL * cap]), cap - first)
    )
    return members.select(OVER.names).filter(~np.isin(np.arange(len(members)), kept))


def varied(features: np.ndarray, count: int) -> np.ndarray:
    """`count` rows, taken in turn from clusters, so that a rare look has a place beside the usual ones."""
    if not count:
        return np.zeros(0, int)
    clusters = faiss.Kmeans(
        features.shape[1], min(count, _MOST_CLUSTERS), niter=10, spherical=True, min_points_per_centroid=1
    )
    clusters.train(features)
    cluster = geometry.nearest(clusters.index, features, 1)[1][:, 0]
    order = np.argsort(cluster, kind="stable")
    turn = np.arange(len(order)) - np.searchsorted(cluster[order], cluster[order])
    return order[np.argsort(turn, kind="stable")[:count]]
