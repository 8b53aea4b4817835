"""Ingest: from log files and image sources to shards of summed clicks and located images."""

import posixpath
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoset.arrays import columns
from autoset.arrays.hashing import shard_of, table_digest
from autoset.config.images import ImagesConfig
from autoset.errors import UserError
from autoset.inputs import embeddings, images, logs
from autoset.inputs.queries import normalise
from autoset.workdir.stage import Receipt, Stage, Task

CLICKS = pa.schema({"image_id": pa.string(), "query": pa.string(), "clicks": pa.int64()})
_KEYED = pa.schema([("key", pa.string()), ("rank", pa.int8()), *images.LISTING])
_GIVEN = pa.schema({"image_id": pa.string(), "features": pa.large_binary()})
_BYTES_PER_SHARD = 8 << 20
_BYTES_PER_PIECE = 64 << 20
"""Every shard reads from every piece, so there should be few."""


class LogRead(Receipt, frozen=True):
    rows: int
    worded: int
    unreadable: dict[str, int]


class Listed(Receipt, frozen=True):
    examples: tuple[str, ...]
    content: tuple[str, ...] = ()


class Joined(Receipt, frozen=True):
    sizes: tuple[int, ...]
    """The images in each shard."""
    found: int
    pairs: int
    examples: tuple[str, ...]


def count_shards(chunks: Iterable[logs.Chunk]) -> int:
    """A power of two, so that features stored for one log are easy to find for a larger one."""
    shards = 1 << (sum(chunk.size for chunk in chunks) // _BYTES_PER_SHARD).bit_length()
    # A shuffle's reads grow with the square of this, so a very large log gets larger shards.
    return min(shards, max(128, shards // 4))


def sum_clicks(rows: pa.Table, by: str = "image_id") -> pa.Table:
    summed = rows.group_by([by, "query"], use_threads=False).aggregate([("clicks", "sum")])
    return summed.rename_columns([by, "query", "clicks"])


def read_log(task: Task, chunk: logs.Chunk, shards: int) -> LogRead:
    rows, worded, pieces, unreadable = 0, 0, 0, Counter[str]()

    def readable() -> Iterator[pa.Table]:
        for number, batch in enumerate(logs.read(chunk)):
            task.advance(0)
            if len(batch.unreadable):
                task.write(f"unreadable-{number}", batch.unreadable)
                unreadable.update(batch.unreadable["reason"].to_pylist())
            yield columns.with_columns(batch.rows.select(CLICKS.names), query=normalise(batch.rows["query"]))

    for clicks in _in_pieces(readable()):
        ids = pc.dictionary_encode(clicks["image_id"].combine_chunks())
        task.send(pieces, clicks, shard_of(ids.dictionary, shards)[ids.indices.to_numpy()], shards)
        rows, worded, pieces = rows + len(clicks), worded + _worded(clicks), pieces + 1
    return LogRead(pieces=pieces, rows=rows, worded=worded, unreadable=unreadable)


def list_images(
    task: Task, source: images.Part | logs.Chunk, config: ImagesConfig, work: str, shards: int
) -> Listed:
    """Send each image's location to the shard of every ID that may mean it."""
    tables = (
        _from_log(source, config)
        if isinstance(source, logs.Chunk)
        else images.scan(source, f"{work}/unpacked")
    )
    digests, examples = list[str](), list[str]()
    for table in _in_pieces(tables):
        task.advance(0)
        keyed = pa.concat_tables(_keyed(table))
        task.send(len(digests), keyed, shard_of(keyed["key"], shards), shards)
        digests.append(table_digest(table))
        examples += table["name"][: 3 - len(examples)].to_pylist()
    volatile = isinstance(source, logs.Chunk) or not source.version
    return Listed(pieces=len(digests), examples=tuple(examples), content=tuple(digests), volatile=volatile)


def read_features(task: Task, part: embeddings.RowGroups, shards: int) -> Listed:
    pieces, examples = 0, list[str]()
    for ids, vectors in embeddings.read(part):
        task.advance(0)
        table = pa.table([ids, columns.from_matrix(vectors)], schema=_GIVEN)
        task.send(pieces, table, shard_of(ids, shards), shards)
        pieces, examples = pieces + 1, examples or ids[:3].to_pylist()
    return Listed(pieces=pieces, examples=tuple(examples))


def join(
    task: Task, shard: int, log: Stage[LogRead], listing: Stage[Listed] | None, given: Stage[Listed] | None
) -> Joined:
    """Write `images`, a row per ID in order of ID, and `clicks`, which refers to those rows."""
    rows = log.received(shard, CLICKS)
    if len(rows) and not _worded(rows) and not log.total.worded:
        raise UserError("The log has no queries: that column is empty. Name another with log.query_column.")
    ids = pc.unique(rows["image_id"]).sort()
    clicks = sum_clicks(columns.with_columns(rows, row=columns.rows_of(rows["image_id"], ids)), "row")
    task.write("clicks", clicks)
    table = _locate(ids, listing.received(shard, _KEYED) if listing else _KEYED.empty_table())
    found = table["codec"].is_valid().to_numpy(zero_copy_only=False)
    if given:
        vectors = given.received(shard, _GIVEN)
        table = table.append_column("features", embeddings.one_each(ids, vectors))
        has_features = table["features"].is_valid().to_numpy(zero_copy_only=False)
        found = has_features & found if listing else has_features
    task.write("images", table)
    return Joined(sizes=(len(ids),), found=int(found.sum()), pairs=len(clicks), examples=ids[:3].to_pylist())


def require_matches(
    joined: Stage[Joined], listing: Stage[Listed] | None, given: Stage[Listed] | None
) -> None:
    if not any(joined.total.sizes):
        raise UserError("The log has no readable rows.")
    if not joined.total.found:
        sides: dict[str, Stage[Joined] | Stage[Listed] | None] = {
            "the log": joined,
            "the images": listing,
            "the features": given,
        }
        shown = "".join(
            f"\n  {name}: {list(side.total.examples[:3])}" for name, side in sides.items() if side
        )
        raise UserError(
            f"No ID in the log matches an image. An ID is the image's path inside --images.{shown}"
        )


def _worded(clicks: pa.Table) -> int:
    return pc.sum(pc.not_equal(clicks["query"], ""), min_count=0).as_py()


def _from_log(chunk: logs.Chunk, config: ImagesConfig) -> Iterator[pa.Table]:
    for batch in logs.read(chunk):
        named = batch.rows.drop_null().group_by(["image_id", "location"], use_threads=False).aggregate([])
        nulls = pa.nulls(len(named), pa.string())
        locations = images.locate(named["location"], posixpath.dirname(chunk.file), config)
        yield pa.table([named["image_id"], nulls, nulls, nulls, *locations.columns], schema=images.LISTING)


def _in_pieces(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    waiting: list[pa.Table] = []
    for table in tables:
        waiting.append(table)
        if sum(table.nbytes for table in waiting) >= _BYTES_PER_PIECE:
            yield pa.concat_tables(waiting)
            waiting = []
    if waiting:
        yield pa.concat_tables(waiting)


def _keyed(table: pa.Table) -> Iterator[pa.Table]:
    """The whole name outranks the stem. macOS stores accents apart from their letters, and logs do not."""
    for rank, keys in enumerate([table["name"], table["stem"]]):
        yield pa.table(
            [keys, pa.repeat(np.int8(2 * rank), len(table)), *table.columns], schema=_KEYED
        ).filter(keys.is_valid())
        accented = pc.invert(pc.string_is_ascii(keys))
        composed = [unicodedata.normalize("NFC", key) for key in keys.filter(accented).to_pylist()]
        yield pa.table(
            [composed, pa.repeat(np.int8(2 * rank + 1), len(composed)), *table.filter(accented).columns],
            schema=_KEYED,
        )


def _locate(ids: pa.Array, listed: pa.Table) -> pa.Table:
    """Each ID's best match. If that is a tie between different files, the ID is unreadable."""
    listed = columns.with_columns(listed, row=columns.rows_of(listed["key"], ids)).filter(
        pc.field("row") >= 0
    )
    listed = listed.sort_by([(name, "ascending") for name in ("row", "rank", "file", "offset")])
    row, rank = listed["row"].to_numpy(), listed["rank"].to_numpy()
    first = columns.rows_of(pa.array(np.arange(len(ids)), pa.int32()), listed["row"])
    table = columns.take(listed.select(["group", "extra", *images.LOCATION.names]), first)
    place = pc.binary_join_element_wise(listed["file"], listed["offset"].cast(pa.string()).fill_null(""), "@")
    differs = pc.not_equal(place, place.take(first[row])).to_numpy(zero_copy_only=False)
    ambiguous = np.isin(np.arange(len(ids)), row[differs & (rank == rank[first[row]])])
    failure = images.Unreadable("ambiguous_id", "several images have this ID").location._asdict()
    replaced = {
        name: pc.if_else(ambiguous, pa.scalar(failure[name], table[name].type), table[name])
        for name in failure
    }
    return columns.with_columns(table, **replaced).add_column(0, "image_id", ids)
