"""Decide: for every image in the log, a label and a split, or the reason why it has none."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoset.arrays import columns
from autoset.arrays.hashing import Column, digest
from autoset.config.images import ImagesConfig
from autoset.dataset import places
from autoset.dataset.places import PLACES, Shares
from autoset.inputs import images
from autoset.inputs.class_folders import class_folder, file_name
from autoset.inputs.images.decoding import not_an_image
from autoset.pipeline.stages import by_class
from autoset.pipeline.stages.dedup import COPIES
from autoset.pipeline.stages.embedded_shards import EmbeddedShards
from autoset.pipeline.stages.score import Scored
from autoset.pipeline.stages.split import places_of
from autoset.workdir.stage import Receipt, Stage, Task


@dataclass(frozen=True)
class Policy:
    """What turns predictions into a dataset."""

    concepts: Sequence[str]
    """The name of each concept, as it may be shown."""
    classes: int
    cut: float
    shares: Shares
    export: bool
    work: str
    images: ImagesConfig


class Decided(Receipt, frozen=True):
    dropped: dict[str, int]
    split: dict[str, int]
    origin: dict[str, int]
    kept: list[int]
    confidence: list[float]
    """Summed, by class."""


def decide(
    task: Task,
    shard: int,
    source: EmbeddedShards,
    scored: Stage[Scored],
    capped: Stage[Receipt],
    placed: Stage[Receipt],
    policy: Policy,
) -> Decided:
    """Write `decisions`, with the columns of the manifest, the rejects and the predictions."""
    table = _collect(shard, source, scored)
    if policy.export:
        table = _inspect(table, policy)
    over = pc.is_in(table["image_id"], capped.received(shard, by_class.OVER)["image_id"])
    place, of_family, remembered = places_of(table, shard, placed)
    split = policy.shares.splits(place)
    leaks = pa.array((split == "test") & (policy.shares.splits(of_family) != "test"))
    reason, detail = _reasons(table, over, leaks, policy)
    kept, names = reason.is_null(), pa.array(policy.concepts)
    label_id, clicked_id = (table[name].fill_null(-1).to_numpy() for name in ("label_id", "clicked_id"))
    numbers = table["label_ids"].combine_chunks()
    origin = np.select(
        [table["marked"].fill_null(False).to_numpy(), clicked_id == label_id, clicked_id >= 0],
        ["marked", "clicked", "relabelled"],
        "rescued",
    )
    table = columns.with_columns(
        table,
        reason=reason,
        detail=detail,
        label=columns.take(names, label_id),
        labels=pa.ListArray.from_arrays(numbers.offsets, names.take(numbers.values)),
        clicked=columns.take(names, clicked_id),
        other=columns.take(names, table["other"].fill_null(-1).to_numpy()),
        split=pc.if_else(kept, pa.array(split, pa.string()), None),
        origin=pc.if_else(kept, pa.array(origin, pa.string()), None),
    )
    table = table.append_column("path", _paths(table, policy)).drop_columns(
        ["veto", "marked", "listed", "clicked_id", "label_ids"]
    )
    task.write("decisions", table)
    manifest = table.filter(kept)
    fresh = places.of(manifest["image_id"], manifest["group"], place[kept.to_numpy()])
    task.write(
        "places",
        pa.concat_tables([remembered, fresh])
        .group_by("key")
        .aggregate([("place", "max")])
        .rename_columns(PLACES.names)
        .sort_by("key"),
    )
    labels = manifest["label_id"].to_numpy()
    return Decided(
        dropped=columns.tally(table["reason"]),
        split=columns.tally(manifest["split"]),
        origin=columns.tally(manifest["origin"]),
        kept=np.bincount(labels, minlength=policy.classes).tolist(),
        confidence=np.bincount(labels, manifest["confidence"].to_numpy(), policy.classes).tolist(),
        volatile=policy.export and "download_failed" in table["reason"].unique().to_pylist(),
    )


def _collect(shard: int, source: EmbeddedShards, scored: Stage[Scored]) -> pa.Table:
    """What each stage found, with nulls for the images that did not reach it."""
    table = source.joined.read(shard, "images", ["image_id", "group", "extra", *images.LOCATION.names])
    table = table.select(["image_id", "group", "extra", "file", "offset", "length", "codec"]).rename_columns(
        ["image_id", "group", "extra", "source", "source_offset", "source_length", "source_codec"]
    )
    seen = ["row", "reason", "detail", "width", "height", "extension", "content", *images.LOCATION.names]
    for part in source.embedded.read(shard, "embedded", seen), scored.read(shard, "predictions"):
        rows = columns.rows_of(pa.array(np.arange(len(table))), part["row"])
        table = columns.with_columns(table, **columns.by_name(columns.take(part.drop_columns("row"), rows)))
    table = table.rename_columns({"content": "digest"})
    copies = source.grouped.received(shard, COPIES)
    return table.append_column(
        "original", columns.take(copies["original"], columns.rows_of(table["image_id"], copies["image_id"]))
    )


def _inspect(table: pa.Table, policy: Policy) -> pa.Table:
    """With given features, this is the first time that the files of the images to be kept are opened."""
    unopened = pc.and_(table["extension"].is_null(), pc.greater_equal(table["confidence"], policy.cut))
    unopened = pc.and_(unopened.fill_null(False), table["veto"].is_null()).combine_chunks()
    located = images.download(table.filter(unopened), f"{policy.work}/downloads", policy.images)
    found: dict[str, list] = {"extension": [], "reason": [], "detail": [], "digest": []}
    for data in images.read(located, policy.images):
        suffix = images.extension(data) if isinstance(data, bytes) else ""
        error = None if suffix else not_an_image(data) if isinstance(data, bytes) else data
        content = digest(data) if isinstance(data, bytes) else None
        for name, value in zip(
            found, (suffix, error and error.reason, error and error.detail, content), strict=True
        ):
            found[name].append(value)
    news = {name: pa.array(values, pa.string()) for name, values in found.items()}
    news |= {name: located[name].combine_chunks() for name in images.LOCATION.names}
    return columns.with_columns(
        table, **{name: pc.replace_with_mask(table[name], unopened, new) for name, new in news.items()}
    )


def _reasons(
    table: pa.Table, over_cap: Column, leaks: Column, policy: Policy
) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """The first that applies."""
    names, other = pa.array(policy.concepts), table["other"].fill_null(-1).to_numpy()
    label, alternative = (
        columns.take(names, table["label_id"].fill_null(-1).to_numpy()),
        columns.take(names, other),
    )
    confidence = table["confidence"]
    below, unlikely = pc.less(confidence, policy.cut), pc.less(confidence, min(policy.cut, 0.25))
    best = _say(label, " at confidence ", confidence.cast(pa.string()))
    cases = [
        (table["reason"].is_valid(), table["reason"], table["detail"]),
        (table["original"].is_valid(), "copy", table["original"]),
        (confidence.is_null(), "no_class_query", "not embedded"),
        (pc.equal(table["veto"], "two_classes"), "two_classes", _say(label, " and ", alternative)),
        (table["veto"].is_valid(), table["veto"], ""),
        (pc.and_(unlikely, other >= policy.classes), "rival", alternative),
        (pc.and_(unlikely, other < 0), "unlike_any_class", best),
        (below, "low_confidence", best),
        (over_cap, "over_cap", best),
        (leaks, "test_leak", best),
    ]
    tests, reasons, details = zip(*cases, strict=True)
    applies = pc.make_struct(*(test.fill_null(False) for test in tests))
    return pc.case_when(applies, *reasons), pc.case_when(applies, *details).fill_null("")


def _say(*parts: Column | str) -> Column:
    return pc.binary_join_element_wise(*parts, "")


def _paths(table: pa.Table, policy: Policy) -> pa.Array:
    if not policy.export:
        return pa.nulls(len(table), pa.string())
    folders = [class_folder(name) for name in policy.concepts[: policy.classes]]
    rows = zip(
        *table.select(["split", "label_id", "image_id", "extension"]).to_pydict().values(), strict=True
    )
    paths = [
        split and f"images/{split}/{folders[label]}/{file_name(name)}{suffix}"
        for split, label, name, suffix in rows
    ]
    return pa.array(paths, pa.string())
