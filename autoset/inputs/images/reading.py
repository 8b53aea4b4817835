"""From locations to the bytes of image files.

A request to a store takes as long as reading megabytes. So neighbours in an archive there are fetched
together, as a run, and runs are fetched ahead of their use.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache, partial
from itertools import accumulate, count, groupby, islice, repeat, tee
from threading import Lock
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoset import storage
from autoset.arrays.hashing import digest
from autoset.config.images import ImagesConfig
from autoset.inputs.images import base64_tsv, zip_file
from autoset.inputs.images.records import Location, Unreadable, file_version, from_table, too_large

_GAP, _RUN = 2**19, 2**22
"""The most bytes between two images of a run, and from its first image to the end of its last."""
_WINDOW = 2**26
"""Rows with this many bytes are fetched in the order that suits the store, and wait in memory."""
_ZIP_HEADER = 2**10
"""Enough for nearly any. A member with a longer one costs another request."""

type Content = bytes | Unreadable


class _Row(NamedTuple):
    number: int
    location: Location
    digest: str | None


def read(locations: pa.Table, config: ImagesConfig) -> Iterator[Content]:
    """One item per row, in order, checked against `digest` if there is such a column.

    A failing disk or store raises: that is not the image's fault.
    """
    digests = locations["digest"].to_pylist() if "digest" in locations.column_names else repeat(None)
    rows, archive = map(_Row, count(), from_table(locations), digests), lru_cache(16)(_Archive)
    if not _in_store(locations):
        return (_checked(row, archive(row.location.file), config) for row in rows)
    runs = ((run, archive(run[0].location.file)) for run in _runs(_sorted_nearby(rows)))
    return _in_order(storage.ahead(lambda item: _read_run(*item, config), runs))


def reading_order(locations: pa.Table) -> np.ndarray:
    """Rows by file and offset, so that neighbours in an archive can be fetched together."""
    return pc.sort_indices(locations, [("file", "ascending"), ("offset", "ascending")]).to_numpy().astype(int)


def batch_reader(locations: pa.Table, size: int, config: ImagesConfig) -> Callable[[int], Iterable[Content]]:
    """Gives the `size` images from a row on. Threads may share it, and ask for each batch once, in turn."""
    if not _in_store(locations):
        return lambda start: read(locations[start : start + size], config)
    contents, lock = read(locations, config), Lock()
    starts, waiting, failures = iter(range(0, len(locations), size)), {}, list[Exception]()

    def batch(start: int) -> list[Content]:
        with lock:
            while start not in waiting:
                if failures:  # The thread that met it need not be the first to report.
                    raise failures[0]
                try:
                    waiting[next(starts)] = list(islice(contents, size))
                except Exception as error:
                    failures.append(error)
            return waiting.pop(start)

    return batch


def _in_store(locations: pa.Table) -> bool:
    files = pc.unique(locations["file"].filter(pc.not_equal(locations["codec"], "unreadable")))
    return not all(map(storage.is_local, files.drop_null().to_pylist()))


def _sorted_nearby(rows: Iterable[_Row]) -> Iterator[_Row]:
    """An image of unknown size counts as a whole run."""
    rows, sizes = tee(rows)
    totals = accumulate(row.location.length or _RUN for row in sizes)
    for _, window in groupby(rows, lambda _: next(totals) // _WINDOW):
        yield from sorted(window, key=lambda row: (row.location.file or "", row.location.offset or 0))


def _in_order(runs: Iterable[dict[int, Content]]) -> Iterator[Content]:
    waiting, due = dict[int, Content](), 0
    for run in runs:
        waiting |= run
        while due in waiting:
            yield waiting.pop(due)
            due += 1


def _runs(rows: Iterable[_Row]) -> Iterator[list[_Row]]:
    run: list[_Row] = []
    for row in rows:
        if run and not _continues(run[0].location, run[-1].location, row.location):
            yield run
            run = []
        run.append(row)
    if run:
        yield run


def _continues(first: Location, last: Location, then: Location) -> bool:
    if then.file != first.file or None in (last.offset, last.length, then.offset, then.length):
        return False
    (start, _), (before, end), (offset, stop) = map(_span, (first, last, then))
    return before <= offset <= end + _GAP and stop - start <= _RUN


def _span(location: Location) -> tuple[int, int]:
    start = location.offset or 0
    return start, start + (location.length or 0) + _ZIP_HEADER * (location.codec == "zip")


class _Archive:
    """A file that is opened when first needed. Arrow closes it as soon as nothing refers to it."""

    def __init__(self, path: str) -> None:
        self._lock = Lock()
        self._file, self._version = (
            cache(partial(storage.open_file, path)),
            cache(partial(file_version, path)),
        )

    def size(self) -> int:
        with self._lock:
            return self._file().size()

    def version(self) -> str:
        with self._lock:
            return self._version()

    def read_at(self, size: int, offset: int) -> bytes:
        return self._file().read_at(size, offset)


def _read_run(run: list[_Row], archive: _Archive, config: ImagesConfig) -> dict[int, Content]:
    start, stop = _span(run[0].location)[0], _span(run[-1].location)[1]
    fetched = cache(lambda: archive.read_at(stop - start, start))

    def read_at(size: int, offset: int) -> bytes:
        if start <= offset and offset + size <= stop:
            return fetched()[offset - start : offset - start + size]
        return archive.read_at(size, offset)

    return {row.number: _checked(row, archive, config, read_at) for row in run}


def _checked(
    row: _Row, archive: _Archive, config: ImagesConfig, read_at: zip_file.ReadAt | None = None
) -> Content:
    _, location, expected = row
    try:
        content = _content(location, archive, config, read_at or archive.read_at)
        if expected and digest(content) != expected:
            raise Unreadable("changed", f"{location.file} is not the image that was labelled")
        return content or Unreadable("empty", "0 bytes")
    except Unreadable as error:
        return error.with_traceback(None)  # Its frames hold the bytes of the whole run.
    except FileNotFoundError, NotADirectoryError, IsADirectoryError:
        return Unreadable("missing", f"no file at {location.file}")
    except PermissionError:
        return Unreadable("no_permission", f"may not read {location.file}")


def _content(location: Location, archive: _Archive, config: ImagesConfig, read_at: zip_file.ReadAt) -> bytes:
    path, offset, length, codec, version = location
    if codec == "unreadable":
        raise Unreadable(version, path)
    if codec == "url":
        raise Unreadable("not_downloaded", path)
    if codec is None:
        raise Unreadable("missing", "no image has this ID")
    if (length or 0) > (config.max_bytes * 4 // 3 + 4 if codec == "base64" else config.max_bytes):
        raise too_large(config)
    if offset is None or length is None:
        if len(data := storage.read_bytes(path, config.max_bytes + 1)) > config.max_bytes:
            raise too_large(config)
        return data
    # In a rewritten archive, another image may now be at this offset.
    if not 0 <= offset <= archive.size() - length or (
        codec in ("tar", "base64") and archive.version() != version
    ):
        raise Unreadable("changed", f"{path} has changed since it was listed")
    if codec == "zip":
        return zip_file.extract(read_at, offset, length, version, config)
    data = read_at(length, offset)
    return base64_tsv.extract(data) if codec == "base64" else data
