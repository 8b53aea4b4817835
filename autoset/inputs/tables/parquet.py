"""Parquet. Columns keep their types, and spans are row groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq

from autoset import storage
from autoset.errors import UserError
from autoset.inputs.tables.base import Hints, Rows, Span, TableFile
from autoset.inputs.tables.nested import as_text, flat
from autoset.storage.streams import reading

_BATCH_ROWS, _BATCH_BYTES = 1 << 16, 16 << 20
_SAMPLE = 2000


@dataclass(frozen=True)
class Parquet(TableFile):
    nested: tuple[str, ...]
    """The file's own columns whose fields are given by dotted path."""

    @classmethod
    def open(cls, path: str, hints: Hints) -> Self | None:
        with reading(path), storage.open_file(path) as file:
            if file.read(5) != b"PAR1\x15" and not (path.lower().endswith(".parquet") and file.size()):
                return None
            schema = pq.read_schema(file)
            names, nested = schema.names, [f.name for f in schema if hints.nested and _has_fields(f.type)]
            if nested:  # The keys of a map are only in its rows.
                first = next(pq.ParquetFile(file).iter_batches(_SAMPLE, columns=nested), None)
                paths = {path: None for row in (first.to_pylist() if first else ()) for path in flat(row)}
                names = [name for name in names if name not in nested] + list(paths)
        if len(set(names)) < len(names):
            raise UserError(f"{path} has two columns of the same name: {names}. Rename one.")
        return cls(path, tuple(names), tuple(nested))

    def split(self, size: int) -> dict[Span, int]:
        with reading(self.path), storage.open_file(self.path) as file:
            metadata = pq.read_metadata(file)
        spans, start, held = {}, 0, 0
        for stop in range(1, metadata.num_row_groups + 1):
            held += metadata.row_group(stop - 1).total_byte_size
            if held >= size or stop == metadata.num_row_groups:
                spans[Span(start, stop)], start, held = held, stop, 0
        return spans

    def read(self, span: Span, columns: Sequence[str] | None = None) -> Iterator[Rows]:
        with reading(self.path), storage.open_file(self.path) as file:
            parquet = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            wanted = columns or self.columns
            own = [*{top if (top := c.split(".")[0]) in self.nested else c: None for c in wanted}]
            if not parquet.metadata.num_rows:
                yield Rows(self._select(parquet.read(own), wanted))
                return
            groups = range(parquet.num_row_groups)[span.start : span.stop]
            # A row may hold a whole image.
            held = map(parquet.metadata.row_group, groups)
            row_bytes = max(group.total_byte_size // max(group.num_rows, 1) for group in held)
            count = min(_BATCH_ROWS, _BATCH_BYTES // max(row_bytes, 1) + 1)
            for batch in parquet.iter_batches(count, groups, own, use_threads=False):
                yield Rows(self._select(pa.Table.from_batches([batch]), wanted))

    def _select(self, table: pa.Table, names: Sequence[str]) -> pa.Table:
        flattened = table
        while self.nested and any(pa.types.is_struct(kind) for kind in flattened.schema.types):
            flattened = flattened.flatten()
        if in_lists := [name for name in names if name not in flattened.column_names]:
            rows = [*map(flat, table.select(list({name.split(".")[0] for name in in_lists})).to_pylist())]
            for name in in_lists:
                cells = pa.array([as_text(row.get(name)) for row in rows], pa.string())
                flattened = flattened.append_column(name, cells)
        return flattened.select(names)


def _has_fields(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) or (kind.num_fields == 1 and _has_fields(kind.field(0).type))
