"""The list of each class's images, in parts: one for each batch of shards, so that memory stays bounded.

A small dataset's parts are inside report.html. A larger one's are scripts in report/, the only kind of data
that a browser lets a page on disk load.
"""

import json
from collections.abc import Iterable, Iterator
from itertools import batched
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoset import progress, storage
from autoset.arrays import columns
from autoset.arrays.hashing import digest
from autoset.dataset.format import OWN, BuildRecord
from autoset.dataset.reader import BuiltDataset
from autoset.errors import UserError, suggest
from autoset.inputs.classes import class_numbers
from autoset.inputs.images import LOCATION
from autoset.inputs.marks import shown_ids
from autoset.report import thumbnails

THUMBNAILS = 5000
"""The most that a build makes for the lists. Up to this many images, the report is one file."""
_IMAGES_PER_BATCH, _THUMBNAILS_AT_ONCE = 250_000, 2048
_SHOWN = ["image_id", "outcome", "split", "label", "confidence", "similarity", "clicked", "other"]
"""No query is here, and no `detail` or location, which may hold a local path."""
_READ = [*{*_SHOWN, "reason", "origin", "label_id", "path", "digest", *LOCATION.names} - {"outcome"}]
_PREFIX = "document.currentScript.content="


def batches(run: BuildRecord) -> list[tuple[int, ...]]:
    size = max(run.shards * _IMAGES_PER_BATCH // max(run.counts.images, 1), 1)
    return list(batched(range(run.shards), size, strict=False))


def decisions(dataset: BuiltDataset, shards: Iterable[int]) -> pa.Table:
    return pa.concat_tables(dataset.decisions(shard, sorted(_READ)) for shard in shards)


def shown(dataset: BuiltDataset, rows: pa.Table, most_thumbnails: int) -> pa.Table:
    """What the page may know of these images."""
    return columns.with_columns(
        rows.select(_SHOWN),
        image_id=shown_ids(rows["image_id"]),
        similarity=pc.round(rows["similarity"].cast(pa.float64()), 2),
        source=thumbnails.sources(dataset, rows, most_thumbnails),
    )


def parts(dataset: BuiltDataset, table: pa.Table, most_thumbnails: int) -> Iterator[tuple[int, pa.Table]]:
    """Each class that has images in the batch `table`, with those."""
    table = table.filter(pc.field("subject") >= 0).sort_by("subject")
    listed = shown(dataset, table, most_thumbnails)
    for subject, start, count in zip(
        *np.unique(table["subject"].to_numpy(), return_index=True, return_counts=True), strict=True
    ):
        yield int(subject), listed[start : start + count]


def store(folder: str, number: int, build: str, batch: dict[int, pa.Table]) -> dict[int, str]:
    """Write the parts of one batch, and give their paths."""
    paths = {subject: _path(subject, number) for subject in batch}

    def write(subject: int) -> None:
        _write(f"{folder}/{paths[subject]}", {"build": build, "images": batch[subject].to_pydict()})

    storage.write_bytes(f"{folder}/report/{OWN}", b"")
    storage.each(write, batch, folder)
    return paths


def add_thumbnails(dataset: storage.AnyPath, classes: Iterable[str] = ()) -> int:
    """Make the thumbnails that a large build left out of its report. This needs the build's work folder.

    Args:
        dataset: The folder that `build` wrote.
        classes: Whose images to show. By default, those of every class.

    Returns:
        How many were made. They last until the next build.
    """
    built, asked = BuiltDataset(dataset), [classes] if isinstance(classes, str) else list(classes)
    names, made = [entry.name for entry in built.classes], 0
    numbers = class_numbers(asked or names, names)
    for name in asked:
        if name not in numbers:
            raise UserError(f"{dataset} has no class {name!r}.{suggest(name, names)}")
    stored = storage.listing(f"{built.folder}/report")
    with progress.bar("thumbnails", None, "images") as advance:
        for number, shards in enumerate(batches(built.record)):
            table = decisions(built, shards).combine_chunks()
            row_of = {name: row for row, name in enumerate(shown_ids(table["image_id"]).to_pylist())}
            for path in {f"{built.folder}/{_path(n, number)}" for n in numbers.values()} & stored.keys():
                content = json.loads(storage.read_bytes(path).removeprefix(_PREFIX.encode()))
                ids, sources = content["images"]["image_id"], content["images"]["source"]
                lacking = [n for n, source in enumerate(sources) if source is None]
                for some in batched(lacking, _THUMBNAILS_AT_ONCE, strict=False):
                    files = _thumbnail_files(built, table.take([row_of[ids[n]] for n in some]))
                    for n, file in zip(some, files, strict=True):
                        sources[n], made = file, made + bool(file)
                    advance(len(some))
                if lacking:
                    _write(path, content)
    return made


def _thumbnail_files(built: BuiltDataset, rows: pa.Table) -> list[str]:
    """Files of their own, so that a browser reads only those in view."""

    def write(file: bytes) -> str:
        if not file:
            return ""
        name = digest(file)
        storage.put(f"{built.folder}/{(path := f'report/{name[:2]}/{name[2:]}.jpg')}", file)
        return path

    return storage.each(write, thumbnails.make(built, rows), built.folder)


def _path(subject: int, batch: int) -> str:
    return f"report/{subject}-{batch}.js"


def _write(path: str, content: dict[str, Any]) -> None:
    storage.write_bytes(path, (_PREFIX + json.dumps(content, separators=(",", ":"))).encode())
