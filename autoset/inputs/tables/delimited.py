"""TSV, CSV and their kin.

Arrow parses every row. Since it would let one stray quote swallow the rows after it, the few lines that
are not plainly well formed are first rewritten in strict form, or set aside.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import multimode
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pacsv

from autoset.errors import UserError
from autoset.inputs.tables.base import BadRow, Hints, Rows, Span
from autoset.inputs.tables.columns import key, name_columns
from autoset.inputs.tables.lines import LineFile, head, joined
from autoset.storage import text

MAX_COLUMNS = 1000
MAX_BREAKS = 1000
"""Line breaks inside the quoted cells of one row."""
_MAX_TITLE = 20


@cache
def _cell(delimiter: str) -> re.Pattern[str]:
    """A cell and the delimiter before it. A quote counts only if it closes at the end of the cell."""
    d, inner = re.escape(delimiter), '(?:[^"]++|"")*+'
    pad = "" if delimiter == " " else " *+"
    quoted, left_open = rf'{pad}"(?P<quoted>{inner})"{pad}(?={d}|\Z)', rf'(?P<open>(?={pad}"{inner}\Z))'
    return re.compile(rf"{d}(?:{quoted}|{left_open}?(?P<plain>[^{d}]*))")


def _cells(row: str, delimiter: str) -> list[str]:
    found = _cell(delimiter).findall(delimiter + row)
    return [plain or quoted.replace('""', '"') for quoted, _, plain in found]


def _is_open(line: str, delimiter: str) -> bool:
    """Whether `line` ends inside quotes."""
    found = _cell(delimiter).finditer(delimiter + line) if '"' in line else ()
    return any(cell["open"] is not None for cell in found)


def _header(rows: list[list[str]], names: frozenset[str]) -> tuple[int, int]:
    """Which of the first rows has the most of `names`, and how many. One alone may be chance."""
    known = [len(names.intersection(map(key, row))) for row in rows[:_MAX_TITLE]]
    return (known.index(max(known)), max(known)) if max(known) > 1 else (0, 0)


def _width(rows: list[list[str]]) -> int:
    """The usual number of cells. Lines with a loose quote may be parts of rows, so they count for less."""
    whole = [row for row in rows if "".join(row).count('"') % 2 == 0]
    return max(multimode(map(len, whole or rows)))


@dataclass(frozen=True)
class Delimited(LineFile):
    delimiter: str
    preamble: tuple[str, ...]
    """The header and any title lines above it."""

    typed = False

    @classmethod
    def open(cls, path: str, hints: Hints) -> Self | None:
        lines = [line[: 1 << 16] for line in head(path, hints.encoding)]
        if len(re.findall("[\0\2-\10]", "".join(lines)[:1000])) > 3:
            return None  # Not text.
        declared = re.fullmatch(r'"?sep=([\t,;|])"?', lines[0]) if lines else None  # Excel's own hint.
        above, lines = (lines[:1], lines[1:]) if declared else ([], lines)
        if not lines:
            return cls(path, (), hints.encoding, "\t", ())
        choices = hints.delimiter or (declared[1] if declared else "\t,;|")
        tried = {delimiter: [_cells(line, delimiter) for line in lines] for delimiter in choices}

        def fit(delimiter: str) -> tuple:
            rows = tried[delimiter]
            width = len(rows[0]) if hints.header else _width(rows)
            agreeing = sum(len(row) == width > 1 for row in rows)
            tabs = delimiter == "\t" and agreeing > len(rows) / 2  # Unlike commas, never there by chance.
            return _header(rows, hints.names)[1], tabs, agreeing, width

        delimiter = max(tried, key=fit)
        rows = tried[delimiter]
        index, known = _header(rows, hints.names)
        if hints.header or (hints.header is None and known):
            columns, above = name_columns(rows[index]), above + lines[: index + 1]
        else:
            columns = name_columns([""] * _width(rows))
        if len(columns) > MAX_COLUMNS:
            raise UserError(f"{path} has {len(columns):,} columns, and the limit is {MAX_COLUMNS:,}.")
        return cls(path, columns, hints.encoding, delimiter, tuple(above))

    def row_start(self, window: bytes) -> int | None:
        first, *lines = window.split(b"\n")
        offset, closed = len(first) + 1, 0
        for line in lines[:-1]:
            offset += len(line) + 1
            parts = line.decode(errors="replace").split("\r")
            closed = 0 if any(_is_open(part, self.delimiter) for part in parts) else closed + 1
            if closed > MAX_BREAKS:
                return offset
        return None

    def read(self, span: Span, columns: Sequence[str] | None = None) -> Iterator[Rows]:
        if not self.columns:
            return
        columns, waiting = columns or self.columns, pa.array([], pa.string())
        for lines, unreadable in self.lines(span):
            lines, waiting = self._mend(pa.concat_arrays([waiting, lines]), unreadable, last=False)
            yield Rows(self._parse(lines, columns), unreadable, lines)
        if len(waiting):
            lines, _ = self._mend(waiting, unreadable := [], last=True)
            yield Rows(self._parse(lines, columns), unreadable, lines)

    def _mend(self, lines: pa.Array, unreadable: list[BadRow], last: bool) -> tuple[pa.Array, pa.Array]:
        """The rows of `lines` in strict form, and the lines at the end that need the next block."""
        blank = pc.equal(pc.ascii_ltrim(lines, f' \t"\x1a{self.delimiter}'), "")
        keep = ~np.asarray(pc.or_(blank, pc.is_in(lines, pa.array(self.preamble, pa.string()))))
        odd = np.flatnonzero(keep & ~np.asarray(self._are_strict(lines)))
        if not len(odd):
            return lines.filter(keep), lines[:0]
        texts, end, stop = lines.to_pylist(), 0, len(lines)
        for start in odd.tolist():
            if start < end:
                continue
            end = self._row_end(texts, start)
            if end > len(texts) and not last:
                stop = start
                break
            cells = (
                self._fit(_cells("\n".join(texts[start:end]), self.delimiter)) if end <= len(texts) else None
            )
            if cells is None:  # Then its quotes were only text.
                cells, end = self._alone(texts[start]), start + 1
            keep[start:end] = False
            if cells is None:
                unreadable.append(BadRow(f"does not have {len(self.columns)} cells", texts[start]))
            else:
                keep[start] = True
                texts[start] = self.delimiter.join('"' + cell.replace('"', '""') + '"' for cell in cells)
        return pa.array(texts[:stop], pa.string()).filter(keep[:stop]), lines[stop:]

    def _are_strict(self, lines: pa.Array) -> pa.Array:
        """Which lines are a whole row that Arrow reads just as `_cells` would."""
        d = rf"\x{ord(self.delimiter):02x}"
        plain = '[^" ]*' if self.delimiter == " " else f' *(?:[^" {d}][^{d}]*)?'
        row = d.join([f'(?:"(?:[^"]|"")*"|{plain})'] * len(self.columns))
        return pc.match_substring_regex(lines.view(pa.binary()), f"^{row}$")

    def _row_end(self, lines: list[str], start: int) -> int:
        """The line after the row at `start`, or a greater number than there are lines if it goes on."""
        if not _is_open(lines[start], self.delimiter):
            return start + 1
        size = 0
        for end in range(start + 1, start + 1 + MAX_BREAKS):
            if end == len(lines):
                return end + 1
            line = lines[end]
            size += len(line)
            if size > text.MAX_LINE or (
                self.delimiter == "\t" and line.count("\t") == len(self.columns) - 1 > 0
            ):
                break  # A whole row of TSV is never part of a cell.
            if '"' in line:
                rest = _cell(self.delimiter).match(f'{self.delimiter}"{line}')
                if rest and rest["quoted"] is None and rest["open"] is None:
                    break
                if not _is_open(f'"{line}', self.delimiter):
                    return end + 1
        return start + 1

    def _alone(self, line: str) -> list[str] | None:
        cells = self._fit(_cells(line, self.delimiter))
        return self._fit(line.split("\t")) if cells is None and self.delimiter == "\t" else cells

    def _fit(self, cells: list[str]) -> list[str] | None:
        """One cell for each column. Spreadsheets pad rows or headers with empty cells, which may differ."""
        width = len(self.columns)
        if any(cell.strip() for cell in cells[width:]):
            return None
        if self.preamble and all(name.isdecimal() for name in self.columns[len(cells) :]):
            cells = cells + [""] * (width - len(cells))
        return cells[:width] if len(cells) >= width else None

    def _parse(self, lines: pa.Array, columns: Sequence[str]) -> pa.Table:
        schema = pa.schema(dict.fromkeys(columns, pa.string()))
        if not len(lines):
            return schema.empty_table()
        data = joined(lines)
        return pacsv.read_csv(
            pa.BufferReader(data),
            pacsv.ReadOptions(column_names=self.columns, use_threads=False, block_size=data.size + 1),
            pacsv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True),
            pacsv.ConvertOptions(column_types=schema, include_columns=schema.names, check_utf8=False),
        )
