"""Where the page finds each picture: in its exported file, or in a thumbnail."""

import base64
import io

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoset import cores, storage
from autoset.arrays import columns
from autoset.config.images import ImagesConfig
from autoset.dataset.reader import BuiltDataset
from autoset.inputs import images
from autoset.inputs.images.reading import batch_reader
from autoset.report.selection import first_seen

_SIDE, _BATCH = 128, 32
_BROWSERS_SHOW = r"\.(jpg|png|webp|gif|bmp|avif)$"


def sources(dataset: BuiltDataset, rows: pa.Table, most: int) -> pa.Array:
    """For each row, a path within the dataset or a data URL. It is empty if there is no readable image, and
    null if the row is not among the `most` that get a thumbnail."""
    # A page that is fetched from a bucket arrives without the files beside it.
    is_linked = pc.and_(
        pc.match_substring_regex(rows["path"], _BROWSERS_SHOW), storage.is_local(dataset.folder)
    )
    links = pc.if_else(is_linked, rows["path"], None)
    known = pc.coalesce(links, pc.if_else(rows["codec"].is_null(), "", None))
    chosen = first_seen(rows, np.flatnonzero(known.is_null().to_numpy()))[:most]
    urls = [
        f"data:image/jpeg;base64,{base64.b64encode(file).decode()}" if file else ""
        for file in make(dataset, rows.take(chosen))
    ]
    places = columns.rows_of(pa.array(np.arange(len(rows))), pa.array(chosen))
    return pc.coalesce(known, columns.take(pa.array(urls, pa.string()), places))


def make(dataset: BuiltDataset, rows: pa.Table) -> list[bytes]:
    """A JPEG file for each row of `decisions`, or no bytes if its image cannot be read."""
    # While the report is written, the exported files are not yet in their places.
    rows = columns.with_columns(rows, path=pa.nulls(len(rows), pa.string()))
    contents = batch_reader(dataset.locate(rows), _BATCH, dataset.config.images)

    def some(start: int) -> list[bytes]:
        return [_thumbnail(data, dataset.config.images) for data in contents(start)]

    return [file for batch in cores.parallel_map(some, range(0, len(rows), _BATCH)) for file in batch]


def _thumbnail(data: bytes | images.Unreadable, config: ImagesConfig) -> bytes:
    try:
        image = images.decode(data, _SIDE, config).image
    except images.Unreadable:
        return b""
    image.thumbnail((_SIDE, _SIDE))
    image.info.clear()  # A photo's comment would be copied.
    image.save(file := io.BytesIO(), "JPEG", quality=60, optimize=True)  # WebP takes six times as long.
    return file.getvalue()
