"""Find a log's files, and cut them into chunks that workers can read alone."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from urllib.parse import unquote

import pyarrow as pa

from autoset import storage
from autoset.config.log import LogConfig
from autoset.errors import UserError
from autoset.inputs.logs import layout
from autoset.inputs.tables import frames, open_table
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
    partitions: dict[str, str]
    """Columns that are in the file's path, as in `clicked=1/`."""
    folder: str
    """Where the paths in it start."""

    @property
    def file(self) -> str:
        return self.table.path


def plan(paths: Sequence[storage.AnyPath], config: LogConfig, chunk_size: int = 64 << 20) -> list[Chunk]:
    """The chunks of the files, folders and globs in `paths`. An empty file has none."""
    found = sorted(file for path in paths for match in storage.expand(path) for file in _files(match))
    files = {os.path.realpath(file) if storage.is_local(file) else file: file for file in found}
    if not files:
        raise UserError(f"There are no log files in {', '.join(map(str, paths))}.")
    chunks: list[Chunk] = []
    for file in files.values():
        chunks += _chunks(file, config, chunk_size, chunks[-1].table if chunks else None)
    for part in "id", "query":
        if chunks and not any(getattr(chunk.layout, part) for chunk in chunks):
            raise UserError(
                f"No file of the log has the {part} column. {chunks[0].file} has "
                f"{list(chunks[0].table.columns)}. Add the file that it joins, or set log.{part}_column."
            )
    return chunks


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


def _chunks(file: str, config: LogConfig, chunk_size: int, before: TableFile | None) -> list[Chunk]:
    info = storage.info(file)
    table = open_table(file, layout.hints(config))
    if before and _continues(table, before):
        table = replace(table, columns=before.columns)
    if not (sample := _sample(table)):
        return []
    pairs = (folder.partition("=") for folder in file.split("/")[:-1])
    partitions = {name: unquote(value) for name, sign, value in pairs if sign and name not in table.columns}
    found, version = layout.work_out(table, sample, partitions, config), (info.size, info.mtime_ns)
    return [
        Chunk(table, found, span, size, version, config.max_unreadable, partitions, frames.folder_of(file))
        for span, size in table.split(chunk_size).items()
    ]


def _continues(table: TableFile, before: TableFile) -> bool:
    """Of shards such as log.tsv000 and log.tsv001, only the first may have the header."""
    stems = {re.sub(r"(?<=\.[ct]sv)\d+", "", each.path) for each in (table, before)}
    return (
        len(stems) == 1
        and len(table.columns) == len(before.columns)
        and all(map(str.isdecimal, table.columns))
    )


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
