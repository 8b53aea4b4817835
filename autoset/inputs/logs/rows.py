"""Turn a chunk of a log into checked rows."""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from autoset.arrays import columns
from autoset.errors import UserError
from autoset.inputs.ids import as_text
from autoset.inputs.logs import cells, events
from autoset.inputs.logs.chunks import Chunk
from autoset.inputs.logs.clicks import counts
from autoset.inputs.tables import nested
from autoset.inputs.tables.base import BadRow, Rows
from autoset.inputs.tables.lines import UNDECODED

ROWS = pa.schema(
    {"image_id": pa.string(), "query": pa.string(), "clicks": pa.int64(), "location": pa.string()}
)
EVENTS = pa.schema({"shown": pa.int64(), "position": pa.int8(), "person": pa.uint64(), "search": pa.uint64()})
"""Columns that only some logs give. The last two are hashes, and 0 is none."""
POSITIONS = 50
"""Later ones count as the last, and this number itself stands for none."""
UNREADABLE = pa.schema({"file": pa.string(), "reason": pa.string(), "text": pa.string()})
MAX_TEXT = 1000
"""Characters kept of an unreadable row."""
_LONGEST_QUERY = 50_000
"""Characters. No description of a product comes near it."""
_TOTALS = pa.array(["Total", "TOTAL", "total", "Totals", "Grand Total", "Sum"])
_NOBODY = pa.array(
    ["", "0", "-1", "-", "null", "none", "nan", "n/a", "anonymous", "anon", "guest", "unknown"]
)
_FEW, _ENOUGH = 10, 100_000


class RowBatch(NamedTuple):
    rows: pa.Table
    """As ROWS, with those of EVENTS that the file has. Queries are raw and may be empty. Locations are as
    written, or null. A row without an ID only gives the query of its `search`."""
    unreadable: pa.Table
    """As UNREADABLE."""
    other_events: dict[str, int]


def read(chunk: Chunk) -> Iterator[RowBatch]:
    """Every row of `chunk`, as readable or not. Raises UserError as soon as too many are not."""
    good = bad = 0
    examples: list[BadRow] = []
    for found in chunk.table.read(chunk.span, [c for c in chunk.layout.columns if c not in chunk.partitions]):
        rows, unreadable, others = _check(found, chunk)
        unreadable = [BadRow(_with_advice(reason), text) for reason, text in unreadable]
        good, bad, examples = (
            good + len(rows) + sum(others.values()),
            bad + len(unreadable),
            (examples + unreadable)[:3],
        )
        if good + bad >= _ENOUGH:
            _judge(chunk, good, bad, examples)
        kept = [
            {"file": chunk.file, "reason": reason, "text": text[:MAX_TEXT]} for reason, text in unreadable
        ]
        yield RowBatch(rows, pa.Table.from_pylist(kept, UNREADABLE), others)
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


def _check(found: Rows, chunk: Chunk) -> tuple[pa.Table, list[BadRow], dict[str, int]]:
    layout, (table, origins) = chunk.layout, _cells(found, chunk)
    size, nothing = len(table), pa.repeat("", len(table))

    def trimmed(name: str | None) -> pa.Array:
        return pc.utf8_trim_whitespace(table[name].combine_chunks()) if name else nothing

    ids, locations = trimmed(layout.id), trimmed(layout.location)
    queries = cells.plain_queries(table[layout.query].combine_chunks()) if layout.query else nothing
    clicks = counts(trimmed(layout.clicks), layout.dot_groups) if layout.clicks else pa.repeat(1, size)
    kinds = events.kinds(trimmed(layout.event), layout.meanings) if layout.event else None
    is_other = (
        pa.repeat(not layout.id, size) if kinds is None or not layout.id else pc.equal(kinds, events.OTHER)
    )
    more = {}
    if kinds is not None:
        more["shown"] = pc.if_else(pc.equal(kinds, events.SHOWING), pc.max_element_wise(clicks, 1), 0)
        clicks = pc.if_else(pc.equal(kinds, events.CLICK), clicks, 0)
    elif layout.has_showings:
        shown = counts(trimmed(layout.impressions), layout.dot_groups) if layout.impressions else 1
        more["shown"] = pc.max_element_wise(shown, clicks)
    if layout.has_showings:
        places = counts(trimmed(layout.position), False)
        more["position"] = (
            pc.min_element_wise(places, POSITIONS - 1, skip_nulls=False).fill_null(POSITIONS).cast(pa.int8())
        )
    if layout.people:
        more["person"] = reduce(
            lambda a, b: np.where(a > 0, a, b), (_hashes(trimmed(c)) for c in layout.people)
        )
    if layout.search:
        more["search"] = _hashes(trimmed(layout.search))
    values = (
        pc.if_else(is_other, "", ids) if is_other.true_count else ids,
        queries,
        clicks,
        pc.if_else(pc.equal(locations, ""), None, locations)
        if layout.location
        else pa.nulls(size, pa.string()),
    )
    rows = columns.with_columns(pa.table(list(values), schema=ROWS), **more)
    faults = {
        "no image ID": pc.equal(ids, ""),
        "clicks are not a whole number": clicks.is_null(),
        "the query is too long": pc.greater(pc.utf8_length(queries), _LONGEST_QUERY).fill_null(False),
        "a spreadsheet's total": pc.and_(pc.is_in(ids, _TOTALS), pc.equal(queries, "")),
    }
    faulty, bad = pc.and_not(reduce(pc.or_, faults.values()), is_other), list(found.unreadable)
    if faulty.true_count:
        texts = (found.cells if found.lines is None else found.lines).take(origins[np.asarray(faulty)])
        reasons = pc.case_when(pc.make_struct(*faults.values()), *faults).filter(faulty).to_pylist()
        bad += map(BadRow, reasons, map(str, texts.to_pylist()), strict=True)
    left_out = pc.or_(faulty, pc.and_(is_other, pc.equal(queries, "")) if layout.search else is_other)
    names = trimmed(layout.event)
    # In a joined log, a row with neither a kind nor an image is a search or a bulk line, not an event.
    counted = (
        pc.and_(is_other, pc.or_(pc.not_equal(names, ""), pc.not_equal(ids, "")))
        if layout.search
        else is_other
    )
    others = columns.tally(pc.utf8_slice_codeunits(names.filter(counted), 0, 40))
    return rows.filter(pc.invert(left_out)) if left_out.true_count else rows, bad, others


def _cells(found: Rows, chunk: Chunk) -> tuple[pa.Table, np.ndarray]:
    """Text for every column of the layout, with a row for each item of a list, and the row that it was in."""
    layout, size = chunk.layout, len(found.cells)
    table = pa.table(
        {
            name: pa.repeat(chunk.partitions[name], size)
            if name in chunk.partitions
            else _text(found.cells[name], name, chunk.file)
            for name in layout.columns
        }
    )
    origins = np.arange(size)
    for names in (layout.id, layout.location, layout.position, layout.clicks), (layout.query,):
        if names[0]:
            table, rows = cells.one_per_row(table, list(filter(None, names)))
            origins = origins[rows]
    return table, origins


def _hashes(texts: pa.Array) -> np.ndarray:
    coded = pc.dictionary_encode(texts)
    hashes = pd.util.hash_array(coded.dictionary.to_numpy(zero_copy_only=False), categorize=False)
    return (hashes * ~np.asarray(pc.is_in(pc.ascii_lower(coded.dictionary), _NOBODY)))[
        coded.indices.to_numpy()
    ]


def _text(column: pa.ChunkedArray, name: str, file: str) -> pa.Array:
    try:
        text = (
            pa.chunked_array([[*map(nested.as_text, column.to_pylist())]], pa.string())
            if column.type.num_fields
            else as_text(column)
        )
        text.validate(full=True)
    except pa.ArrowException:
        raise UserError(f"Column {name!r} of {file} ({column.type}) is not UTF-8 text or numbers.") from None
    return text.fill_null("").combine_chunks()
