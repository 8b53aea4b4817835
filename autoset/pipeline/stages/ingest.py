"""Ingest: from log files and image sources to shards of summed clicks and located images."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoset.arrays import columns
from autoset.arrays.hashing import shard_of, table_digest
from autoset.config.images import ImagesConfig
from autoset.errors import UserError
from autoset.inputs import embeddings, images, logs
from autoset.inputs.ids import spellings
from autoset.labelling.clicks import pooled
from autoset.pipeline.sources import Sources
from autoset.pipeline.stages.read_log import Log, in_pieces
from autoset.workdir.stage import Receipt, Stage, Task

_KEYED = pa.schema([("key", pa.string()), ("rank", pa.int8()), *images.LISTING])
_GIVEN = pa.schema({"image_id": pa.string(), "rank": pa.int8(), "features": pa.large_binary()})
_BYTES_PER_SHARD = 8 << 20
_ALTERNATIVES = 4


class Listed(Receipt, frozen=True):
    examples: tuple[str, ...]
    content: tuple[str, ...] = ()


class Joined(Receipt, frozen=True):
    sizes: tuple[int, ...]
    """The images in each shard."""
    found: int
    pairs: int
    examples: tuple[str, ...]


def count_shards(sources: Sources) -> int:
    """A power of two, so that features stored for one log are easy to find for a larger one."""
    given = sum({part.file: part.version[0] for part in sources.features}.values())
    shards = 1 << (max(sum(chunk.size for chunk in sources.log), given) // _BYTES_PER_SHARD).bit_length()
    # A shuffle's reads grow with the square of this, so a large log gets larger shards. It gets them sooner
    # if there is no embedding to spread over many workers.
    return min(shards, max(32 if given else 128, shards // 4))


def list_images(
    task: Task,
    source: images.Part | logs.Chunk,
    config: ImagesConfig,
    work: str,
    touched: tuple[str, ...],
    shards: int,
) -> Listed:
    """Send each image's location to the shard of every ID that may mean it."""
    tables = (
        _from_log(source, config)
        if isinstance(source, logs.Chunk)
        else images.scan(source, f"{work}/unpacked")
    )
    digests, examples = list[str](), list[str]()
    for table in in_pieces(tables):
        task.advance(0)
        keyed = pa.concat_tables(_keyed(table, touched))
        task.send(len(digests), keyed, shard_of(keyed["key"], shards), shards)
        digests.append(table_digest(table))
        packs = table["file"].filter(pc.starts_with(table["file"], f"{work}/unpacked/"))
        task.written.update(pc.unique(packs).to_pylist())
        examples += table["name"][: 3 - len(examples)].to_pylist()
    volatile = isinstance(source, logs.Chunk) or not source.version
    return Listed(pieces=len(digests), examples=tuple(examples), content=tuple(digests), volatile=volatile)


def read_features(task: Task, part: embeddings.RowGroups, touched: tuple[str, ...], shards: int) -> Listed:
    pieces, examples = 0, list[str]()

    def spelled() -> Iterator[pa.Table]:
        for ids, vectors in embeddings.read(part):
            task.advance(0)
            examples.extend(ids[: 3 - len(examples)].to_pylist())
            features = columns.from_matrix(vectors)
            for rank, keys in enumerate(spellings(ids, touched)):
                yield pa.table(
                    [keys, pa.repeat(np.int8(rank), len(ids)), features], schema=_GIVEN
                ).drop_null()

    for table in in_pieces(spelled()):
        task.send(pieces, table, shard_of(table["image_id"], shards), shards)
        pieces += 1
    return Listed(pieces=pieces, examples=tuple(examples))


def join(
    task: Task, shard: int, log: Log, listing: Stage[Listed] | None, given: Stage[Listed] | None
) -> Joined:
    """Write `images`, a row per ID in order of ID, and `clicks`, which refers to those rows."""
    rows = log.rows(shard)
    ids = pc.unique(rows["image_id"]).sort()
    clicks = pooled(columns.with_columns(rows, row=columns.rows_of(rows["image_id"], ids)), "row")
    task.write("clicks", clicks)
    table, alternatives = _locate(ids, listing.received(shard, _KEYED) if listing else _KEYED.empty_table())
    task.write("alternatives", alternatives)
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


def _from_log(chunk: logs.Chunk, config: ImagesConfig) -> Iterator[pa.Table]:
    for batch in logs.read(chunk):
        named = batch.rows.select(logs.ROWS.names).drop_null().filter(pc.field("image_id") != "")
        named = named.group_by(["image_id", "location"], use_threads=False).aggregate([])
        nulls = pa.nulls(len(named), pa.string())
        locations = images.locate(named["location"], chunk.folder, config)
        yield pa.table([named["image_id"], nulls, nulls, nulls, *locations.columns], schema=images.LISTING)


def _keyed(table: pa.Table, touched: tuple[str, ...]) -> Iterator[pa.Table]:
    """The whole name outranks the stem, and either outranks its other spellings."""
    spelled = zip(*(spellings(table[name], touched) for name in ("name", "stem")), strict=True)
    for rank, keys in enumerate(chain.from_iterable(spelled)):
        ranks = pa.repeat(np.int8(rank), len(table))
        yield pa.table([keys, ranks, *table.columns], schema=_KEYED).filter(keys.is_valid())


def _locate(ids: pa.Array, listed: pa.Table) -> tuple[pa.Table, pa.Table]:
    """Each ID's best match. A tie is unreadable so far, and a few of its files are in the second table."""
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
    tied = listed.filter(ambiguous[row] & (rank == rank[first[row]]))
    tied = tied.group_by(["row", *images.LOCATION.names], use_threads=False).aggregate([])
    tied = tied.sort_by([(name, "ascending") for name in ("row", "file", "offset")])
    turn = np.arange(len(tied)) - columns.rows_of(tied["row"], tied["row"])
    return columns.with_columns(table, **replaced).add_column(0, "image_id", ids), tied.filter(
        turn < _ALTERNATIVES
    )
