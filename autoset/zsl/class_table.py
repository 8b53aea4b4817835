"""Files that say what classes are like: tables of attributes or descriptions, and class lists."""

import logging
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from autoset import storage
from autoset.errors import UserError, suggest
from autoset.inputs import classes as class_lists
from autoset.inputs.classes import ClassSpec
from autoset.inputs.queries import normalise_one
from autoset.inputs.tables import find, read_table
from autoset.inputs.tables.columns import usual
from autoset.inputs.tables.lines import head
from autoset.zsl import totals

CLASS = usual("class class_name", "label category name")
DESCRIPTION = usual("description descriptions", "text caption")
_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ClassTable:
    """Its mappings are by normalised class name. It has either descriptions or attribute columns."""

    path: str
    names: dict[str, str]
    descriptions: dict[str, str] | None
    rows: dict[str, dict[str, str]] = field(default_factory=dict)
    columns: list[str] = field(default_factory=list)

    @classmethod
    def of_specs(cls, specs: Sequence[ClassSpec], path: str) -> ClassTable:
        names = {normalise_one(spec.name): spec.name for spec in specs}
        return cls(path, names, {normalise_one(spec.name): spec.description or "" for spec in specs})

    @classmethod
    def read(cls, source: storage.AnyPath) -> ClassTable:
        path = storage.absolute(source)
        if not storage.info(path).is_file:
            raise UserError(f"There is no file at {path}. Give a table of attributes or descriptions.")
        columns, cells = ([], []) if path.lower().endswith((".yaml", ".yml")) else _cells(path)
        if len(columns) < 2:
            return cls.of_specs(class_lists.read(path), path)
        if not cells:
            raise UserError(f"{path} needs a header, then a row for each class: its name and its attributes.")
        name_column = find(columns, CLASS, path) or columns[0]
        rows: dict[str, dict[str, str]] = {}
        for row in cells:
            if not (name := normalise_one(row[name_column])):
                raise UserError(f"A row of {path} has no class name under {name_column!r}. Fill it in.")
            if rows.setdefault(name, row) != row:
                raise UserError(f"{path} has two different rows for {row[name_column]!r}. Keep one.")
        names = {name: row[name_column] for name, row in rows.items()}
        text_column = find(columns, DESCRIPTION, path)
        others = [column for column in columns if column != name_column]
        numeric = [column for column in others if any(_number(row[column]) is not None for row in cells)]
        # One number beside a description is an ID or the like; several are attributes.
        described = text_column if len(numeric) < 2 else None
        used = [described] if described else numeric or others
        if unused := [column for column in others if column not in used]:
            log.warning("Not using the columns %s of %s.", unused, path)
        if described:
            return cls(path, names, {name: row[described] for name, row in rows.items()})
        return cls(path, names, None, rows, used)

    def classes(self) -> list[str]:
        """For when no list says which rows are classes: the names of those that sum up no others."""
        cells = [[_number(row[column]) for column in self.columns] for row in self.rows.values()]
        names, values = dict(enumerate(self.names.values())), np.array(cells, float)
        for row in totals.find(values):
            if totals.could_be_chance(values[row]):
                log.warning("In %s, %r may be a total. It is taken for a class.", self.path, names[row])
            else:
                log.warning("In %s, %r sums up other rows, so it is no class.", self.path, names.pop(row))
        return list(names.values())

    def texts(self, names: Sequence[str]) -> list[str]:
        """For each class, its name and any description."""
        if self.descriptions is None:
            raise UserError(f"This run knows classes by words, so {self.path} needs a column `description`.")
        texts = []
        for name, found in zip(names, self._find(names), strict=True):
            # Benchmarks spell names like 001.Black_footed_Albatross and killer+whale.
            words = re.sub(r"^\d+\.(?=[^\W\d])|_|(?<=\w)\+(?=\w)", " ", name).strip()
            texts.append(f"{words}: {self.descriptions[found]}" if self.descriptions[found] else words)
        return texts

    def numbers(self, names: Sequence[str], columns: Sequence[str]) -> np.ndarray:
        """(names, columns)"""
        cells = [self.rows[found][column] for found in self._find(names) for column in columns]
        # 1,250 is a fraction only if other cells show that commas are decimal.
        decimal = any("," in cell and not _AMBIGUOUS.fullmatch(cell) for cell in cells)
        values = [_number(cell) if decimal or not _AMBIGUOUS.fullmatch(cell) else None for cell in cells]
        if None in values:
            row, column = divmod(index := values.index(None), len(columns))
            raise UserError(
                f"In {self.path}, {columns[column]!r} of {names[row]!r} is {cells[index]!r}. Write a plain "
                "number such as 1250.5, or yes or no. For words, name the column `description`."
            )
        return np.array(values).reshape(len(names), len(columns))

    def _find(self, names: Sequence[str]) -> list[str]:
        if missing := [name for name in names if normalise_one(name) not in self.names]:
            raise UserError(
                f"{self.path} has no row for {len(missing)} of the classes, such as {missing[0]!r}. Add them "
                f"under its header line.{suggest(missing[0], self.names.values())}"
            )
        return [normalise_one(name) for name in names]


def _cells(path: str) -> tuple[list[str], list[dict[str, str]]]:
    """The columns of a table that hold anything, and its rows as text."""
    # Attributes have no usual names to know the header by. Under a title, it is the row with most words.
    pieces = (piece.strip(' "') for line in head(path, "utf-8")[:20] for piece in re.split("[\t,;|]", line))
    tables = list(read_table(path, {piece for piece in pieces if piece and _number(piece) is None}))
    if not tables:
        return [], []
    table = pa.concat_tables(tables, promote_options="permissive")
    columns = {
        name: ["" if cell is None else str(cell).strip() for cell in cells]
        for name, cells in table.to_pydict().items()
    }
    # Spreadsheets pad with empty columns, and pandas writes its row numbers under no name.
    fillers = [[""] * len(table), *([str(row + first) for row in range(len(table))] for first in (0, 1))]
    for position, name in enumerate(table.column_names, 1):
        if name == str(position) and columns[name] in fillers:
            del columns[name]
    return list(columns), [
        dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
    ]


def _number(cell: str) -> float | None:
    """The finite number in a cell, which may have a decimal comma or a percent sign, or be yes or no."""
    text = unicodedata.normalize("NFKC", cell).lower().replace("−", "-").replace(",", ".")
    try:
        number = _WORDS[text] if text in _WORDS else float(text.removesuffix("%"))
    except ValueError:
        return None
    return number / (100 if text.endswith("%") else 1) if abs(number) < 1e30 else None
