"""`autoset explain`: why one image was kept or dropped."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoset import storage
from autoset.arrays import columns, geometry
from autoset.dataset.reader import BuiltDataset
from autoset.errors import UserError
from autoset.inputs.marks import logged_ids
from autoset.report import glossary

_PRINTED = 20


class Click(NamedTuple):
    query: str
    clicks: int
    concepts: list[str]
    """The classes and rivals that the query is evidence for."""


class Neighbour(NamedTuple):
    image_id: str
    similarity: float
    label: str | None
    reason: str | None
    """A kept image has a label, and a dropped one a reason."""


@dataclass(frozen=True)
class Explanation:
    """It holds raw queries, which may be personal."""

    image_id: str
    reason: str | None
    """Why it was dropped, or None if it was kept."""
    detail: str
    label: str | None
    """For a dropped image, the best guess."""
    origin: str | None
    split: str | None
    path: str | None
    confidence: float | None
    cut: float
    similarity: float | None
    """The cosine between the image and `label`."""
    clicked: str | None
    """The class with the most click weight."""
    other: str | None
    """The likeliest alternative to `label`: a class or a rival."""
    original: str | None
    """The image that stands in for this one, if this is a copy."""
    copies: list[str]
    clicks: list[Click]
    """Its own and, unless it is a copy itself, those of its copies. The most clicked come first."""
    neighbours: list[Neighbour]
    """The images with the nearest features, apart from copies."""

    @property
    def kept(self) -> bool:
        return self.reason is None

    def __str__(self) -> str:
        # IDs come from a log, and must not be able to steer the terminal.
        return "\n".join("".join(c if c.isprintable() else "�" for c in line) for line in self._lines())

    def _lines(self) -> Iterator[str]:
        outcome = self.reason or self.origin or ""
        yield f"{self.image_id} was " + (f"kept as {self.label}." if self.kept else "dropped.")
        yield f"{glossary.meaning(outcome)} ({outcome}{self.detail and f': {self.detail}'})."
        yield ""
        facts = {
            "label" if self.kept else "best guess": self.label,
            "confidence": self.label and f"{self.confidence:.3f} (the cut is {self.cut:g})",
            "similarity": self.label and f"{self.similarity:.3f}",
            "most clicked": self.clicked,
            "alternative": self.other,
            "split": self.split,
            "file": self.path,
        }
        yield from (f"  {name:<14}{value}" for name, value in facts.items() if value)
        lists = {
            "Clicks, with those of its copies" if self.copies and not self.original else "Clicks": [
                f"{click.clicks:>8,}  {'  → '.join([click.query, *click.concepts])}" for click in self.clicks
            ],
            "Neighbours": [
                f"{near.similarity:>8.2f}  {near.image_id}  {near.label or f'(dropped: {near.reason})'}"
                for near in self.neighbours
            ],
            "Copies": [
                f"  {copy}{'  (the original)' if copy == self.original else ''}" for copy in self.copies
            ],
        }
        for title, lines in lists.items():
            yield from ("", title, *(lines[:_PRINTED] or ["  none"]))
            if len(lines) > _PRINTED:
                yield f"  and {len(lines) - _PRINTED:,} more"


def explain(dataset: storage.AnyPath, image_id: str, *, neighbours: int = 8) -> Explanation:
    """The decision about one image, and the evidence behind it. This needs the build's work folder.

    Args:
        dataset: The folder that `build` wrote.
        image_id: As in the log or the report. The manifest's `path` of an exported file also works.
        neighbours: How many of the most similar images to list.
    """
    built = BuiltDataset(dataset)
    logged = (built.decisions(shard, ["image_id"])["image_id"] for shard in built.shards)
    row = _find(built, logged_ids([image_id], logged)[0])
    image_id, original = row["image_id"], row["original"] or row["image_id"]
    family = [original, *_scan(built, ["original"], pc.field("original") == original)]
    told = "reason", "detail", "label", "origin", "split", "path", "confidence", "similarity", "clicked"
    return Explanation(
        **{name: row[name] for name in ("image_id", *told, "other", "original")},
        cut=built.record.cut,
        copies=[member for member in family if member != image_id],
        clicks=_clicks(built, [image_id] if row["original"] else family),
        neighbours=_neighbours(built, image_id, original, neighbours),
    )


def _find(built: BuiltDataset, wanted: str) -> dict[str, Any]:
    for row in built.decisions(built.shard_of(wanted)).filter(pc.field("image_id") == wanted).to_pylist():
        return row
    path = posixpath.relpath(storage.absolute(wanted or "."), built.folder)
    for image_id in _scan(built, ["path"], pc.field("path").isin([wanted, path])):
        return _find(built, image_id)
    stem = posixpath.splitext(posixpath.basename(wanted))[0] or wanted
    near = next(_scan(built, [], pc.match_substring(pc.field("image_id"), stem, ignore_case=True)), None)
    hint = f"Did you mean {near!r}?" if near else "Give an image_id from manifest.parquet or rejects.parquet."
    raise UserError(f"The log has no image {wanted!r}. {hint}")


def _scan(built: BuiltDataset, names: list[str], wanted: pc.Expression) -> Iterator[str]:
    for shard in built.shards:
        yield from built.decisions(shard, ["image_id", *names]).filter(wanted)["image_id"].to_pylist()


def _clicks(built: BuiltDataset, image_ids: list[str]) -> list[Click]:
    parts, lexicon = [], built.lexicon
    for shard in {built.shard_of(image_id) for image_id in image_ids}:
        rows = columns.rows_of(pa.array(image_ids), built.decisions(shard, ["image_id"])["image_id"])
        parts.append(built.clicks(shard).filter(pc.field("row").isin(rows)))
    summed = pa.concat_tables(parts).group_by("query").aggregate([("clicks", "sum")])
    summed = summed.sort_by([("clicks_sum", "descending"), ("query", "ascending")])
    each = pa.table({"row": np.arange(len(summed)), "query": summed["query"], "clicks": summed["clicks_sum"]})
    evidence = (lexicon.vocabulary.documents(each, len(each)) @ lexicon.concepts.members).tolil().rows

    def name(concept: int) -> str:
        listed = concept < len(built.classes)
        return built.classes[concept].name if listed else f"{lexicon.name(concept)} (rival)"

    return [
        Click(row["query"], row["clicks"], [name(concept) for concept in evidence[row["row"]]])
        for row in each.to_pylist()
    ]


def _neighbours(built: BuiltDataset, image_id: str, original: str, count: int) -> list[Neighbour]:
    ids, vectors = built.embedded(built.shard_of(image_id))
    if (own := columns.rows_of(pa.array([image_id]), ids)[0]) < 0:
        return []
    point, found = geometry.unit(vectors[own]), []
    for shard in built.shards:
        ids, vectors = built.embedded(shard)
        if not len(ids):
            continue
        table = built.decisions(shard, ["image_id", "label", "reason", "original"])
        table = table.take(columns.rows_of(ids, table["image_id"]))
        table = table.append_column("similarity", pa.array(geometry.unit(vectors) @ point))
        table = table.filter(pc.field("original").is_null() & (pc.field("image_id") != original))
        for row in table.sort_by([("similarity", "descending")])[:count].to_pylist():
            label = None if row["reason"] else row["label"]
            found.append(Neighbour(row["image_id"], row["similarity"], label, row["reason"]))
    return sorted(found, key=lambda near: (-near.similarity, near.image_id))[:count]
