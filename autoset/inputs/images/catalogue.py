"""A catalogue: a table of image IDs with their paths or URLs."""

import json
import logging
import re
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from autoset.errors import UserError
from autoset.inputs import ids
from autoset.inputs.images.paths import locate
from autoset.inputs.images.records import IMAGE_NAME, LISTING, Part
from autoset.inputs.tables import columns, frames, open_table
from autoset.inputs.tables.base import Hints, Span, TableFile

PART_BYTES = 32 * 2**20
_GROUP = columns.usual("group", "group_id")


def split(part: Part) -> list[Part]:
    table = _open(part)
    if not table.columns:  # An empty shard.
        return []
    _find(table, part)
    return [replace(part, name=frames.folder_of(part.path), span=span) for span in table.split(PART_BYTES)]


def scan(part: Part) -> Iterator[pa.Table]:
    try:
        yield from _scan(part)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise UserError(f"An ID, location or group in {part.path} is not text: {error}") from None


def _scan(part: Part) -> Iterator[pa.Table]:
    table = _open(part)
    name, location = _find(table, part)
    for rows in table.read(Span(*part.span or ())):
        if rows.unreadable:
            logging.getLogger(__name__).warning(
                "Skipped %d rows of %s, so their images are missing. The first (%s): %.200r",
                *(len(rows.unreadable), part.path, *rows.unreadable[0]),
            )
        cells = rows.cells.filter(pc.is_valid(_text(rows.cells[name])))
        nulls = pa.nulls(len(cells), pa.string())
        group = columns.find(cells.column_names, _GROUP, part.path)
        others = cells.drop_columns(list({name, location, group or name}))
        yield pa.table(
            [
                _text(cells[name]),
                nulls,
                _text(cells[group]) if group else nulls,
                list(map(_json, others.to_pylist())) if others.num_columns else nulls,
                *locate(_text(cells[location]), part.name, part.config).columns,
            ],
            schema=LISTING,
        )


def _open(part: Part) -> TableFile:
    given = filter(None, (part.config.id_column, part.config.location_column))
    names = frozenset(map(columns.key, given)).union(*columns.ID, *columns.LOCATION)
    table = open_table(part.path, Hints(names, header=True))
    if any(re.match("https?://", column) or IMAGE_NAME.search(column) for column in table.columns):
        return open_table(part.path, Hints(names, header=False))
    return table


def _find(table: TableFile, part: Part) -> tuple[str, str]:
    """The columns of IDs and of locations. Without the first, an image's location is its ID."""

    def find(setting: str, usual: columns.Names) -> str | None:
        if given := getattr(part.config, setting):
            return columns.pick(table.columns, given, part.path, f"images.{setting}")
        return columns.find(table.columns, usual, part.path, f"images.{setting}")

    name, location = find("id_column", columns.ID), find("location_column", columns.LOCATION)
    if table.columns in (("1",), ("1", "2")):
        return name or "1", location or table.columns[-1]
    if not location:
        raise UserError(
            f"{part.path} is not an image, archive or base64 TSV, and as a catalogue it has no column of "
            f"paths or URLs among {str(list(table.columns))[:300]}. "
            "Name one with --set images.location_column=NAME, and that of IDs with images.id_column."
        )
    return name or location, location


def _text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Trimmed strings, and null for blanks."""
    text = pc.utf8_trim_whitespace(ids.as_text(column))
    return pc.if_else(pc.equal(text, ""), None, text)


def _json(row: dict[str, object]) -> str:
    without_nan = {name: value if value == value else None for name, value in row.items()}
    return json.dumps(without_nan, ensure_ascii=False, default=str)
