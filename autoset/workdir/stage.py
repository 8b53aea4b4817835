"""How a stage keeps its results in the work folder.

A stage is a function that is run as numbered tasks. Its folder is named after the code and the function's
arguments, so finished work is found again exactly when nothing that it depends on has changed. A task writes
its files whole, under fixed names, and then a receipt. Running it twice, or killing it, does no harm.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import Any, cast

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from autoset import storage
from autoset.arrays.hashing import digest


class Receipt(BaseModel, frozen=True):
    """What a task reports. Over a stage, numbers, lists of numbers and counts add up, and tuples join."""

    pieces: int = 0
    """How many shuffle files the task left."""
    volatile: bool = False
    """The task depends on the outside world, and always runs again."""


@dataclass(frozen=True)
class Task:
    folder: str
    number: int
    advance: Callable[[int], None] = field(default=lambda steps: None, compare=False, repr=False)
    """Reports progress, and raises if the run was interrupted."""

    def path(self, name: str) -> str:
        return f"{self.folder}/{self.number:05}-{name}"

    def write(self, name: str, table: pa.Table) -> None:
        storage.write_table(self.path(f"{name}.parquet"), table)

    def send(self, piece: int, table: pa.Table, to: np.ndarray, shards: int) -> None:
        """Shuffle: leave each row for the shard in `to`. The receipt must count the `pieces`.

        One file holds a batch per shard. Unlike a local GroupByKey, this does not pass through memory.
        """
        order = np.argsort(to, kind="stable")
        rows = pa.RecordBatch.from_arrays(
            [c.combine_chunks() for c in table.take(order).columns], schema=table.schema
        )
        bounds = np.searchsorted(to[order], np.arange(shards + 1))
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with (
            storage.create(self.path(f"{piece}.arrow")) as file,
            pa.ipc.new_file(file, rows.schema, options=options) as writer,
        ):
            for start, stop in pairwise(bounds):
                writer.write_batch(rows[start:stop])


@dataclass(frozen=True)
class Stage[Total: Receipt]:
    """A finished stage. Its repr, which names the folders of later stages, follows its receipts."""

    folder: str
    version: str
    total: Total = field(repr=False)
    pieces: tuple[int, ...] = field(repr=False)

    @classmethod
    def finished(cls, folder: str, tasks: int, kind: type[Total]) -> Stage[Total]:
        paths = (Task(folder, number).path("receipt.json") for number in range(tasks))
        receipts = [
            kind.model_validate_json(text) for text in storage.each(storage.read_bytes, paths, folder)
        ]
        sums: Any = {
            name: _add([getattr(r, name) for r in receipts]) for name in kind.model_fields if receipts
        }
        pieces = tuple(receipt.pieces for receipt in receipts)
        return cls(folder, digest(repr(receipts).encode()), cast(Total, kind.model_construct(**sums)), pieces)

    def __len__(self) -> int:
        return len(self.pieces)

    def path(self, number: int, name: str) -> str:
        return Task(self.folder, number).path(name)

    def read(self, number: int, name: str, columns: list[str] | None = None) -> pa.Table:
        return storage.read_table(self.path(number, f"{name}.parquet"), columns)

    def received(self, shard: int, schema: pa.Schema) -> pa.Table:
        """The rows that the tasks sent to `shard`."""

        def read(path: str) -> pa.RecordBatch:
            with storage.open_file(path) as file:
                return pa.ipc.open_file(file).get_batch(shard)

        paths = [
            self.path(n, f"{piece}.arrow") for n, count in enumerate(self.pieces) for piece in range(count)
        ]
        batches = storage.each(read, paths, self.folder)
        return pa.Table.from_batches(batches, None if batches else schema)


def _add(values: list[Any]) -> object:
    match values[0]:
        case str():
            return values[0]
        case tuple():
            return tuple(chain.from_iterable(values))
        case dict():
            return dict(sum(map(Counter, values), Counter()).most_common())
    return np.sum(values, axis=0).tolist()
