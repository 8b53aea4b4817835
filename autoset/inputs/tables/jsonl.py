"""JSON Lines. Every value is given as text, since its type may change from row to row."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json as pajson

from autoset.inputs.tables.base import BadRow, Hints, Rows, Span
from autoset.inputs.tables.lines import LineFile, head, joined
from autoset.inputs.tables.nested import as_text, flat

_TYPES = {int: pa.int64(), bool: pa.bool_(), float: pa.float64()}
_FEW = 500
_SAMPLE = 2000
_UBI = "user_query", "action_name", "event_attributes.object.object_id", "event_attributes.position.ordinal"
_GA4 = "event_params.search_term", "items.item_id", "items.item_list_index"
_STANDARDS = {("query_id", "client_id", "application"): _UBI, ("event_name", "user_pseudo_id"): _GA4}
"""By the keys that give them away, the fields of standard exports, whose first rows may all lack them."""


def _object(line: str) -> dict[str, Any] | None:
    try:
        value = json.loads(line, strict=False)
    except ValueError, RecursionError:
        return None
    return value if isinstance(value, dict) else None


@dataclass(frozen=True)
class JsonLines(LineFile):
    nested: bool

    @classmethod
    def open(cls, path: str, hints: Hints) -> Self | None:
        if not any(re.match(r'\s*\{\s*"', line) for line in head(path, hints.encoding)[:5]):
            return None
        objects = filter(None, map(_object, head(path, hints.encoding, _SAMPLE, _SAMPLE)))
        keys = {name: None for found in objects for name in (flat(found) if hints.nested else found)}
        for signs, fields in _STANDARDS.items():
            if hints.nested and keys.keys() >= set(signs):
                keys |= dict.fromkeys(fields)
        return cls(path, tuple(keys), hints.encoding, hints.nested) if keys else None

    def row_start(self, window: bytes) -> int | None:
        return window.find(b"\n") + 1 or None

    def read(self, span: Span, columns: Sequence[str] | None = None) -> Iterator[Rows]:
        for lines, unreadable in self.lines(span):
            lines = lines.filter(pc.not_equal(pc.ascii_ltrim(lines, " \t\x1a"), ""))
            parts = (
                list(self._parse(lines, columns))
                if columns and len(lines)
                else [self._parse_each(lines, columns)]
            )
            yield Rows(
                pa.concat_tables(part.cells for part in parts),
                unreadable + [row for part in parts for row in part.unreadable],
                pa.concat_arrays([part.lines for part in parts]),
            )

    def _parse(self, lines: pa.Array, columns: Sequence[str]) -> Iterator[Rows]:
        """Arrow takes all of `lines` or none, so narrow down to the few that it refuses."""
        first, data = flat(_object(lines[0].as_py()) or {}), joined(lines)
        types = {name: _TYPES.get(type(first.get(name)), pa.string()) for name in columns}
        try:
            cells = pajson.read_json(
                pa.BufferReader(data),
                pajson.ReadOptions(use_threads=False, block_size=data.size + 1),
                pajson.ParseOptions(pa.schema(self._fields(types)), unexpected_field_behavior="ignore"),
            )
            while any(pa.types.is_struct(kind) for kind in cells.schema.types):
                cells = cells.flatten()
            whole = pc.all(pc.starts_with(pc.ascii_ltrim_whitespace(lines), "{")).as_py()
            # A key may itself have a dot in it.
            dotted = any(f'"{name}"'.encode() in data.to_pybytes() for name in columns if "." in name)
            if whole and len(cells) == len(lines) and not dotted:
                cells.validate(full=True)
                # Floats are read for the sake of 3.0. The cast refuses a fraction.
                whole_numbers = [
                    c.cast(pa.int64()) if c.type == pa.float64() else c for c in cells.select(columns)
                ]
                yield Rows(pa.table([c.cast(pa.string()) for c in whole_numbers], columns), [], lines)
                return
        except pa.ArrowInvalid, KeyError:
            pass
        if len(lines) <= _FEW:
            yield self._parse_each(lines, columns)
            return
        for start in range(0, len(lines), _FEW):
            yield from self._parse(lines[start : start + _FEW], columns)

    def _fields(self, types: Mapping[str, pa.DataType]) -> dict[str, pa.DataType]:
        """From dotted paths to nested types."""
        inner: dict[str, dict[str, pa.DataType]] = {}
        for path, kind in types.items():
            name, _, rest = path.partition(".")
            inner.setdefault(name, {})[rest] = kind
        return {name: part.get("") or pa.struct(self._fields(part)) for name, part in inner.items()}

    def _parse_each(self, lines: pa.Array, columns: Sequence[str] | None) -> Rows:
        parsed = [(line, _object(line)) for line in lines.to_pylist()]
        objects = [flat(found) if self.nested else found for _, found in parsed if found is not None]
        names = columns or dict.fromkeys([*self.columns, *(name for found in objects for name in found)])
        return Rows(
            pa.table(
                {name: pa.array([as_text(o.get(name)) for o in objects], pa.string()) for name in names}
            ),
            [BadRow("not a JSON object", line) for line, found in parsed if found is None],
            pa.array([line for line, found in parsed if found is not None], pa.string()),
        )
