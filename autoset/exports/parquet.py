"""The Hugging Face layout: data/<split>-<shard>.parquet with the images inside, and a dataset card."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from autoset.dataset.reader import BuiltDataset
from autoset.exports import card, rows
from autoset.inputs.class_folders import file_name

_IMAGE = pa.field("image", pa.struct({"bytes": pa.binary(), "path": pa.string()}))
_GROUP_BYTES = 16 << 20
"""Readers fetch a whole row group to show one image."""


def write(dataset: BuiltDataset, out: Path) -> dict[str, int]:
    schema, patterns = rows.schema(dataset, _IMAGE), {}

    def write_split(split: str, samples: Iterator[rows.Sample]) -> None:
        name = "validation" if split == "val" else split
        patterns[name] = f"data/{name}-*.parquet"
        for number, shard in rows.runs(samples, rows.SHARD_BYTES):
            with pq.ParquetWriter(out / f"data/{name}-{number:05}.parquet", schema) as writer:
                for _, group in rows.runs(shard, _GROUP_BYTES):
                    writer.write_table(pa.Table.from_pylist([*map(_row, group)], schema))

    (out / "data").mkdir()
    counts = rows.write_splits(dataset, write_split)
    (out / "README.md").write_text(card.text(dataset.record, patterns), "utf-8")
    return counts


def _row(sample: rows.Sample) -> dict[str, object]:
    path = file_name(sample.row["image_id"]) + sample.extension
    return {"image": {"bytes": sample.content, "path": path}, **sample.row}
