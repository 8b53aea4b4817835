"""What every export says about an image, and the stream of images that the formats write."""

import io
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from autoset import progress
from autoset.arrays import columns
from autoset.arrays.hashing import hash_uniform
from autoset.config.images import ImagesConfig
from autoset.dataset.format import SPLITS
from autoset.dataset.reader import BuiltDataset
from autoset.errors import UserError
from autoset.inputs import images
from autoset.inputs.class_folders import public_id
from autoset.storage import versions

COLUMNS = pa.schema(
    {
        "image_id": pa.string(),
        "label": pa.int64(),
        "label_name": pa.string(),
        "labels": pa.list_(pa.string()),
        "confidence": pa.float64(),
        "origin": pa.string(),
        "width": pa.int32(),
        "height": pa.int32(),
        "group": pa.string(),
        "extra": pa.string(),
    }
)
"""`label` is the number, as loaders expect. The source is left out: a path or signed URL may be private."""
SHARD_BYTES = 256 << 20
_ROWS_AT_ONCE = 4096
_USUAL = ".jpg", ".png", ".webp", ".bmp", ".tiff"
"""Some loaders pass over any other file without a word, so those are exported as JPEG."""


class Sample(NamedTuple):
    row: dict[str, Any]
    """Of COLUMNS."""
    content: bytes

    @property
    def extension(self) -> str:
        return images.extension(self.content)


def described(manifest: pa.Table) -> pa.Table:
    """Rows of the manifest as COLUMNS."""
    ids = pa.array([*map(public_id, manifest["image_id"].to_pylist())], pa.string())
    renamed = columns.with_columns(
        manifest, image_id=ids, label=manifest["label_id"], label_name=manifest["label"]
    )
    return renamed.select(COLUMNS.names).cast(COLUMNS)


def schema(dataset: BuiltDataset, image: pa.Field) -> pa.Schema:
    """`image` and COLUMNS, with the note from which Hugging Face learns all the class names."""
    features: dict[str, Any] = {"label": {"_type": "ClassLabel", "names": [c.name for c in dataset.classes]}}
    if image.name == "image":
        features["image"] = {"_type": "Image"}
    notes = {
        "huggingface": json.dumps({"info": {"features": features}}),
        "autoset_format": str(versions.current("export")),
    }
    return pa.schema([image, *COLUMNS], notes)


def write_splits(dataset: BuiltDataset, write: Callable[[str, Iterator[Sample]], None]) -> dict[str, int]:
    """Call `write` with each split that has images, and count what it took."""
    counts: Counter[str] = Counter()

    def samples(split: str) -> Iterator[Sample]:
        for part in dataset.manifest_parts():
            part = part.filter(pc.field("split") == split)
            # IDs often start with the class, and a stream sorted by class is of no use for training.
            part = part.take(hash_uniform(part["image_id"], "export").argsort())
            rows = (row for batch in described(part).to_batches(_ROWS_AT_ONCE) for row in batch.to_pylist())
            for row, content in zip(rows, dataset.read_images(part), strict=True):
                yield Sample(row, _loadable(content, row["image_id"], dataset.config.images))
                counts[split] += 1
                advance(1)

    with progress.bar("export", dataset.record.counts.kept, "images") as advance:
        for split in SPLITS:
            if dataset.record.counts.kept_by_split.get(split):
                write(split, samples(split))
    return dict(counts)


def runs(samples: Iterable[Sample], size: int) -> Iterator[tuple[int, Iterator[Sample]]]:
    """Numbered runs of samples, each of about `size` bytes. Finish one before taking the next."""
    number = held = 0

    def run_of(sample: Sample) -> int:
        nonlocal number, held
        if held >= size:
            number, held = number + 1, 0
        held += len(sample.content)
        return number

    return groupby(samples, run_of)


def _loadable(content: bytes | images.Unreadable, image_id: str, limits: ImagesConfig) -> bytes:
    if isinstance(content, bytes) and images.extension(content) in _USUAL:
        return content
    try:
        whole = images.decode(content, limits.max_pixels, limits).image
        whole.save(converted := io.BytesIO(), "JPEG", quality=95, subsampling=0)
    except (images.Unreadable, OSError) as error:
        raise UserError(
            f"Cannot read the image {image_id!r} ({error}). "
            "Put it back, or build again with --images. Only xlsa17 can do without the image files."
        ) from None
    return converted.getvalue()
