"""Emit: the dataset folder. It changes only files that autoset wrote, and has a manifest only when whole."""

import os
import posixpath
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, product

import filelock
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from autoset import storage
from autoset.dataset import places
from autoset.dataset.format import MANIFEST, OWN, REJECTS, SPLITS
from autoset.errors import UserError
from autoset.inputs.class_folders import class_folder
from autoset.pipeline.stages import export
from autoset.pipeline.stages.decide import Decided
from autoset.storage import versions
from autoset.workdir.folder import adopt_work, prepare_work, read_stamp
from autoset.workdir.stage import Stage

_FILES = "rejects.parquet", "report.html", "run.json", "manifest.parquet"
_FOLDERS = "images", "report"


def keep_apart(out: str, work: str, logs: Sequence[str], others: Sequence[str]) -> None:
    """A build must not replace its own input, nor take what it wrote for a log the next time."""
    for path in [*logs, *others, work]:
        if name := next((n for n in (*_FILES, *_FOLDERS) if storage.is_within(path, f"{out}/{n}")), None):
            raise UserError(
                f"A build replaces {out}/{name}, and this one needs {path}. Choose another --out."
            )
    for log in logs:
        if inside := next((path for path in (out, work) if storage.is_within(path, log)), None):
            raise UserError(f"Every file in {log} is read as a log. Choose a place outside it for {inside}.")


@dataclass(frozen=True)
class Output:
    """A dataset's folder, held by one build. What it writes waits in `next` until all of it is there."""

    out: str
    token: str

    @property
    def next(self) -> str:
        return f"{self.out}/{OWN}/next/{self.token}"

    @property
    def target(self) -> export.Target:
        """A store has no cheap way to move images, and a first build has nothing to keep whole."""
        waits = storage.is_local(self.out) and storage.exists(f"{self.out}/manifest.parquet")
        return export.Target(self.out, self.next if waits else self.out)

    def check(self) -> None:
        """A store has no lock, so there the later of two builds takes over, and the earlier one stops."""
        if read_stamp(f"{self.out}/{OWN}/format.json").get("build") != self.token:
            raise UserError(f"Another build has started on {self.out}, so this one has stopped.")

    def write_tables(self, decided: Stage[Decided], notes: dict[str, str]) -> None:
        stamp = {"autoset_format": str(versions.current("dataset"))}
        _concatenate(f"{self.next}/rejects.parquet", rows(decided, REJECTS, kept=False), stamp)
        _concatenate(f"{self.next}/manifest.parquet", rows(decided, MANIFEST, kept=True), stamp)
        _concatenate(f"{self.next}/places", (decided.read(n, "places") for n in range(len(decided))), notes)

    def withdraw(self) -> None:
        """From here until `publish`, the folder is no dataset."""
        self.check()
        storage.move(f"{self.next}/places", f"{self.out}/{places.FILE}")
        storage.remove_file(f"{self.out}/manifest.parquet")

    def publish(self, classes: Iterable[str], splits: Iterable[str]) -> None:
        """`classes` and `splits` are those with exported images."""
        self.check()
        storage.remove(f"{self.out}/report")
        for name in _FOLDERS:
            storage.move(f"{self.next}/{name}", f"{self.out}/{name}")
        if storage.is_local(self.out):
            for folder, _, _ in os.walk(f"{self.out}/images", topdown=False):
                with suppress(OSError):  # Whatever is left in it is in use, or the user's.
                    os.rmdir(folder)
            # Loaders number the folders that they find, which must therefore be the same in every split.
            for split, name in product(set(splits) & set(SPLITS), classes):
                os.makedirs(f"{self.out}/images/{split}/{class_folder(name)}", exist_ok=True)
        for name in _FILES:
            storage.move(f"{self.next}/{name}", f"{self.out}/{name}")
        storage.remove(posixpath.dirname(self.next))


@contextmanager
def claim(out: str, work: str, is_own_work: bool) -> Iterator[Output]:
    """Hold `out` for one build. It may hold other files, if none has a name that a build writes."""
    if storage.info(out).is_file:
        raise UserError(f"--out {out} is a file. Name a folder.")
    stamp, output = f"{out}/{OWN}/format.json", Output(out, uuid.uuid4().hex)
    versions.check("dataset", read_stamp(stamp).get("format", 1), out)
    is_ours = bool(storage.listing(f"{out}/{OWN}")) or "estimated_precision" in read_stamp(f"{out}/run.json")
    for name in [*_FILES, *_FOLDERS]:
        found = storage.info(f"{out}/{name}")
        is_mine = name != "report" or storage.exists(f"{out}/report/{OWN}")
        if storage.exists(f"{out}/{name}") and not (
            is_ours and is_mine and found.is_file == (name in _FILES)
        ):
            raise UserError(f"{out} holds {name}, which autoset did not write. Choose another --out.")
    with ExitStack() as held:
        try:
            if storage.is_local(out):
                os.makedirs(f"{out}/{OWN}", exist_ok=True)
                held.enter_context(filelock.FileLock(f"{out}/{OWN}/lock", blocking=False))
            storage.write_json(stamp, {"format": versions.current("dataset"), "build": output.token})
        except filelock.Timeout:
            raise UserError(f"Another build is writing to {out}. Wait, or choose another --out.") from None
        except (PermissionError, NotADirectoryError, FileExistsError) as error:
            raise UserError(f"Cannot write to --out {out}: {error}") from None
        storage.remove(posixpath.dirname(output.next))
        _list_the_last(out)
        if is_own_work:
            adopt_work(f"{out}/work", work)
        prepare_work(work, shared=not is_own_work)
        yield output


def _list_the_last(out: str) -> None:
    """If a list of the images is lost, the manifest stands in for it."""
    with suppress(FileNotFoundError, pa.ArrowInvalid):
        if (
            _count(export.lists(out))
            < storage.read_table(manifest := f"{out}/manifest.parquet", ["path"])["path"].drop_null().length()
        ):
            storage.write_table(
                f"{out}/{OWN}/manifest.parquet", storage.read_table(manifest, ["image_id", "path"])
            )


def _count(paths: Iterable[str]) -> int:
    total = 0
    for path in paths:
        with suppress(pa.ArrowInvalid), storage.open_file(path) as file:
            total += pq.read_metadata(file).num_rows
    return total


def rows(decided: Stage[Decided], names: Sequence[str], kept: bool) -> Iterator[pa.Table]:
    for shard in range(len(decided)):
        table = decided.read(shard, "decisions", list({*names, "reason"}))
        yield table.filter(pc.equal(table["reason"].is_null(), kept)).select(names)


def _concatenate(path: str, parts: Iterator[pa.Table], notes: dict[str, str]) -> None:
    first = next(parts)
    with storage.create(path) as file, pq.ParquetWriter(file, first.schema.with_metadata(notes)) as writer:
        for part in chain([first], parts):
            writer.write_table(part)
