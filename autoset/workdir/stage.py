"""How a stage keeps its results in the work folder.

A stage is a function that is run as numbered tasks. Its folder is named after the code and the function's
arguments, so finished work is found again exactly when nothing that it depends on has changed. A task writes
its files whole, under fixed names, and then a receipt. Running it twice, or killing it, does no harm.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise, starmap
from typing import Any, cast

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from autoset import storage
from autoset.arrays import columns
from autoset.arrays.hashing import digest

_RECEIPT = "receipt.json"


class Receipt(BaseModel, frozen=True):
    """What a task reports. Over a stage, numbers, lists of numbers and counts add up, and tuples join."""

    pieces: int = 0
    """How many shuffle files the task left."""
    volatile: bool = False
    """The task depends on the outside world, and runs again in every build."""


@dataclass(frozen=True)
class Task:
    folder: str
    number: int
    advance: Callable[[int], None] = field(default=lambda steps: None, compare=False, repr=False)
    """Reports progress, and raises if the run was interrupted."""

    written: set[str] = field(default_factory=set, compare=False, repr=False)
    """The files that the result consists of. A task adds those that it keeps outside its folder."""

    def path(self, name: str) -> str:
        self.written.add(path := f"{self.folder}/{self.number:05}-{name}")
        return path

    def finish(self, receipt: Receipt, build: str) -> None:
        sizes = {
            path.removeprefix(f"{self.folder}/"): storage.info(path).size for path in sorted(self.written)
        }
        storage.write_json(self.path(_RECEIPT), receipt.model_dump() | {"files": sizes, "build": build})

    def write(self, name: str, table: pa.Table) -> None:
        storage.write_table(self.path(f"{name}.parquet"), table)

    def send(self, piece: int, table: pa.Table, to: np.ndarray, shards: int) -> None:
        """Shuffle: leave each row for the shard in `to`. The receipt must count the `pieces`.

        One file holds a batch per shard. Unlike a local GroupByKey, this does not pass through memory.
        """
        order = np.argsort(to.astype(np.min_scalar_type(shards)), kind="stable")  # Short ones sort by radix.
        rows = pa.record_batch([*map(columns.whole, table.take(order).columns)], schema=table.schema)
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
    def of(cls, folder: str, receipts: Sequence[Total], kind: type[Total]) -> Stage[Total]:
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


def receipts[R: Receipt](folder: str, tasks: Sequence[int], kind: type[R], build: str) -> list[R | None]:
    """None for a task that is still to run: one without a receipt, or with a file that is missing or cut."""
    present = {path.removeprefix(f"{folder}/"): entry.size for path, entry in storage.listing(folder).items()}

    def is_whole(path: str, size: int) -> bool:
        if "/" not in path:
            return present.get(path) == size
        # A store never shows part of a file, and asking it about each download would take hours.
        return not storage.is_local(path) or storage.info(path).size == size

    def read(number: int) -> R | None:
        if f"{number:05}-{_RECEIPT}" not in present:
            return None
        try:
            stored = storage.read_json(Task(folder, number).path(_RECEIPT))
        except ValueError:
            return None
        is_current = stored["build"] == build or not stored["volatile"]
        return (
            kind.model_validate(stored)
            if is_current and all(starmap(is_whole, stored["files"].items()))
            else None
        )

    return storage.each(read, tasks, folder)


def _add(values: list[Any]) -> object:
    match values[0]:
        case str():
            return values[0]
        case tuple():
            return tuple(chain.from_iterable(values))
        case dict():
            return dict(sum(map(Counter, values), Counter()).most_common())
    return np.sum(values, axis=0).tolist()
