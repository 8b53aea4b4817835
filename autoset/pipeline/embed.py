"""Embed: features for the images that could matter, and a closer look at the doubtful ones."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoset.arrays import columns
from autoset.arrays.hashing import Column, shard_of, table_digest
from autoset.config.backbone import BackboneConfig
from autoset.config.images import ImagesConfig
from autoset.errors import UserError
from autoset.inputs import images
from autoset.labelling import copies
from autoset.labelling.confidence import is_doubtful
from autoset.pipeline import records, store
from autoset.pipeline.choose import Choice
from autoset.pipeline.stage import Receipt, Stage, Task

KEYS = pa.schema(
    {"key": pa.int64(), "image_id": pa.string(), "pixels": pa.int64(), "signature": pa.large_binary()}
)
_PASSING = ("no_permission", "changed")
"""Reasons that may be gone on the next run, as any failure to download may."""


@dataclass(frozen=True)
class Look:
    """One way of turning images into features."""

    work: str
    backbone: BackboneConfig
    images: ImagesConfig
    variant: str
    """Changes with the weights, which the config does not."""

    def at(self, task: Task, located: pa.Table) -> pa.Table:
        """`located`, downloaded if need be, with the columns of `store.EMBEDDED`."""
        if (own := store.variant(self.backbone)) != self.variant:
            raise UserError(
                f"A worker would make the features {own}, but the launcher asks for {self.variant}. "
                "Set backbone.dtype, and give both the same copy of backbone.model."
            )
        located = images.download(located, f"{self.work}/downloads", self.images)
        embedded = store.embed(located, self.work, self.backbone, self.images, task.advance)
        return columns.with_columns(located, **columns.by_name(embedded))

    def again(self, task: Task, embedded: Stage, shard: int, rows: Column) -> pa.Table:
        """The same for some `rows` of a shard that has been embedded in another way."""
        table = embedded.read(shard, "embedded", ["image_id", "row", *images.LOCATION.names])
        return self.at(task, table.take(columns.rows_of(rows, table["row"])))


def embed(
    task: Task,
    shard: int,
    joined: Stage,
    choice: Choice,
    look: Look | None,
    learned: Stage | None,
    marked: list[str],
) -> Receipt:
    """Write `embedded`, a row per chosen image. Without a `look`, the features were given.

    Once queries have been `learned`, the images clicked under them are chosen too.
    """
    table, clicks = joined.read(shard, "images"), joined.read(shard, "clicks")
    chosen, sampled = choice.masks(table["image_id"], clicks)
    is_marked = columns.rows_of(table["image_id"], pa.array(marked, pa.string())) >= 0
    if learned:
        chosen |= records.load(learned.path(0, "lexicon.npz")).clicked_class(clicks, len(table)) >= 0
    table = columns.with_columns(table, row=np.arange(len(table)), sampled=sampled | is_marked)
    wanted = table.filter(chosen | is_marked) if look else table
    table = look.at(task, wanted) if look else _given(wanted)
    unfetched = pc.and_(pc.equal(wanted["codec"], "url"), pc.equal(table["codec"], "unreadable"))
    task.write("embedded", table)
    _send_keys(task, table.filter(table["features"].is_valid()), len(joined))
    reasons = columns.tally(table["reason"])
    return {
        "pieces": 1,
        "embedded": len(table) - sum(reasons.values()),
        "unreadable": reasons,
        "marks": int((columns.rows_of(pa.array(marked, pa.string()), table["image_id"]) >= 0).sum()),
        "example": table.filter(table["reason"].is_valid())[:1].select(["image_id", "detail"]).to_pylist(),
        "content": table_digest(table.select(["image_id", "content"])),
        "volatile": pc.any(unfetched).as_py() or any(reason in reasons for reason in _PASSING),
    }


def look_again(
    task: Task, shard: int, embedded: Stage, filtered: Stage, margin: float, look: Look
) -> Receipt:
    """Write `closer`, the `row` and `features` of each doubtful image."""
    verdicts = filtered.read(shard, "verdicts").filter(pc.field("veto").is_null())
    rows = verdicts["row"].filter(is_doubtful(verdicts["confidence"].to_numpy(), margin))
    table = look.again(task, embedded, shard, rows)
    task.write("closer", table.select(["row", "features"]).drop_null())
    return {"embedded": len(table)}


def _given(table: pa.Table) -> pa.Table:
    features = table["features"]
    has = features.is_valid().to_numpy(zero_copy_only=False)
    vectors = columns.to_matrix(features.drop_null(), np.float16).astype(np.float32)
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
    once = pa.table([table["image_id"], pixels, table["signature"]], names=KEYS.names[1:])
    task.send(
        0,
        once.take(np.arange(len(keys)) // copies.BANDS).add_column(0, "key", pa.array(keys)),
        shard_of(keys, shards),
        shards,
    )
