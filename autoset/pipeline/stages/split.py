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
    """Send each image its own place, if it had one, and that of its family. Write `groups`, for all shards.

    A family that had places takes the highest, which is the furthest from the test split.
    """
    shards, twins = len(linked), pa.concat_tables(linked.read(n, "twins") for n in range(len(linked)))
    same, ids, groups = grouped.read(0, "copies"), twins["image_id"], places.group_keys(twins["group"])
    pairs = [(ids[::2], ids[1::2]), (ids, groups), (same["image_id"], same["original"])]
    edges = pa.concat_tables(pa.table(list(pair), ["a", "b"]) for pair in pairs).drop_null()
    keys = pc.unique(pa.chunked_array(edges["a"].chunks + edges["b"].chunks, pa.string()))
    links = np.stack([columns.rows_of(end, keys) for end in edges.columns], 1)
    had, pieces, known_groups = np.full(len(keys), np.nan), 0, [PLACES.empty_table()]

    def send(table: pa.Table, is_own: bool) -> None:
        nonlocal pieces
        is_group = pc.starts_with(table["key"], " ")
        known_groups.append(table.filter(is_group))
        table = table.filter(pc.invert(is_group))
        table = table.append_column("is_own", pa.repeat(is_own, len(table)))
        task.send(pieces, table, shard_of(table["key"], shards), shards)
        pieces += 1

    for table in places.remembered(memory.out):
        rows = columns.rows_of(table["key"], keys)
        np.fmax.at(had, rows[rows >= 0], table["place"].to_numpy()[rows >= 0])
        moved = table["place"].to_numpy() != places.drawn(table["key"])
        send(table.filter(moved | ~pc.starts_with(table["key"], " ").to_numpy()), is_own=True)
    members = pd.DataFrame(
        {"family": copies.originals(links, len(keys)), "had": had, "drawn": places.drawn(keys)}
    )
    # A dropped copy has no say, so a picture's place does not depend on which of its copies are in the log.
    members["say"] = hash_uniform(keys, "anchor") + (columns.rows_of(keys, same["image_id"]) >= 0)
    families = members.sort_values("say").groupby("family")
    place = families.had.transform("max").fillna(families.drawn.transform("first")).sort_index().to_numpy()
    # Without twins or an earlier place, an original stays with its group.
    decisive = ~np.isnan(had) | (columns.rows_of(keys, ids) >= 0)
    matters = members.family.isin(members.family[decisive])
    send(pa.table([keys, place], schema=PLACES).filter(matters.to_numpy()), is_own=False)
    task.write("groups", pa.concat_tables(known_groups[::-1]))
    return Receipt(pieces=pieces)


def places_of(table: pa.Table, shard: int, placed: Stage[Receipt]) -> tuple[np.ndarray, np.ndarray, pa.Table]:
    """The place of each of a shard's images, that of its family, and the places to go on remembering."""
    sent, groups = placed.received(shard, _SENT), placed.read(0, "groups")
    own, of_family = sent.filter(sent["is_own"]), sent.filter(pc.invert(sent["is_own"]))

    def among(known: pa.Table, keys: pa.ChunkedArray) -> pa.ChunkedArray:
        return columns.take(known["place"], columns.rows_of(keys, known["key"]))

    ids, group_keys = table["image_id"], places.group_keys(table["group"])
    linked = pc.max_element_wise(among(of_family, ids), among(groups, group_keys))
    drawn = pa.array(places.drawn(pc.coalesce(group_keys, ids)))
    place = pc.coalesce(among(own, ids), linked, drawn)
    return place.to_numpy(), pc.coalesce(linked, place).to_numpy(), own.select(PLACES.names)
