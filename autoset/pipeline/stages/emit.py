"""Emit: the dataset folder. It changes only files that autoset wrote, and has a manifest only when whole."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, compress

import filelock
import pyarrow.compute as pc
import pyarrow.parquet as pq

from autoset import storage
from autoset.config.images import ImagesConfig
from autoset.dataset.format import MANIFEST, REJECTS
from autoset.errors import UserError
from autoset.inputs import images
from autoset.pipeline.execution.runner import Runner, Shards
from autoset.pipeline.stages.decide import Decided
from autoset.storage import versions
from autoset.workdir.folder import adopt_work, prepare_work
from autoset.workdir.stage import Receipt, Stage, Task

_OWN = ".autoset"
"""Marks a folder as a dataset, and holds the lists of the image files in it."""
_FILES = "manifest.parquet", "rejects.parquet", "report.html", "run.json"
_COPIES_IN_A_ROW = 64


def keep_apart(out: str, work: str, logs: Sequence[str], others: Sequence[str]) -> None:
    """A build must not replace its own input, nor take what it wrote for a log the next time."""
    for path in [*logs, *others, work]:
        if name := next((n for n in (*_FILES, "images") if storage.is_within(path, f"{out}/{n}")), None):
            raise UserError(
                f"A build replaces {out}/{name}, and this one needs {path}. Choose another --out."
            )
    for log in logs:
        if inside := next((path for path in (out, work) if storage.is_within(path, log)), None):
            raise UserError(f"Every file in {log} is read as a log. Choose a place outside it for {inside}.")


@contextmanager
def claim(out: str, work: str, is_own_work: bool) -> Iterator[None]:
    """Hold `out` for one build. It may hold other files, if none has a name that a build writes."""
    if storage.info(out).is_file:
        raise UserError(f"--out {out} is a file. Name a folder.")
    if ours := storage.exists(stamp := f"{out}/{_OWN}/format.json"):
        versions.check("dataset", storage.read_json(stamp).get("format"), out)
    for name in [*_FILES, "images"]:
        found = storage.info(f"{out}/{name}")
        if storage.exists(f"{out}/{name}") and not (ours and found.is_file == (name in _FILES)):
            raise UserError(f"{out} holds {name}, which autoset did not write. Choose another --out.")
    with ExitStack() as held:
        try:
            storage.write_json(stamp, {"format": versions.current("dataset")})
            if storage.is_local(out):
                held.enter_context(filelock.FileLock(f"{out}/{_OWN}/lock", blocking=False))
        except filelock.Timeout:
            raise UserError(f"Another build is writing to {out}. Wait, or choose another --out.") from None
        except (PermissionError, NotADirectoryError, FileExistsError) as error:
            raise UserError(f"Cannot write to --out {out}: {error}") from None
        if is_own_work:
            adopt_work(f"{out}/work", work)
        prepare_work(work, shared=not is_own_work)
        yield


def emit_images(runner: Runner, out: str, decided: Stage[Decided], count: int, config: ImagesConfig) -> None:
    """Take the last build out of `out`, manifest first, and put `count` new image files in."""
    runner.end_dry_run("every stage before the export is finished")
    own = storage.listing(f"{out}/{_OWN}")
    partials = [path for path in storage.listing(out) | own if re.search(f"/{storage.PARTIAL}$", path)]
    for path in [*(f"{out}/{name}" for name in _FILES), *partials]:
        storage.remove_file(path)
    runner.map(clear, [path for path in own if path.endswith(".parquet")], out)
    if storage.is_local(out):
        for folder, _, _ in os.walk(f"{out}/images", topdown=False):
            with suppress(OSError):  # Whatever is left in it is the user's.
                os.rmdir(folder)
        crowded = os.path.lexists(f"{out}/images")
    else:
        crowded = any(entry.is_file for entry in storage.listing(f"{out}/images", True).values())
    if count:
        runner.map(export, Shards(decided, count), decided, out, config, crowded)


def clear(task: Task, listed: str, out: str) -> Receipt:
    if storage.exists(listed):
        paths = map(posixpath.normpath, storage.read_table(listed)["path"].to_pylist())
        storage.each(
            storage.remove_file, (f"{out}/{path}" for path in paths if path.startswith("images/")), out
        )
        storage.remove_file(listed)
    return Receipt(volatile=True)


def export(
    task: Task, shard: int, decided: Stage[Decided], out: str, config: ImagesConfig, crowded: bool
) -> Receipt:
    """Copy a shard's kept images. If `crowded`, the user has files among them."""
    table = decided.read(shard, "decisions", ["path", *images.LOCATION.names])
    table, listed = table.filter(pc.field("path").is_valid()), f"{out}/{_OWN}/{shard:05}.parquet"
    paths = [f"{out}/{path}" for path in table["path"].to_pylist()]
    if not storage.exists(listed):  # Otherwise this is a retry, and the files are its own.
        exists = os.path.lexists if storage.is_local(out) else storage.exists
        if crowded and (taken := next(compress(paths, storage.each(exists, paths, out)), None)):
            raise UserError(f"{taken} was not written by autoset, and is in the way. Move it.")
        storage.write_table(listed, table.select(["path"]))

    def copy(start: int) -> None:
        rows = slice(start, start + _COPIES_IN_A_ROW)
        for path, data in zip(paths[rows], images.read(table[rows], config), strict=True):
            if isinstance(data, images.Unreadable):
                raise UserError(
                    f"An image has changed since it was judged ({data}). Run the same command again. "
                    "If this persists, delete the stage folders in the work folder."
                )
            storage.put(path, data)
            task.advance(1)

    storage.each(copy, range(0, len(paths), _COPIES_IN_A_ROW), out, *table["file"][:1].to_pylist())
    return Receipt(volatile=True)


def emit_rejects(out: str, decided: Stage[Decided]) -> None:
    _concatenate(f"{out}/rejects.parquet", decided, REJECTS, pc.field("reason").is_valid())


def emit_manifest(out: str, decided: Stage[Decided]) -> None:
    """The last step of a build."""
    _concatenate(f"{out}/manifest.parquet", decided, MANIFEST, pc.field("reason").is_null())


def _concatenate(path: str, decided: Stage[Decided], names: Sequence[str], wanted: pc.Expression) -> None:
    parts = (
        decided.read(n, "decisions", list({*names, "reason"})).filter(wanted).select(names)
        for n in range(len(decided))
    )
    first = next(parts)
    schema = first.schema.with_metadata({"autoset_format": str(versions.current("dataset"))})
    with storage.create(path) as file, pq.ParquetWriter(file, schema) as writer:
        for part in chain([first], parts):
            writer.write_table(part)
