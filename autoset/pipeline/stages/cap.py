"""Caps: trimming a class to a size while keeping its variety."""

from collections.abc import Mapping

import faiss
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoset.arrays import columns, geometry
from autoset.arrays.hashing import hash_uniform, shard_of
from autoset.pipeline.stages.embed import Embedded
from autoset.pipeline.stages.score import Scored
from autoset.workdir.stage import Receipt, Stage, Task

_CANDIDATES = pa.schema(
    {"label_id": pa.int32(), "image_id": pa.string(), "marked": pa.bool_(), "features": pa.large_binary()}
)
OVER = pa.schema({"image_id": pa.string()})
_POOL, _MOST_CLUSTERS = 20, 2000


def group_by_class(
    task: Task,
    shard: int,
    embedded: Stage[Embedded],
    scored: Stage[Scored],
    cut: float,
    caps: Mapping[int, int],
) -> Receipt:
    """Send the pictures that pass the cut to their class's shard."""
    passes = (
        pc.field("veto").is_null() & (pc.field("confidence") >= cut) & pc.field("label_id").isin(list(caps))
    )
    kept, table = (
        scored.read(shard, "predictions").filter(passes),
        embedded.read(shard, "embedded", ["image_id", "row", "features"]),
    )
    table = table.take(columns.rows_of(kept["row"], table["row"]))
    candidates = pa.table(
        [kept["label_id"], table["image_id"], kept["marked"], table["features"]], schema=_CANDIDATES
    )
    task.send(0, candidates, kept["label_id"].to_numpy() % len(embedded), len(embedded))
    return Receipt(pieces=1)


def apply_cap(task: Task, shard: int, candidates: Stage[Receipt], caps: Mapping[int, int]) -> Receipt:
    """Send back the IDs that are over their class's cap."""
    table, over = candidates.received(shard, _CANDIDATES), [OVER.empty_table()]
    for label in pc.unique(table["label_id"]).to_pylist():
        members = table.filter(pc.field("label_id") == label)
        if len(members) > caps[label]:
            marked = members["marked"].to_numpy()
            members = members.take(np.lexsort((hash_uniform(members["image_id"], "cap"), ~marked)))
            first = min(int(marked.sum()), caps[label])
            pool = columns.to_matrix(members["features"][first : _POOL * caps[label]], np.float16).astype(
                np.float32
            )
            kept = np.append(np.arange(first), first + varied(pool, caps[label] - first))
            over.append(members.select(OVER.names).filter(~np.isin(np.arange(len(members)), kept)))
    dropped = pa.concat_tables(over)
    task.send(0, dropped, shard_of(dropped["image_id"], len(candidates)), len(candidates))
    return Receipt(pieces=1)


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
