"""Tables in any of the formats that users bring. A new format is one file, and one entry in FORMATS."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from autoset import storage
from autoset.errors import UserError
from autoset.inputs.tables.base import Hints, Span, TableFile
from autoset.inputs.tables.columns import ID, LOCATION, find, key
from autoset.inputs.tables.delimited import Delimited
from autoset.inputs.tables.jsonl import JsonLines
from autoset.inputs.tables.parquet import Parquet

__all__ = ["ID", "LOCATION", "find", "open_table", "read_table"]

FORMATS: tuple[type[TableFile], ...] = (Parquet, JsonLines, Delimited)
"""Each is offered the file in turn."""


def open_table(path: str, hints: Hints) -> TableFile:
    for kind in FORMATS:
        if table := kind.open(path, hints):
            return table
    raise UserError(
        f"{path} is not TSV, CSV, JSON, Parquet or a workbook. Give a workbook or a compressed file "
        "its extension, and save UTF-16 with a byte-order mark."
    )


def read_table(
    path: storage.AnyPath, names: Iterable[str] = (), header: bool | None = True
) -> Iterator[pa.Table]:
    """Every column of a file, some rows at a time. Text formats give strings. A bad row is an error.

    `names` are the columns to expect besides an ID and a location, which helps to find a header under a
    title. With `header=None`, delimited text has a header only if two of its names are expected. Without
    one, the columns are "1", "2" and so on.
    """
    path = storage.absolute(path)
    hints = Hints(frozenset(map(key, names)).union(*ID, *LOCATION), header)
    for rows in open_table(path, hints).read(Span()):
        for reason, text in rows.unreadable:
            raise UserError(f"Cannot read a row of {path} ({reason}): {text[:200]!r}")
        yield rows.cells
