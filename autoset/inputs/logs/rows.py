"""Turn a chunk of a log into checked rows."""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from autoset.errors import UserError
from autoset.inputs.logs.chunks import Chunk
from autoset.inputs.logs.clicks import counts
from autoset.inputs.tables.base import BadRow, Rows
from autoset.inputs.tables.lines import UNDECODED

ROWS = pa.schema(
    {"image_id": pa.string(), "query": pa.string(), "clicks": pa.int64(), "location": pa.string()}
)
UNREADABLE = pa.schema({"file": pa.string(), "reason": pa.string(), "text": pa.string()})
MAX_TEXT = 1000
"""Characters kept of an unreadable row."""
_TOTALS = pa.array(["Total", "TOTAL", "total", "Totals", "Grand Total", "Sum"])
_FEW, _ENOUGH = 10, 100_000


class RowBatch(NamedTuple):
    rows: pa.Table
    """As ROWS. Queries are raw and may be empty. Locations are as written, or null."""
    unreadable: pa.Table
    """As UNREADABLE."""


def read(chunk: Chunk) -> Iterator[RowBatch]:
    """Every row of `chunk`, as readable or not. Raises UserError as soon as too many are not."""
    good = bad = 0
    examples: list[BadRow] = []
    for found in chunk.table.read(chunk.span, chunk.layout.columns):
        rows, unreadable = _check(found, chunk)
        unreadable = [BadRow(_with_advice(reason), text) for reason, text in unreadable]
        good, bad, examples = good + len(rows), bad + len(unreadable), (examples + unreadable)[:3]
        if good + bad >= _ENOUGH:
            _judge(chunk, good, bad, examples)
        kept = [
            {"file": chunk.file, "reason": reason, "text": text[:MAX_TEXT]} for reason, text in unreadable
        ]
        yield RowBatch(rows, pa.Table.from_pylist(kept, UNREADABLE))
    _judge(chunk, good, bad, examples)


def _with_advice(reason: str) -> str:
    """These rows may be few, but they are every query with an accent."""
    if reason.startswith(UNDECODED):
        return f"{reason}: set log.encoding, for example to windows-1252 for a file from Excel"
    return reason


def _judge(chunk: Chunk, good: int, bad: int, examples: list[BadRow]) -> None:
    # In a small file, a few bad rows are a large share but no sign of a wrong layout.
    excused = min(_FEW, good) if chunk.max_unreadable else 0
    if bad > max(excused, chunk.max_unreadable * (good + bad)):
        shown = "".join(f"\n  {reason}: {text[:200]!r}" for reason, text in examples)
        raise UserError(
            f"{bad:,} of the {good + bad:,} rows read from {chunk.file} are unreadable, such as:{shown}\n"
            "Check log.encoding, log.delimiter and log.*_column, or raise log.max_unreadable."
        )


def _check(found: Rows, chunk: Chunk) -> tuple[pa.Table, list[BadRow]]:
    layout, size = chunk.layout, len(found.cells)
    cells = {name: _text(found.cells[name], name, chunk.file) for name in layout.columns}
    ids = pc.utf8_trim_whitespace(cells[layout.id])
    clicks = counts(cells[layout.clicks], layout.dot_groups) if layout.clicks else pa.repeat(1, size)
    locations = pa.nulls(size, pa.string())
    if layout.location:
        written = pc.utf8_trim_whitespace(cells[layout.location])
        locations = pc.if_else(pc.equal(written, ""), locations, written)
    rows = pa.table([ids, cells[layout.query], clicks, locations], schema=ROWS)
    faults = {
        "no image ID": pc.equal(ids, ""),
        "clicks are not a whole number": clicks.is_null(),
        "a spreadsheet's total": pc.and_(pc.is_in(ids, _TOTALS), pc.equal(cells[layout.query], "")),
    }
    faulty = reduce(pc.or_, faults.values())
    if not faulty.true_count:
        return rows, found.unreadable
    texts = (found.cells if found.lines is None else found.lines).filter(faulty).to_pylist()
    reasons = pc.case_when(pc.make_struct(*faults.values()), *faults).filter(faulty).to_pylist()
    return rows.filter(pc.invert(faulty)), found.unreadable + list(
        map(BadRow, reasons, map(str, texts), strict=True)
    )


def _text(column: pa.ChunkedArray, name: str, file: str) -> pa.Array:
    try:
        text = column.cast(pa.string())
        text.validate(full=True)
    except pa.ArrowException:
        raise UserError(f"Column {name!r} of {file} ({column.type}) is not UTF-8 text or numbers.") from None
    if pa.types.is_floating(column.type):
        # pandas turns whole numbers into floats when one is missing, and Arrow would spell them 1e+10.
        whole = pc.and_(pc.equal(pc.floor(column), column), pc.less_equal(pc.abs(column), 2.0**53))
        text = pc.if_else(whole, column, None).cast(pa.int64()).cast(pa.string())
    return text.fill_null("").combine_chunks()
