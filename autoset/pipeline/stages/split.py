"""Splits: an image keeps the place that it had, and a new one joins its copies, twins and group."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from autoset import storage
from autoset.arrays import columns
from autoset.arrays.hashing import digest, hash_uniform, shard_of
from autoset.dataset import places
from autoset.dataset.places import PLACES
from autoset.labelling import copies
from autoset.pipeline.stages.by_class import sure_links
from autoset.pipeline.stages.dedup import Grouped
from autoset.workdir.stage import Receipt, Stage, Task

_SENT = PLACES.append(pa.field("is_own", pa.bool_()))


@dataclass(frozen=True)
class Memory:
    """The places that earlier builds left in a dataset's folder."""

    version: str
    out: str = field(repr=False)


def notes(out: str, basis: str) -> dict[str, str]:
    """`basis` names all else that the decisions depend on. If it is the last build's, so is the memory."""
    if places.note(out, "basis") == basis:
        return {"basis": basis, "memory": places.note(out, "memory") or ""}
    last = storage.info(f"{out}/{places.FILE}"), storage.info(f"{out}/manifest.parquet")
    known = [(out, entry.size, entry.mtime_ns) for entry in last if entry.is_file]
    return {"basis": basis, "memory": digest(repr(known).encode())}


def place_families(task: Task, linked: Stage[Receipt], grouped: Stage[Grouped], memory: Memory) -> Receipt:
    """Send each image its own place, if it had one, and that of its family: its copies, twins and group.

    Memory follows the number of images that have a family.
    """
    shards, same = len(linked), grouped.read(0, "copies")
    edges = pa.concat_tables([sure_links(*same.columns), *(linked.read(n, "links") for n in range(shards))])
    keys = pc.unique(pa.chunked_array(edges["a"].chunks + edges["b"].chunks, pa.string()))
    links = np.stack([columns.rows_of(end, keys) for end in edges.columns[:2]], 1)
    had, pieces = np.full(len(keys), np.nan), 0

    def send(table: pa.Table, is_own: bool) -> None:
        nonlocal pieces
        table = table.append_column("is_own", pa.repeat(is_own, len(table)))
        task.send(pieces, table, shard_of(table["key"], shards), shards)
        pieces += 1

    for table in places.remembered(memory.out):
        rows = columns.rows_of(table["key"], keys)
        np.fmax.at(had, rows[rows >= 0], table["place"].to_numpy()[rows >= 0])
        send(table, is_own=True)
    # A new family's place is drawn by a group if it has one, and never by a dropped copy.
    rank = 2 * (columns.rows_of(keys, same["image_id"]) >= 0) - np.asarray(places.is_group(keys))
    anchors = np.argsort(rank + hash_uniform(keys, "anchor"))
    place = _settled(links, edges["is_sure"].to_numpy(), had, places.drawn(keys), anchors)
    send(pa.table([keys, place], schema=PLACES), is_own=False)
    return Receipt(pieces=pieces)


def _settled(
    links: np.ndarray, is_sure: np.ndarray, had: np.ndarray, drawn: np.ndarray, anchors: np.ndarray
) -> np.ndarray:
    """A place for each key. `had` is NaN for a new one, and the first of `anchors` draws for a new family.

    Keys that are surely linked take the highest place that any had, the furthest from the test split.
    A doubtful link only places what is new: as a dataset grows, such links would wear its test split away.
    """
    part, place = copies.originals(links[is_sure], len(had)), np.full(len(had), np.nan)
    np.fmax.at(place, part, had)
    ends, others = part[links[~is_sure]].ravel(), part[links[~is_sure, ::-1]].ravel()
    while (reached := np.isnan(place[ends]) & ~np.isnan(place[others])).any():
        placed, closest = np.unique(ends[reached], return_index=True)
        place[placed] = place[others[reached][closest]]
    family = copies.originals(links, len(had))
    fresh = pd.Series(drawn).iloc[anchors].groupby(family[anchors]).transform("first").sort_index()
    return np.where(np.isnan(place[part]), fresh, place[part])


def places_of(table: pa.Table, shard: int, placed: Stage[Receipt]) -> tuple[np.ndarray, np.ndarray, pa.Table]:
    """The place of each of a shard's images, that of its family, and the places to go on remembering."""
    sent, ids = placed.received(shard, _SENT), table["image_id"]
    own, families = sent.filter(sent["is_own"]), sent.filter(pc.invert(sent["is_own"]))
    had, of_family = (columns.take(t["place"], columns.rows_of(ids, t["key"])) for t in (own, families))
    place = pc.coalesce(had, of_family, pa.array(places.drawn(ids)))
    return place.to_numpy(), pc.coalesce(of_family, place).to_numpy(), own.select(PLACES.names)
