"""Copying the kept images into the dataset, and removing those that an earlier build put there.

Before a build writes any image, it lists them in the dataset's own folder. It never removes or replaces a
file that no list names.
"""

import os
import posixpath
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoset import storage
from autoset.arrays.hashing import digest, shard_of
from autoset.config.images import ImagesConfig
from autoset.dataset.format import OWN
from autoset.errors import UserError
from autoset.inputs import images
from autoset.pipeline.stages.decide import Decided
from autoset.workdir.stage import Receipt, Stage, Task

_IN_A_ROW = 64


@dataclass(frozen=True)
class Target:
    out: str
    staging: str
    """Where new files wait, so that the last dataset stays whole until this one is. It may be `out`."""


def lists(out: str) -> list[str]:
    return [path for path in storage.listing(f"{out}/{OWN}") if path.endswith(".parquet")]


def list_of(decided: Stage[Decided], shard: int, out: str) -> str:
    return f"{out}/{OWN}/{decided.folder[-16:]}-{shard:05}.parquet"


def export_images(
    task: Task, shard: int, decided: Stage[Decided], target: Target, config: ImagesConfig
) -> Receipt:
    table = decided.read(shard, "decisions", ["image_id", "path", "digest", *images.LOCATION.names])
    table, out = table.filter(pc.field("path").is_valid()), target.out
    paths, digests = table["path"].to_pylist(), table["digest"].to_pylist()
    listed = cache(lambda: {path for each in lists(out) for path in _read(each)["path"].to_pylist()})

    def is_cut(row: int, path: str) -> bool:
        """The start of the image itself: a power cut may have taken both its end and its list."""
        [content] = images.read(table[row : row + 1], config)
        return isinstance(content, bytes) and content.startswith(storage.read_bytes(path))

    def is_needed(row: int) -> bool:
        if not (there := storage.info(path := f"{out}/{paths[row]}")).is_file and not os.path.lexists(path):
            return True
        if there.is_file and digest(storage.read_bytes(path)) == digests[row]:
            return False
        if paths[row] not in listed() and not (there.is_file and is_cut(row, path)):
            raise UserError(f"{path} was not written by autoset, and is in the way. Move it.")
        return True

    is_empty = not storage.exists(f"{out}/images")
    needed = np.flatnonzero(
        [True] * len(paths) if is_empty else storage.each(is_needed, range(len(paths)), out)
    )
    storage.write_table(list_of(decided, shard, out), table.select(["image_id", "path"]))
    task.advance(len(paths) - len(needed))
    needed = needed[images.reading_order(table.take(needed))]

    def copy(start: int) -> None:
        rows = needed[start : start + _IN_A_ROW]
        for row, content in zip(rows, images.read(table.take(rows), config), strict=True):
            if isinstance(content, images.Unreadable):
                raise UserError(
                    f"An image has changed since it was judged ({content}). Run the same command again."
                )
            storage.put(f"{target.staging}/{paths[row]}", content)
            task.advance(1)

    storage.each(copy, range(0, len(needed), _IN_A_ROW), out, *table["file"][:1].to_pylist())
    return Receipt(volatile=True)


def remove_images(task: Task, listed: str, decided: Stage[Decided], out: str) -> Receipt:
    """Remove the files of an earlier list that are not in the new dataset, and then the list."""
    table, shards = _read(listed), range(len(decided))
    if "image_id" in table.column_names:
        shards = np.unique(shard_of(table["image_id"], len(decided))).tolist()
    kept = {
        path
        for shard in shards
        for path in decided.read(shard, "decisions", ["path"])["path"].drop_null().to_pylist()
    }
    folded = {path.casefold(): path for path in kept}

    def remove(path: str) -> None:
        # Where names ignore case, the old file of a class called Cat is the new file of one called cat.
        old, new = f"{out}/{path}", f"{out}/{folded.get(path.casefold())}"
        if not (os.path.exists(old) and os.path.exists(new) and os.path.samefile(old, new)):
            storage.remove_file(old)

    paths = map(posixpath.normpath, table["path"].drop_null().to_pylist())
    storage.each(remove, [path for path in paths if path.startswith("images/") and path not in kept], out)
    storage.remove_file(listed)
    return Receipt(volatile=True)


def _read(listed: str) -> pa.Table:
    """A damaged list names nothing. The last manifest, which a build lists too, names the same files."""
    try:
        return storage.read_table(listed)
    except FileNotFoundError, pa.ArrowInvalid:
        return pa.table({"path": pa.array([], pa.string())})
