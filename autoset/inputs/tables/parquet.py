"""Parquet. Columns keep their types, and spans are row groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq

from autoset import storage
from autoset.errors import UserError
from autoset.inputs.tables.base import Hints, Rows, Span, TableFile
from autoset.storage.streams import reading

_BATCH_ROWS, _BATCH_BYTES = 1 << 16, 16 << 20


@dataclass(frozen=True)
class Parquet(TableFile):
    @classmethod
    def open(cls, path: str, hints: Hints) -> Self | None:
        with reading(path), storage.open_file(path) as file:
            if file.read(5) != b"PAR1\x15" and not (path.lower().endswith(".parquet") and file.size()):
                return None
            names = pq.read_schema(file).names
        if len(set(names)) < len(names):
            raise UserError(f"{path} has two columns of the same name: {names}. Rename one.")
        return cls(path, tuple(names))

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
            if not parquet.metadata.num_rows:
                yield Rows(parquet.read(columns))
                return
            groups = range(parquet.num_row_groups)[span.start : span.stop]
            # A row may hold a whole image.
            held = map(parquet.metadata.row_group, groups)
            row_bytes = max(group.total_byte_size // max(group.num_rows, 1) for group in held)
            count = min(_BATCH_ROWS, _BATCH_BYTES // max(row_bytes, 1) + 1)
            for batch in parquet.iter_batches(count, groups, columns, use_threads=False):
                yield Rows(pa.Table.from_batches([batch]))
