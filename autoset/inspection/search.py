"""`autoset search` and `autoset rank`: images for a text, by their cosine in the learned space."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from autoset import storage
from autoset.arrays import columns
from autoset.dataset.reader import BuiltDataset
from autoset.errors import UserError
from autoset.evaluation.dcg import DEPTH, dcg
from autoset.inputs import images as image_sources
from autoset.inputs import pairs as pair_files
from autoset.inputs.tables import frames
from autoset.inspection.words import text_vectors
from autoset.kernels import faiss

Embedded = Iterator[tuple[list[str], np.ndarray]]
"""Batches of IDs with their features."""
Contents = Iterator[tuple[str, bytes | image_sources.Unreadable]]


class Hit(NamedTuple):
    image_id: str
    similarity: float
    label: str | None
    """None for an image that the build dropped."""
    path: str | None
    """The exported file, relative to the dataset's folder."""


@dataclass(frozen=True)
class Ranking:
    pairs: pd.DataFrame
    """`query`, `image_id`, any `relevance`, and `score`, which is NaN for an image that cannot be had."""
    dcg: dict[str, float]
    """DCG@25 of the `autoset`, `random` and `perfect` orders. Empty if the pairs are not judged."""

    def __str__(self) -> str:
        lines = [f"{self.pairs['query'].nunique():,} queries, {len(self.pairs):,} pairs."]
        if missing := self.pairs["score"].isna().sum():
            lines.append(f"Ranked last, because the image is missing or unreadable: {missing:,} pairs.")
        return "\n".join(
            [*lines, *(f"DCG@{DEPTH}  {value:.4f}  {order}" for order, value in self.dcg.items())]
        )


def search(dataset: storage.AnyPath, text: str, *, top: int = 20, dropped: bool = False) -> list[Hit]:
    """The `top` kept images for `text`, best first. `dropped` adds the others that the build embedded."""
    built, hits = BuiltDataset(dataset), list[Hit]()
    if top < 1:
        raise UserError(f"top is {top}. Ask for at least one image.")
    if not (vector := text_vectors(built, [text])).any():
        raise UserError(f"{text!r} has no letters or digits. Search for a word.")
    for shard in built.shards:
        table = built.decisions(shard, ["image_id", "label", "path", "reason", "original"])
        ids, features = built.embedded(shard)
        table = table.take(columns.rows_of(ids, table["image_id"]))
        wanted = np.flatnonzero(table["original" if dropped else "reason"].is_null())
        if len(wanted):
            # For one query, building an index would cost more than it saves.
            points, count = built.space.place(features[wanted]), min(top, len(wanted))
            [similarities], [rows] = faiss.knn(vector, points, count, faiss.METRIC_INNER_PRODUCT)
            hits += [
                Hit(row["image_id"], float(similarity), None if row["reason"] else row["label"], row["path"])
                for row, similarity in zip(table.take(wanted[rows]).to_pylist(), similarities, strict=True)
            ]
            hits = sorted(hits, key=lambda hit: (-hit.similarity, hit.image_id))[:top]
    return hits


@frames.accepted
def rank(
    dataset: storage.AnyPath, pairs: storage.AnyPath, *, images: storage.AnyPath | None = None
) -> Ranking:
    """Score each query and image pair in the file `pairs`, and measure the order if they are judged.

    Args:
        pairs: A table of query, image ID and perhaps Excellent, Good or Bad.
        images: Where the images are. By default they are those of the dataset's log.
    """
    built, table = BuiltDataset(dataset), pair_files.read(pairs)
    wanted, points = set(table["image_id"]), dict[str, np.ndarray]()
    for ids, features in _from_log(built, wanted) if images is None else _from_source(built, wanted, images):
        points.update(zip(ids, built.space.place(features), strict=True))
    if not points:
        raise UserError(
            f"None of the images in {pairs}, such as {table['image_id'][0]!r}, is in {images or 'the log'}. "
            "Check --images. Without a header, the columns are query, image and relevance."
        )
    queries = list(table["query"].unique())
    vectors = dict(zip(queries, text_vectors(built, queries), strict=True))
    table["score"] = [
        float(vectors[query] @ points[image_id]) if image_id in points else np.nan
        for query, image_id in zip(table["query"], table["image_id"], strict=True)
    ]
    if "relevance" not in table:
        return Ranking(table, {})
    orders = {"autoset": table["score"], "random": 0.0, "perfect": table["relevance"]}
    return Ranking(table, {name: dcg(table["query"], table["relevance"], by) for name, by in orders.items()})


def _from_log(built: BuiltDataset, wanted: set[str]) -> Embedded:
    """Stored features, then those of the images that the build had no need to embed."""
    asked, others = pa.array(wanted, pa.string()), []
    for shard in built.shards:
        ids, features = built.embedded(shard)
        if (known := pc.is_in(ids, asked).to_numpy()).any():
            yield ids.filter(known).to_pylist(), features[known]
        listed = built.listed(shard).filter(pc.field("image_id").isin(asked))
        others.append(listed.filter(columns.rows_of(listed["image_id"], ids) < 0))
    if len(rows := pa.concat_tables(others)):
        contents = image_sources.read(rows, built.config.images)
        yield from _embed(built, zip(rows["image_id"].to_pylist(), contents, strict=True))


def _from_source(built: BuiltDataset, wanted: set[str], source: storage.AnyPath) -> Embedded:
    if not built.embedded_by:
        raise UserError(
            "This dataset was built from --features, so new photos have none. Leave out --images."
        )
    contents = (
        (image_id, content)
        for name, content in image_sources.load_all(storage.absolute(source), built.config.images)
        for image_id in wanted & {name, posixpath.splitext(name)[0]}
    )
    return _embed(built, contents)


def _embed(built: BuiltDataset, contents: Contents) -> Embedded:
    from autoset.features import extract  # Loads torch, which stored features do without.

    if built.embedded_by:
        with suppress(extract.NoneReadable):
            found = extract.embed(contents, built.embedded_by, built.config.images)
            yield found.names, found.features.numpy()
