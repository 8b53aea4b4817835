"""Opening image files to see whether they hold the same picture."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np
import pyarrow as pa

from autoset import cores
from autoset.arrays import columns
from autoset.config.images import ImagesConfig
from autoset.inputs import images
from autoset.labelling import copies

_PAIRS_AT_ONCE = 32


def confirmed(table: pa.Table, pairs: np.ndarray, limits: ImagesConfig) -> np.ndarray:
    """For each pair of rows of `table`, which has their locations."""

    def some(start: int) -> list[bool]:
        found = list(_decoded(table.take(pairs[start : start + _PAIRS_AT_ONCE].ravel()), limits))
        return [_match(a, b) for a, b in zip(found[::2], found[1::2], strict=True)]

    batches = cores.parallel_map(some, range(0, len(pairs), _PAIRS_AT_ONCE))
    return np.array([same for batch in batches for same in batch], bool)


def untie(table: pa.Table, alternatives: pa.Table, work: str, limits: ImagesConfig) -> pa.Table:
    """Give an ID with several files the largest of them, if all that can be read show one picture."""
    alternatives = alternatives.filter(
        columns.rows_of(alternatives["row"], table["row"].cast(pa.int32())) >= 0
    )
    alternatives = images.download(alternatives, f"{work}/downloads", limits)
    owners = columns.rows_of(alternatives["row"].cast(pa.int64()), table["row"])

    def best(rows: list[int]) -> int:
        found = {row: p for row, p in zip(rows, _decoded(alternatives.take(rows), limits), strict=True) if p}
        largest = max(found, key=lambda row: found[row].width * found[row].height, default=rows[0])
        return largest if all(_match(found[largest], other) for other in found.values()) else -1

    tied = [list(rows) for _, rows in groupby(range(len(owners)), owners.__getitem__)]
    source = np.arange(len(table))
    for row in cores.parallel_map(best, tied):
        if row >= 0:
            source[owners[row]] = len(table) + row
    locations = pa.concat_tables(each.select(images.LOCATION.names) for each in (table, alternatives))
    return columns.with_columns(table, **columns.by_name(locations.take(source)))


def _decoded(located: pa.Table, limits: ImagesConfig) -> Iterator[images.Decoded | None]:
    for content in images.read(located, limits):
        try:
            yield images.decode(content, 2 * copies.COMPARED_AT, limits)
        except images.Unreadable:
            yield None


def _match(first: images.Decoded | None, second: images.Decoded | None) -> bool:
    return bool(first and second and copies.are_same(first.image, second.image))
