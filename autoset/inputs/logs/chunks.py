"""Find a log's files, and cut them into chunks that workers can read alone."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from autoset import storage
from autoset.config.log import LogConfig
from autoset.errors import UserError
from autoset.inputs.logs import layout
from autoset.inputs.tables import open_table
from autoset.inputs.tables.base import Span, TableFile


@dataclass(frozen=True)
class Chunk:
    """Part of a log file. Its repr changes with the file, and with any setting that affects its rows."""

    table: TableFile
    layout: layout.Layout
    span: Span
    size: int
    """In bytes."""
    version: tuple[int, int | None]
    """The file's size and modification time."""
    max_unreadable: float

    @property
    def file(self) -> str:
        return self.table.path


def plan(paths: Sequence[storage.AnyPath], config: LogConfig, chunk_size: int = 64 << 20) -> list[Chunk]:
    """The chunks of the files, folders and globs in `paths`. An empty file has none."""
    found = sorted(file for path in paths for match in storage.expand(path) for file in _files(match))
    files = {os.path.realpath(file) if storage.is_local(file) else file: file for file in found}
    if not files:
        raise UserError(f"There are no log files in {', '.join(map(str, paths))}.")
    return [chunk for file in files.values() for chunk in _chunks(file, config, chunk_size)]


def _files(path: str) -> Iterator[str]:
    """`path`, or the files under it, less the markers and notes that lie beside shards."""
    if storage.info(path).is_file:
        yield path
        return
    for file, info in storage.listing(path, recursive=True).items():
        parts = file[len(path) :].lower().split("/")
        if info.is_file and not any(
            part.startswith((".", "_", "~$", "readme", "desktop.ini")) for part in parts
        ):
            yield file


def _chunks(file: str, config: LogConfig, chunk_size: int) -> list[Chunk]:
    info = storage.info(file)
    table = open_table(file, layout.hints(config))
    if not (sample := _sample(table)):
        return []
    found = layout.work_out(table, sample, config)
    return [
        Chunk(table, found, span, size, (info.size, info.mtime_ns), config.max_unreadable)
        for span, size in table.split(chunk_size).items()
    ]


def _sample(table: TableFile) -> layout.Sample:
    """The first cells of each column. Nothing if the file has no rows, not even unreadable ones."""
    sample: layout.Sample = {name: [] for name in table.columns}
    seen = 0
    for rows in table.read(Span()):
        for name, cells in sample.items():
            cells += _texts(rows.cells[name][:1000])
        seen += len(rows.cells) + len(rows.unreadable)
        if seen >= 100:
            break
    return sample if seen else {}


def _texts(column: pa.ChunkedArray) -> list[str]:
    try:
        return [cell.strip() for cell in column.cast(pa.string()).fill_null("").to_pylist()]
    except pa.ArrowException, UnicodeError:  # Lists, pixels and the like, which play no part in a log.
        return [f"<{column.type}>"]
