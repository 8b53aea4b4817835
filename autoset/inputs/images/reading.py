"""From locations to the bytes of image files."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoset import storage
from autoset.arrays.hashing import digest
from autoset.config.images import ImagesConfig
from autoset.inputs.images import base64_tsv, zip_file
from autoset.inputs.images.records import Location, Unreadable, file_version, from_table, too_large


def read(locations: pa.Table, config: ImagesConfig) -> Iterator[bytes | Unreadable]:
    """One item per row, in order, checked against `digest` if there is such a column.

    A failing disk or store raises: that is not the image's fault.
    """
    reader = _Reader(config)
    digests = locations["digest"].to_pylist() if "digest" in locations.column_names else repeat(None)
    for location, expected in zip(from_table(locations), digests, strict=False):
        try:
            content = reader.read(location)
            if expected and digest(content) != expected:
                raise Unreadable("changed", f"{location.file} is not the image that was labelled")
            yield content or Unreadable("empty", "0 bytes")
        except Unreadable as error:
            yield error
        except FileNotFoundError, NotADirectoryError, IsADirectoryError:
            yield Unreadable("missing", f"no file at {location.file}")
        except PermissionError:
            yield Unreadable("no_permission", f"may not read {location.file}")


def reading_order(locations: pa.Table) -> np.ndarray:
    """Rows by file and offset, so that neighbours in an archive can be fetched together."""
    return pc.sort_indices(locations, [("file", "ascending"), ("offset", "ascending")]).to_numpy().astype(int)


class _Reader:
    def __init__(self, config: ImagesConfig) -> None:
        self.config = config
        # Arrow closes a file as soon as the cache lets go of it.
        self.open = lru_cache(16)(storage.open_file)
        self.version = lru_cache(None)(file_version)

    def read(self, location: Location) -> bytes:
        path, offset, length, codec, version = location
        if codec == "unreadable":
            raise Unreadable(version, path)
        if codec == "url":
            raise Unreadable("not_downloaded", path)
        if codec is None:
            raise Unreadable("missing", "no image has this ID")
        file = self.open(path)
        if offset is None or length is None:
            offset, length = 0, file.size()
        if length > (self.config.max_bytes * 4 // 3 + 4 if codec == "base64" else self.config.max_bytes):
            raise too_large(self.config)
        # In a rewritten archive, another image may now be at this offset.
        if not 0 <= offset <= file.size() - length or (
            codec in ("tar", "base64") and self.version(path) != version
        ):
            raise Unreadable("changed", f"{path} has changed since it was listed")
        if codec == "zip":
            return zip_file.extract(file, offset, length, version, self.config)
        data = file.read_at(length, offset)
        return base64_tsv.extract(data) if codec == "base64" else data
