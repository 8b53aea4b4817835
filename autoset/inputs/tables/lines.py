"""What the formats with a row on each line share."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise

import pyarrow as pa
import pyarrow.compute as pc

from autoset import storage
from autoset.inputs.tables import documents
from autoset.inputs.tables.base import BadRow, Span, TableFile
from autoset.storage import text

UNDECODED = "not in the encoding"
_WINDOW = 1 << 20


def _blocks(path: str, encoding: str, span: Span) -> Iterator[str]:
    is_document = documents.is_document(path, encoding)
    return documents.blocks(path, encoding) if is_document else text.blocks(path, encoding, *span)


def head(path: str, encoding: str, count: int = 500, least: int = 20) -> list[str]:
    """The first lines of a file, enough to judge its layout by."""
    found: list[str] = []
    for block in _blocks(path, encoding, Span()):
        found += islice(filter(str.strip, block.split("\n")), count - len(found))
        if len(found) >= least or sum(map(len, found)) > _WINDOW:
            break
    return found


def joined(lines: pa.Array) -> pa.Buffer:
    """Lines as Arrow's parsers take them."""
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer()


@dataclass(frozen=True)
class LineFile(TableFile):
    """A text file. Its spans are byte offsets."""

    encoding: str

    @abstractmethod
    def row_start(self, window: bytes) -> int | None:
        """An offset in `window`, which may begin anywhere in the file, where a row surely starts."""

    def split(self, size: int) -> dict[Span, int]:
        total = storage.info(self.path).size
        cuts = {0, total}
        can_cut = total > size and not documents.is_document(self.path, self.encoding)
        if can_cut and text.is_seekable(self.path, self.encoding):
            with storage.open_file(self.path) as file:
                for offset in range(size, total - size // 4, size):
                    if found := self.row_start(file.read_at(_WINDOW, offset)):
                        cuts.add(offset + found)
        return {
            Span(start, stop if stop < total else None): stop - start
            for start, stop in pairwise(sorted(cuts))
        }

    def lines(self, span: Span) -> Iterator[tuple[pa.Array, list[BadRow]]]:
        """Each block's lines, apart from those that are not usable as text."""
        for block in _blocks(self.path, self.encoding, span):
            # Files that were joined end to end have byte-order marks in the middle.
            lines = pc.split_pattern(
                pa.array([block.replace("\n\ufeff", "\n").lstrip("\ufeff")]), "\n"
            ).values
            faults = {}
            if text.UNDECODABLE in block:
                faults[f"{UNDECODED} {self.encoding}"] = pc.match_substring(lines, text.UNDECODABLE)
            if pc.max(pc.binary_length(lines)).as_py() > text.MAX_LINE:
                faults["line too long"] = pc.greater(pc.binary_length(lines), text.MAX_LINE)
            unreadable = []
            for reason, faulty in faults.items():
                found = pc.replace_substring(lines.filter(faulty), text.UNDECODABLE, "\ufffd")
                unreadable += [BadRow(reason, line) for line in found.to_pylist() if line]
                lines = pc.if_else(faulty, "", lines)
            yield lines, unreadable
