"""JSON Lines. Every value is given as text, since its type may change from row to row."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json as pajson

from autoset.errors import UserError
from autoset.inputs.tables.base import BadRow, Hints, Rows, Span
from autoset.inputs.tables.lines import LineFile, head, joined

_TYPES = {int: pa.int64(), bool: pa.bool_(), float: pa.float64()}
_FEW = 500


def _object(line: str) -> dict[str, Any] | None:
    try:
        value = json.loads(line, strict=False)
    except ValueError, RecursionError:
        return None
    return value if isinstance(value, dict) else None


def _text(value: Any) -> str | None:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value is None:
        return None
    # JSON can spell half of a surrogate pair, which UTF-8 cannot.
    return (value if isinstance(value, str) else json.dumps(value)).encode(errors="replace").decode()


@dataclass(frozen=True)
class JsonLines(LineFile):
    @classmethod
    def open(cls, path: str, hints: Hints) -> Self | None:
        lines = head(path, hints.encoding)
        if lines and re.match(r'\s*(\[\s*\{\s*"|\[?\s*\{?\s*$)', lines[0]):
            raise UserError(
                f"{path} is one JSON document. Write one object on each line: jq -c '.[]' does that."
            )
        if not any(re.match(r'\s*\{\s*"', line) for line in lines[:5]):
            return None
        keys = {name: None for line in lines for name in _object(line) or ()}
        return cls(path, tuple(keys), hints.encoding) if keys else None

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
        first, data = _object(lines[0].as_py()) or {}, joined(lines)
        schema = pa.schema({name: _TYPES.get(type(first.get(name)), pa.string()) for name in columns})
        try:
            cells = pajson.read_json(
                pa.BufferReader(data),
                pajson.ReadOptions(use_threads=False, block_size=data.size + 1),
                pajson.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
            )
            whole = pc.all(pc.starts_with(pc.ascii_ltrim_whitespace(lines), "{")).as_py()
            if whole and len(cells) == len(lines):
                cells.validate(full=True)
                # Floats are read for the sake of 3.0. The cast refuses a fraction.
                whole_numbers = [c.cast(pa.int64()) if c.type == pa.float64() else c for c in cells.columns]
                yield Rows(pa.table([c.cast(pa.string()) for c in whole_numbers], schema.names), [], lines)
                return
        except pa.ArrowInvalid:
            pass
        if len(lines) <= _FEW:
            yield self._parse_each(lines, columns)
            return
        for start in range(0, len(lines), _FEW):
            yield from self._parse(lines[start : start + _FEW], columns)

    def _parse_each(self, lines: pa.Array, columns: Sequence[str] | None) -> Rows:
        parsed = [(line, _object(line)) for line in lines.to_pylist()]
        objects = [found for _, found in parsed if found is not None]
        names = columns or dict.fromkeys([*self.columns, *(name for found in objects for name in found)])
        return Rows(
            pa.table({name: pa.array([_text(o.get(name)) for o in objects], pa.string()) for name in names}),
            [BadRow("not a JSON object", line) for line, found in parsed if found is None],
            pa.array([line for line, found in parsed if found is not None], pa.string()),
        )
