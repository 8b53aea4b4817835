"""Embed: features for the images that could matter, and features at full size for the doubtful ones."""

import posixpath
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoset import storage
from autoset.arrays import columns, halves
from autoset.arrays.hashing import Column, shard_of, table_digest
from autoset.config.backbone import BackboneConfig
from autoset.config.images import ImagesConfig
from autoset.errors import UserError
from autoset.features import store
from autoset.inputs import images
from autoset.labelling import copies
from autoset.labelling.noise.thresholds import is_doubtful
from autoset.labelling.queries.lexicon import Lexicon
from autoset.pipeline.stages.ingest import Joined
from autoset.pipeline.stages.same_picture import untie
from autoset.pipeline.stages.select import SamplingPlan
from autoset.workdir import records
from autoset.workdir.stage import Receipt, Stage, Task

KEYS = pa.schema(
    [
        *{"key": pa.int64(), "image_id": pa.string(), "pixels": pa.int64()}.items(),
        *{"signature": pa.large_binary(), "content": pa.string()}.items(),
        *images.LOCATION,
    ]
)
_DAMAGED = pa.array(["truncated", "corrupt", "not_an_image"])
_PASSING = ("no_permission", "changed")
"""Reasons that may be gone on the next run, as any failure to download may."""


class Count(Receipt, frozen=True):
    images: int


class Embedded(Count, frozen=True):
    unreadable: dict[str, int]
    marks: int
    examples: tuple[tuple[str, str], ...]
    """Of unreadable images: an ID and the detail."""
    content: tuple[str, ...]


@dataclass(frozen=True)
class Embedder:
    """One way of turning images into features."""

    work: str
    backbone: BackboneConfig
    images: ImagesConfig
    variant: str
    """Changes with the weights, which the config does not."""

    @classmethod
    def of(cls, work: str, backbone: BackboneConfig, limits: ImagesConfig) -> Embedder:
        backbone = store.as_held(backbone, work)
        return cls(work, backbone, limits, store.variant(backbone))

    def embed(self, task: Task, located: pa.Table) -> pa.Table:
        """`located`, downloaded if need be, with the columns of `store.EMBEDDED`."""
        if (own := store.variant(self.backbone)) != self.variant:
            raise UserError(
                f"A worker would make the features {own}, but the launcher asks for {self.variant}. "
                "Set backbone.dtype, and give both the same copy of backbone.model."
            )
        table = self._fetch_and_embed(task, located)
        # A download may have been cut short on this disk, so a damaged one gets a second try.
        is_fetched = pc.and_(pc.equal(located["codec"], "url"), pc.equal(table["codec"], "raw")).fill_null(
            False
        )
        again = pc.and_(is_fetched, pc.is_in(table["reason"], _DAMAGED)).to_numpy()
        if again.any():
            storage.each(storage.remove_file, table["file"].filter(again).to_pylist(), self.work)
            both = pa.concat_tables([table, self._fetch_and_embed(task, located.filter(again))])
            table = both.take(np.where(again, len(table) + again.cumsum() - 1, np.arange(len(table))))
        task.written.update(
            table["file"].filter(pc.and_(is_fetched, table["features"].is_valid())).to_pylist()
        )
        return table

    def _fetch_and_embed(self, task: Task, located: pa.Table) -> pa.Table:
        located = images.download(located, f"{self.work}/downloads", self.images)
        embedded = store.embed(located, self.work, self.backbone, self.images, task.advance)
        return columns.with_columns(located, **columns.by_name(embedded))

    def embed_rows(self, task: Task, embedded: Stage[Embedded], shard: int, rows: Column) -> pa.Table:
        """The same for some `rows` of a shard that has been embedded in another way."""
        table = embedded.read(shard, "embedded", ["image_id", "row", *images.LOCATION.names])
        return self.embed(task, table.take(columns.rows_of(rows, table["row"])))


def embed(
    task: Task,
    shard: int,
    joined: Stage[Joined],
    plan: SamplingPlan,
    embedder: Embedder | None,
    learned: Stage[Any] | None,
    marked: list[str],
    limits: ImagesConfig,
) -> Embedded:
    """Write `embedded`, a row per chosen image. Without an `embedder`, the features were given.

    Once queries have been `learned`, the images clicked under them are chosen too.
    """
    table, clicks = joined.read(shard, "images"), joined.read(shard, "clicks")
    ids = table["image_id"]
    is_marked = columns.rows_of(ids, pa.array(marked, pa.string())) >= 0
    chosen, sampled = (each | is_marked for each in plan.choose(ids, clicks, embeds_all=not embedder))
    if learned:
        chosen |= records.load(learned.path(0, "lexicon.npz"), Lexicon).clicked_class(clicks, len(ids)) >= 0
    wanted = columns.where(columns.with_columns(table, row=np.arange(len(ids)), sampled=sampled), chosen)
    wanted = untie(wanted, joined.read(shard, "alternatives"), posixpath.dirname(task.folder), limits)
    table = embedder.embed(task, wanted) if embedder else _given(wanted)
    unfetched = pc.and_(pc.equal(wanted["codec"], "url"), pc.equal(table["codec"], "unreadable"))
    task.write("embedded", table)
    _send_keys(task, table.drop_columns("features").filter(table["features"].is_valid()), len(joined))
    reasons = columns.tally(table["reason"])
    failed = table.filter(table["reason"].is_valid())[:1].to_pylist()
    return Embedded(
        pieces=1,
        images=len(table) - sum(reasons.values()),
        unreadable=reasons,
        marks=int((columns.rows_of(pa.array(marked, pa.string()), table["image_id"]) >= 0).sum()),
        examples=tuple((row["image_id"], row["detail"]) for row in failed),
        content=(table_digest(table.select(["image_id", "content"])),),
        volatile=pc.any(unfetched).as_py() or any(reason in reasons for reason in _PASSING),
    )


def require_readable(found: Embedded) -> None:
    if found.unreadable and not found.images:
        counts = ", ".join(f"{count:,} {reason}" for reason, count in found.unreadable.items())
        raise UserError(
            f"No image could be read ({counts}). For {found.examples[0][0]!r}: {found.examples[0][1]}. "
            "Check --images, or without it the paths or URLs in the log."
        )


def embed_full_size(
    task: Task, shard: int, embedded: Stage[Embedded], scored: Stage[Any], margin: float, embedder: Embedder
) -> Count:
    """Write `full_size`, the `row` and `features` of each doubtful image."""
    predictions = scored.read(shard, "predictions").filter(pc.field("veto").is_null())
    rows = predictions["row"].filter(is_doubtful(predictions["confidence"].to_numpy(), margin))
    table = embedder.embed_rows(task, embedded, shard, rows)
    task.write("full_size", table.select(["row", "features"]).drop_null())
    return Count(images=len(table))


def _given(table: pa.Table) -> pa.Table:
    features = table["features"]
    has = features.is_valid().to_numpy(zero_copy_only=False)
    vectors = halves.read(features.drop_null())
    rows = np.where(has, has.cumsum() - 1, -1)
    nothing = pa.scalar(None, pa.string())
    blank = {field.name: pa.nulls(len(table), field.type) for field in store.EMBEDDED}
    return columns.with_columns(
        table,
        **blank
        | {
            "features": features,
            "signature": columns.take(columns.from_matrix(copies.feature_signatures(vectors)), rows),
            "reason": pc.if_else(has, nothing, "no_features"),
            "detail": pc.if_else(has, nothing, "--features has no row with this ID"),
        },
    )


def _send_keys(task: Task, table: pa.Table, shards: int) -> None:
    keys = (
        copies.keys(columns.to_matrix(table["signature"], np.int8)).ravel()
        if len(table)
        else np.zeros(0, int)
    )
    pixels = table["width"].fill_null(0).to_numpy().astype(int) * table["height"].fill_null(0).to_numpy()
    once = columns.with_columns(table, pixels=pixels).select(KEYS.names[1:])
    task.send(
        0,
        once.take(np.arange(len(keys)) // copies.BANDS).add_column(0, "key", pa.array(keys)),
        shard_of(keys, shards),
        shards,
    )
