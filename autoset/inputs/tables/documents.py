"""Files that are tables without being lines of text, turned into such lines: workbooks and JSON arrays."""

import csv
import io
import json
import re
from collections.abc import Iterator
from itertools import batched, islice

import ijson
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from autoset import storage
from autoset.errors import UserError
from autoset.inputs.tables.columns import ID, LOCATION, key
from autoset.inputs.tables.nested import as_text
from autoset.storage import text

_ROWS, _TITLE_ROWS = 5000, 20
_ARRAY = re.compile(r'\s*(\[\s*(\{\s*"|\]\s*$)|\{[ \t]*\r?\n\s*"|\{\s*"[^"]*"\s*:\s*\[\s*\{[^\n]*\n?$)')
"""A list of objects, an object spread over lines, or one object alone that starts with such a list."""


def is_document(path: str, encoding: str) -> bool:
    return _is_workbook(path) or bool(_ARRAY.match(next(text.pieces(path, encoding), "")))


def blocks(path: str, encoding: str) -> Iterator[str]:
    """As `text.blocks`: TSV for a workbook, and JSON Lines for an array."""
    return _from_workbook(path) if _is_workbook(path) else _from_json(path, encoding)


def _is_workbook(path: str) -> bool:
    return path.lower().endswith((".xlsx", ".xlsm", ".xls", ".ods"))


def _from_workbook(path: str) -> Iterator[str]:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(storage.read_bytes(path)))
        found = (book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names)
        sheets = [sheet for sheet in found if sheet.height]
    except CalamineError as error:
        raise UserError(f"Cannot read the workbook {path}: {error}. Save it again, or as CSV.") from None
    # Beside sheets of images, the others are notes.
    sheets = [sheet for sheet in sheets if _names_images(sheet)] or sheets
    if len({tuple(next(sheet.iter_rows())) for sheet in sheets}) > 1:
        names = [sheet.name for sheet in sheets]
        raise UserError(
            f"The sheets {names} of {path} have different columns. Save the one to read by itself."
        )
    for sheet in sheets:
        for rows in batched(sheet.iter_rows(), _ROWS, strict=False):
            lines = io.StringIO()
            csv.writer(lines, "excel-tab", lineterminator="\n").writerows(map(_cell, row) for row in rows)
            yield lines.getvalue()[:-1]


def _names_images(sheet: CalamineSheet) -> bool:
    names = {key(str(cell)) for row in islice(sheet.iter_rows(), _TITLE_ROWS) for cell in row}
    return any(names & usual for usual in (*ID, *LOCATION))


def _cell(value: object) -> str | None:
    return as_text(value if isinstance(value, int | float) else str(value))


def _from_json(path: str, encoding: str) -> Iterator[str]:
    """The first list of objects, however deep it lies."""

    def content() -> object:
        return ijson.from_iter(piece.encode() for piece in text.pieces(path, encoding) if piece)

    try:
        events = ijson.parse(content(), use_float=True)
        lists = (at for at, kind, _ in events if kind == "start_map" and at.split(".")[-1] == "item")
        for rows in batched(ijson.items(content(), next(lists, "item"), use_float=True), _ROWS, strict=False):
            yield "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
    except ijson.JSONError as error:
        raise UserError(f"{path} is not one whole JSON document: {str(error).strip()}") from None
