"""Embeddings that the user already has: Parquet files with `image_id` and `embedding`."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from autoset import storage
from autoset.arrays import halves
from autoset.errors import UserError
from autoset.inputs.ids import as_text

MAX_SIZE = 8192
_ROWS_PER_PART = 100_000
_NUMBERS_AT_ONCE = 2**20
"""Parquet's lists decode nearly twice as fast while they fit the cache."""


@dataclass(frozen=True)
class RowGroups:
    file: str
    row_groups: tuple[int, ...]
    size: int
    """The length that every embedding must have."""
    version: tuple[int, int | None]


def plan(source: storage.AnyPath) -> list[RowGroups]:
    """Split a file, a folder of files or a glob into parts."""
    parts, size = [], 0
    for match in storage.expand(source):
        inside = (
            [path for path in storage.listing(match, True) if path.endswith(".parquet")]
            if not storage.info(match).is_file
            else [match]
        )
        for path in inside:
            info, file = storage.info(path), _open(path)
            if not file.metadata.num_rows:
                continue
            size = size or _first_length(file, path)
            step = max(_ROWS_PER_PART * file.num_row_groups // file.metadata.num_rows, 1)
            groups = tuple(range(file.num_row_groups))
            parts += [
                RowGroups(path, groups[n : n + step], size, (info.size, info.mtime_ns))
                for n in groups[::step]
            ]
    if not parts:
        raise UserError(f"There are no embeddings in {source}.")
    return parts


def read(part: RowGroups) -> Iterator[tuple[pa.Array, np.ndarray]]:
    """IDs, and their embeddings as float16 unit vectors."""
    rows = _NUMBERS_AT_ONCE // part.size
    batches = _open(part.file).iter_batches(
        rows, part.row_groups, ["image_id", "embedding"], use_threads=False
    )
    for batch in batches:
        ids, lists = pc.utf8_trim_whitespace(as_text(batch["image_id"])), batch["embedding"]
        sound = pc.list_value_length(lists).fill_null(0).to_numpy() == part.size
        if sound.all():
            vectors = halves.widened(lists.flatten().to_numpy(zero_copy_only=False)).reshape(-1, part.size)
            lengths = np.sqrt(np.vecdot(vectors, vectors))
            sound = np.isfinite(lengths) & (lengths > 0) & ids.is_valid().to_numpy(zero_copy_only=False)
        if not sound.all():
            raise UserError(
                f"In {part.file}, the embedding of {ids[sound.argmin()].as_py()!r} is not {part.size} finite "
                "numbers, like the first one, or is all zeros or has no ID. Mend or remove that row."
            )
        yield ids, halves.narrowed(vectors / lengths[:, None])


def one_each(ids: pa.Array, rows: pa.Table) -> pa.ChunkedArray:
    """The `features` in `rows` for each of `ids`, or null. A lower `rank` is a closer spelling."""
    features = rows["features"]  # They are large, so only their places are sorted.
    rows = rows.drop_columns("features").append_column("place", pa.array(np.arange(len(rows))))
    rows = rows.filter(pc.is_in(rows["image_id"], ids)).sort_by("rank")
    first = rows.take(pc.index_in(rows["image_id"], value_set=rows["image_id"]))
    is_tied = pc.and_(pc.equal(rows["rank"], first["rank"]), pc.not_equal(rows["place"], first["place"]))
    differs = pc.not_equal(*(features.take(each["place"].filter(is_tied)) for each in (rows, first)))
    if clashes := rows["image_id"].filter(is_tied).filter(differs)[:1].to_pylist():
        raise UserError(f"--features has two different embeddings for {clashes[0]!r}. Keep one.")
    return features.take(rows["place"].take(pc.index_in(ids, value_set=rows["image_id"])))


def _open(path: str) -> pq.ParquetFile:
    try:
        file = pq.ParquetFile(storage.open_file(path), buffer_size=1 << 22, pre_buffer=False)
    except pa.ArrowInvalid as error:
        raise UserError(f"--features must be Parquet, and {path} is not: {error}") from None
    if not {"image_id", "embedding"} <= set(names := file.schema_arrow.names):
        raise UserError(f"--features needs the columns image_id and embedding, but {path} has {names}.")
    return file


def _first_length(file: pq.ParquetFile, path: str) -> int:
    first = next(file.iter_batches(1, columns=["embedding"]))[0][0].as_py()
    if not (isinstance(first, list) and 2 <= len(first) <= MAX_SIZE and isinstance(first[0], int | float)):
        raise UserError(f"In {path}, each embedding must be a list of 2 to {MAX_SIZE} numbers.")
    return len(first)
