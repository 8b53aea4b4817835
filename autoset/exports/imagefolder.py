"""<split>/<class>/<image>, with a table of labels and other columns in each split."""

import re
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from autoset.dataset.reader import BuiltDataset
from autoset.exports import rows
from autoset.inputs.class_folders import safe_name

_BATCH_BYTES = 32 << 20
_SPLIT_WORD = re.compile(
    r"(?<![^-._ 0-9])(train(ing)?|val(id(ation)?)?|dev|test(ing)?|eval(uation)?)(?![^-._ 0-9])|^(?=__)"
)


def folder_name(name: str) -> str:
    """Hugging Face would take test/train/ for training images, and skip __x/. A tilde stops both."""
    return _SPLIT_WORD.sub(r"\g<0>~", safe_name(name, mixed_case=True))


def write(dataset: BuiltDataset, out: Path) -> dict[str, int]:
    folders = [folder_name(spec.name) for spec in dataset.classes]
    schema = rows.schema(dataset, pa.field("file_name", pa.string()))

    def save(split: str, sample: rows.Sample) -> dict[str, object]:
        name = f"{folders[sample.row['label']]}/{safe_name(sample.row['image_id'])}{sample.extension}"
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
