"""What every table format offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self

import pyarrow as pa


@dataclass(frozen=True)
class Hints:
    """What the caller knows about a text file. None leaves it to be worked out."""

    names: frozenset[str] = frozenset()
    """Column names to expect, as `columns.key` spells them. They show which line is the header."""
    header: bool | None = None
    delimiter: str | None = None
    encoding: str = "utf-8"
    nested: bool = False
    """Give the fields inside objects as columns, by dotted path."""


class Span(NamedTuple):
    """A part of a file that can be read alone, in the format's own unit. No `stop` means to the end."""

    start: int = 0
    stop: int | None = None


class BadRow(NamedTuple):
    reason: str
    text: str


@dataclass(frozen=True)
class Rows:
    """Consecutive rows of a file, and those among them that could not be read."""

    cells: pa.Table
    unreadable: list[BadRow] = field(default_factory=list)
    lines: pa.Array | None = None
    """The text of each row of `cells`, if the format is text."""


@dataclass(frozen=True)
class TableFile(ABC):
    """A file whose layout is known. Small and picklable, so that it can be sent to a worker."""

    path: str
    columns: tuple[str, ...]
    """Distinct names. A column that has none is named by its position, from "1"."""

    typed: ClassVar[bool] = True
    """Whether the format has numbers of its own, which no locale has respelled."""

    @classmethod
    @abstractmethod
    def open(cls, path: str, hints: Hints) -> Self | None:
        """Work out the layout from a small part of the file. None if it is not in this format."""

    @abstractmethod
    def split(self, size: int) -> dict[Span, int]:
        """Spans of about `size` bytes that hold each row once, and the bytes in each."""

    @abstractmethod
    def read(self, span: Span, columns: Sequence[str] | None = None) -> Iterator[Rows]:
        """The rows of `span` in order, in bounded memory. `columns` defaults to all."""
