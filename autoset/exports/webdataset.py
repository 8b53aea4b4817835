"""Tar shards in which each image is three files: <key>.<extension>, <key>.cls and <key>.json."""

import io
import json
import tarfile
from collections.abc import Iterator
from pathlib import Path

from autoset.arrays.hashing import digest
from autoset.dataset.reader import BuiltDataset
from autoset.exports import rows


def write(dataset: BuiltDataset, out: Path) -> dict[str, int]:
    def write_split(split: str, samples: Iterator[rows.Sample]) -> None:
        for number, shard in rows.runs(samples, rows.SHARD_BYTES):
            with tarfile.open(out / f"{split}-{number:05}.tar", "x") as archive:
                for sample in shard:
                    _add(archive, sample)

    (out / "classes.txt").write_text("".join(f"{spec.name}\n" for spec in dataset.classes), "utf-8")
    return rows.write_splits(dataset, write_split)


def _add(archive: tarfile.TarFile, sample: rows.Sample) -> None:
    # A key ends at the first dot, so the ID cannot be one.
    key = digest(sample.row["image_id"].encode())
    row = sample.row | {"extra": json.loads(sample.row["extra"] or "null")}
    files = {
        sample.extension: sample.content,
        ".cls": str(row["label"]).encode(),
        ".json": json.dumps(row, ensure_ascii=False).encode(),
    }
    for extension, content in files.items():
        member = tarfile.TarInfo(key + extension)
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
