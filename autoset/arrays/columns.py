"""Moving between Arrow's columns and NumPy's arrays."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoset.arrays.hashing import Column

_ROWS_PER_CHUNK = 100_000


def from_matrix(matrix: np.ndarray) -> pa.Array:
    """Each row's bytes. Parquet reads these many times faster than lists of numbers."""
    width = matrix.shape[1] * matrix.itemsize
    rows = pa.Array.from_buffers(
        pa.binary(width), len(matrix), [None, pa.py_buffer(np.ascontiguousarray(matrix))]
    )
    return rows.cast(pa.large_binary())


def to_matrix(column: Column, dtype: type) -> np.ndarray:
    """The reverse of `from_matrix`, for a column without nulls."""
    if not len(column):
        return np.zeros((0, 0), dtype)
    rows = whole(column).cast(pa.large_binary())
    _, offsets, content = rows.buffers()
    bounds = np.frombuffer(offsets, np.int64)[rows.offset : rows.offset + len(rows) + 1]
    if np.diff(bounds, 2).any():
        raise ValueError("The rows are not all of one length.")
    return np.frombuffer(content[bounds[0] : bounds[-1]], dtype).reshape(len(rows), -1)


def whole(column: Column) -> pa.Array:
    """As one array. Arrow's `combine_chunks` copies even a lone chunk."""
    chunked = pa.chunked_array(column)
    return chunked.chunk(0) if chunked.num_chunks == 1 else chunked.combine_chunks()


def rows_of(keys: Column, among: Column) -> np.ndarray:
    """Where each key first is in `among`, or -1."""
    return pc.index_in(keys, value_set=among).fill_null(-1).to_numpy(zero_copy_only=False)


def take(table: pa.Table | Column, rows: np.ndarray) -> pa.Table | Column:
    """Like `table.take`, with nulls for row -1."""
    return table.take(pa.array(rows, mask=rows < 0))


def where(table: pa.Table, mask: np.ndarray | Column) -> pa.Table:
    """`table.filter`, which would copy even a table that loses no row."""
    return table if pc.all(mask).as_py() else table.filter(mask)


def take_large(table: pa.Table, rows: np.ndarray) -> pa.Table:
    """`table.take` joins a column's chunks first, which overflows at 2 GB of text."""
    batches = table.to_batches()
    starts = np.cumsum([0, *map(len, batches)])

    def gather(wanted: np.ndarray) -> pa.Table:
        ordered = wanted[order := wanted.argsort()]
        groups = np.split(ordered, ordered.searchsorted(starts[1:-1]))
        parts = [
            batch.take(group - start) for batch, group, start in zip(batches, groups, starts, strict=False)
        ]
        return pa.Table.from_batches(parts, table.schema).take(order.argsort())

    return pa.concat_tables(map(gather, np.split(rows, range(_ROWS_PER_CHUNK, len(rows), _ROWS_PER_CHUNK))))


def by_name(table: pa.Table) -> dict[str, pa.ChunkedArray]:
    return dict(zip(table.column_names, table.columns, strict=True))


def with_columns(table: pa.Table, **columns: object) -> pa.Table:
    return pa.table(by_name(table) | columns)


def tally(column: Column) -> dict[str, int]:
    return dict(
        sorted((row["values"], row["counts"]) for row in pc.value_counts(column.drop_null()).to_pylist())
    )
