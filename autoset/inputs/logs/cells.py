"""Cells that hold more than plain text: lists, objects, escapes, markup and e-mail addresses."""

import ast
import html
import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoset.arrays import columns
from autoset.inputs.logs.layout import QUERY
from autoset.inputs.tables.columns import key
from autoset.inputs.tables.nested import as_text

_ODD = r"%[0-9A-Fa-f]{2}|&#?\w+;|\\u[0-9a-f]{4}|\S@\S|^\{|</?[A-Za-z]"
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+(\.[\w-]+)+")
_TAG = re.compile(r"</?[A-Za-z][A-Za-z0-9]*(\s[^<>]*=[^<>]*)?\s*/?>")
_UNICODE_ESCAPES = re.compile(r"(\\u[0-9a-f]{4})+")


def one_per_row(table: pa.Table, together: Sequence[str]) -> tuple[pa.Table, np.ndarray]:
    """A row for each item of a list in the first of `together`, and the number of the row that it came from.

    Lists in the other columns are taken to be in step with it.
    """
    first = table[together[0]]
    if not (
        _may_hold(first.chunks, b"[") and pc.any(pc.match_substring_regex(first, r"^[\s\xa0]*\[")).as_py()
    ):
        return table, np.arange(len(table))
    lists = {
        name: _each_distinct(table[name].combine_chunks(), _items, pa.list_(pa.string())) for name in together
    }
    rows = pc.list_parent_indices(lists[together[0]]).to_numpy()
    place, cells = np.arange(len(rows)) - np.searchsorted(rows, rows), {}
    for name, found in lists.items():
        starts, stops = found.offsets.to_numpy()[rows], found.offsets.to_numpy()[rows + 1]
        cells[name] = found.values.take(np.minimum(starts + place, stops - 1))
    return columns.with_columns(table.take(rows), **cells), rows


def plain_queries(queries: pa.Array) -> pa.Array:
    """As they were typed, and without e-mail addresses."""
    if not _may_hold([queries], b"%&\\@{<"):
        return queries
    odd = pc.match_substring_regex(queries, _ODD)
    return pc.replace_with_mask(queries, odd, _each_distinct(queries.filter(odd), _plain, pa.string()))


def _may_hold(chunks: Sequence[pa.Array], signs: bytes) -> bool:
    """Many times faster than a pattern, so that a plain log pays next to nothing."""
    texts = (text.to_pybytes() for chunk in chunks if (text := chunk.buffers()[2]))
    return any(sign in text for text in texts for sign in signs)


def _each_distinct(cells: pa.Array, function: Callable[[str], Any], kind: pa.DataType) -> pa.Array:
    coded = pc.dictionary_encode(cells)
    return pa.array([*map(function, coded.dictionary.to_pylist())], kind).take(coded.indices)


def _parsed(cell: str) -> Any:
    for parse in json.loads, ast.literal_eval:  # pandas writes a list to CSV as Python does.
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return parse(cell)
    return None


def _items(cell: str) -> list[str]:
    found = _parsed(cell.replace("\xa0", " ").strip()) if cell.lstrip().startswith("[") else None
    return ([as_text(item) or "" for item in found] or [""]) if isinstance(found, list) else [cell]


def _plain(query: str) -> str:
    if query.startswith("{") and isinstance(fields := _parsed(query), dict):
        texts = (text for names in QUERY for name, text in fields.items() if key(str(name)) in names)
        query = next((text for text in texts if isinstance(text, str)), "")
    with suppress(UnicodeDecodeError):  # Then it is no escape, as in "50%acrylic".
        query = unquote(unquote(query, errors="strict"), errors="strict")
    query = _UNICODE_ESCAPES.sub(lambda run: as_text(json.loads(f'"{run[0]}"')) or "", query)
    return _EMAIL.sub(" ", re.sub(r"&#?\w{1,12};", lambda sign: html.unescape(sign[0]), _TAG.sub(" ", query)))
