"""<split>/<class>/<image>, with a table of labels and other columns in each split."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from autoset.dataset.reader import BuiltDataset
from autoset.exports import rows
from autoset.inputs.class_folders import class_folder, file_name

_BATCH_BYTES = 32 << 20


def write(dataset: BuiltDataset, out: Path) -> dict[str, int]:
    folders = [class_folder(spec.name) for spec in dataset.classes]
    schema = rows.schema(dataset, pa.field("file_name", pa.string()))

    def save(split: str, sample: rows.Sample) -> dict[str, object]:
        name = f"{folders[sample.row['label']]}/{file_name(sample.row['image_id'])}{sample.extension}"
        with open(out / split / name, "xb") as file:
            file.write(sample.content)
        return {"file_name": name, **sample.row}

    def write_split(split: str, samples: Iterator[rows.Sample]) -> None:
        # Even without images: loaders that number the folders then agree between splits.
        for folder in folders:
            (out / split / folder).mkdir(parents=True)
        with pq.ParquetWriter(out / split / "metadata.parquet", schema) as writer:
            for _, batch in rows.runs(samples, _BATCH_BYTES):
                writer.write_table(pa.Table.from_pylist([save(split, sample) for sample in batch], schema))

    return rows.write_splits(dataset, write_split)
