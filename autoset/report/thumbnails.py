"""Where the page finds each picture: in its exported file, or in a thumbnail inside the page."""

import base64
import io
from urllib.parse import quote

import pyarrow as pa

from autoset import cores
from autoset.arrays import columns
from autoset.config.images import ImagesConfig
from autoset.dataset.reader import BuiltDataset
from autoset.inputs import images

_SIDE, _SMALL_SIDE, _MANY = 128, 88, 1500
"""A page with many thumbnails gets small ones, which halves their bytes."""
_BATCH = 32


def sources(dataset: BuiltDataset, rows: pa.Table, linked: bool) -> list[str | None]:
    """A URL for each row of `decisions`, or None if it has no readable image."""
    # Few browsers show TIFF.
    links = [
        quote(path) if linked and path and not path.endswith(".tiff") else None
        for path in rows["path"].to_pylist()
    ]
    rest = rows.filter(pa.array([link is None for link in links], pa.bool_()))
    rest = columns.with_columns(rest, path=pa.nulls(len(rest), pa.string()))
    side = _SIDE if len(rest) <= _MANY else _SMALL_SIDE

    def embed(start: int) -> list[str | None]:
        files = dataset.read_images(rest[start : start + _BATCH])
        return [_thumbnail(data, side, dataset.config.images) for data in files]

    embedded = (url for batch in cores.parallel_map(embed, range(0, len(rest), _BATCH)) for url in batch)
    return [link or next(embedded) for link in links]


def _thumbnail(data: bytes | images.Unreadable, side: int, config: ImagesConfig) -> str | None:
    try:
        image = images.decode(data, side, config).image
    except images.Unreadable:
        return None
    image.thumbnail((side, side))
    image.save(file := io.BytesIO(), "WEBP", quality=55, method=0)
    return f"data:image/webp;base64,{base64.b64encode(file.getvalue()).decode()}"
