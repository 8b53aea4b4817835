"""The feature store: each image is embedded once per model, size and number format."""

import hashlib
import re
from collections.abc import Callable
from functools import lru_cache
from itertools import batched
from pathlib import Path
from threading import Lock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoset import cores, storage
from autoset.arrays import columns
from autoset.arrays.hashing import digest, hash_uniform
from autoset.config.backbone import BackboneConfig
from autoset.config.images import ImagesConfig
from autoset.inputs import images
from autoset.inputs.images.reading import batch_reader
from autoset.labelling.copies import signatures
from autoset.labelling.twins import sketch
from autoset.models.backbones import hub, positions, preprocessing
from autoset.models.backbones.backbone import Backbone, batch_size, choose_dtype, size_of

FORMAT = 1
"""Of the stored features. It is apart from that of the stages, because these cost far more to make again."""
_STORED = pa.schema(
    {
        "content": pa.string(),
        "width": pa.int32(),
        "height": pa.int32(),
        "extension": pa.string(),
        "signature": pa.large_binary(),
        "features": pa.large_binary(),
        "sketch": pa.large_binary(),
    }
)
EMBEDDED = pa.schema([*_STORED, ("reason", pa.string()), ("detail", pa.string())])
"""`features` are float16 and `signature` int8. An unreadable image has only `reason` and `detail`."""

_IMAGES_PER_FILE = 512
"""A kill loses this much work, or a few batches for each core if that is more."""
_loading = Lock()


def variant(config: BackboneConfig) -> str:
    """A name for the features that `config` gives. Only with dtype=auto does it depend on the machine."""
    model = config.model
    weights = digest(
        repr((FORMAT, *_weights(hub.folder(model), hub.revision(model)), *_mended(model))).encode()
    )
    size = f"{config.size}local" if positions.local_grid(config) else config.size
    return f"{weights[:12]}-{size}-{choose_dtype(config) if config.dtype == 'auto' else config.dtype}"


def as_held(config: BackboneConfig, work: str) -> BackboneConfig:
    """With dtype=auto, features that `work` already holds are worth more than a faster number format."""
    weights, _, fastest = variant(config).split("-")
    held = {path.split("-")[-1] for path in storage.listing(f"{work}/features") if f"/{weights}-" in path}
    if config.dtype != "auto" or not held or fastest in held:
        return config
    return config.model_copy(update={"dtype": min(held)})


def _mended(model: str) -> list[str]:
    """Sets a model's features apart from those of the first release, if that fed it wrongly."""
    now = preprocessing.of(model)
    then = preprocessing.IMAGENET | hub.settings(model, "preprocessor_config.json")
    is_same = all(np.allclose(now[key], then[key] or 0, atol=1e-4) for key in preprocessing.IMAGENET)
    was_masked = "mask_ratio" in hub.settings(model, "config.json")
    return [] if is_same and not (now.get("reversed") or was_masked) else ["mended"]


@lru_cache(4)
def _weights(folder: Path, revision: str) -> list[str]:
    """The hub's name and commit, or a folder's content: its copy on a worker has other dates."""
    if revision == folder.name:
        return [str(folder).split("models--")[-1], revision]
    found = []
    for path in sorted(filter(Path.is_file, folder.glob("*.*"))):
        with path.open("rb") as file:
            found.append(hashlib.file_digest(file, "sha256").hexdigest())
    return found


@lru_cache(2)
def _backbone(config: BackboneConfig, version: str) -> Backbone:
    return Backbone(config)


def embed(
    located: pa.Table, work: str, config: BackboneConfig, limits: ImagesConfig, advance: Callable[[int], None]
) -> pa.Table:
    """An EMBEDDED row for each row of `located`, which has `image_id` and a downloaded location."""
    if not len(located):
        return EMBEDDED.empty_table()
    located = located.take(order := images.reading_order(located))
    folder, hashes = f"{work}/features/{variant(config)}", hash_uniform(located["image_id"], "shard")
    stored = _stored(folder, hashes.min(), hashes.max(), limits.max_pixels)
    known = {content: row for row, content in enumerate(stored["content"].to_pylist())}
    size = batch_size(size_of(config))
    contents = batch_reader(located, size, limits)

    def one_batch(start: int) -> list[dict]:
        rows, fresh = [], []
        for data in contents(start):
            try:
                if isinstance(data, images.Unreadable):
                    raise data
                row: dict = {"content": digest(data)}
                if row["content"] in known:
                    row = stored[known[row["content"]] :][:1].to_pylist()[0]
                else:
                    decoded = images.decode(data, config.size, limits)
                    row |= {"width": decoded.width, "height": decoded.height, "extension": decoded.extension}
                    fresh.append((row, decoded.image))
            except images.Unreadable as error:
                row = {"reason": error.reason, "detail": error.detail}
            rows.append(row)
        if fresh:
            with _loading:
                backbone = _backbone(config, folder)
            pictures = [picture for _, picture in fresh]
            features = backbone.embed(pictures).astype(np.float16)
            for (row, picture), vector, signature in zip(fresh, features, signatures(pictures), strict=True):
                row |= {
                    "features": vector.tobytes(),
                    "signature": signature.tobytes(),
                    "sketch": sketch(picture),
                }
        advance(len(rows))
        return rows

    parts, per_file = [], max(_IMAGES_PER_FILE // size, 8 * cores.COUNT)
    for starts in batched(range(0, len(located), size), per_file, strict=False):
        batches = cores.parallel_map(one_batch, starts)
        parts.append(pa.Table.from_pylist([row for batch in batches for row in batch], EMBEDDED))
        is_new = pc.and_(
            parts[-1]["content"].is_valid(), columns.rows_of(parts[-1]["content"], stored["content"]) < 0
        )
        if (new := parts[-1].filter(is_new).select(_STORED.names)).num_rows:
            # Named by content, so that two workers on the same task leave one file.
            name = digest("".join(new["content"].to_pylist()).encode())
            reach = hashes[starts[0] : starts[-1] + size]
            storage.write_table(f"{folder}/{reach.min():.17f}_{reach.max():.17f}_{name[:12]}.parquet", new)
    return pa.concat_tables(parts).take(order.argsort())


def _read(path: str) -> pa.Table:
    try:
        return storage.read_table(path)
    except pa.ArrowInvalid, FileNotFoundError:  # Cut short. What it held is embedded again.
        storage.remove_file(path)
        return _STORED.empty_table()


def _stored(folder: str, low: float, high: float, max_pixels: int) -> pa.Table:
    """What was stored for IDs whose hashes may lie between `low` and `high`. File names give their range."""
    paths = []
    for path in storage.listing(folder):
        reach = re.search(r"/([\d.]+)_([\d.]+)_\w+\.parquet$", path)
        if reach and float(reach[1]) <= high + 1e-15 and float(reach[2]) >= low - 1e-15:
            paths.append(path)
    tables = [_STORED.empty_table(), *storage.each(_read, paths, folder)]
    stored = pa.concat_tables(tables, promote_options="default")  # The first release stored no sketches.
    # What a cold run would refuse to decode must not be let in by an earlier one.
    return stored.filter(pc.field("width").cast(pa.int64()) * pc.field("height") <= max_pixels)
