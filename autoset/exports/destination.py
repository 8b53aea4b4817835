"""An export's folder. It shows nothing until the export is whole, and never loses a file of the user's."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from stat import S_ISDIR

import filelock

from autoset import storage
from autoset.arrays.hashing import digest
from autoset.errors import UserError
from autoset.inputs.classes import ClassSpec
from autoset.storage import versions

OWN = ".autoset-export"
"""Holds unfinished work, and the record of the last export. Data loaders skip hidden folders."""


@contextmanager
def staged(out: str, format: str, classes: Sequence[ClassSpec]) -> Iterator[Path]:
    """Yield an empty folder. If the block succeeds, its content replaces that of `out`."""
    if not storage.is_local(out):
        raise UserError(f"Export to a local folder, then copy it to {out}.")
    own = Path(out, OWN)
    scratch, record = own / "unfinished", f"{own}/export.json"
    _check(Path(out), record)
    with ExitStack() as cleanup:
        try:
            own.mkdir(parents=True, exist_ok=True)
            cleanup.enter_context(filelock.FileLock(own / "lock").acquire(blocking=False))
        except filelock.Timeout:
            raise UserError(f"Another export is writing to {out}. Choose another --out.") from None
        except OSError as error:
            raise UserError(f"Cannot write to {out} ({error}). Choose another --out.") from None
        shutil.rmtree(scratch, ignore_errors=True)
        cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
        for name in "new", "old":
            (scratch / name).mkdir(parents=True)
        yield scratch / "new"
        files = _fingerprint(scratch / "new")
        _check(Path(out), record)  # The user may have saved something there in the meantime.
        for source, target in (Path(out), scratch / "old"), (scratch / "new", Path(out)):
            for entry in _entries(source):
                entry.rename(target / entry.name)
        names = [spec.name for spec in classes]
        storage.write_json(
            record, {"format": versions.current("export"), "layout": format, "classes": names, "files": files}
        )


def _check(out: Path, record: str) -> None:
    if out.is_file():
        raise UserError(f"--out {out} is a file. Name a folder.")
    if out.is_dir() and _entries(out):
        try:
            unchanged = versions.upgraded("export", storage.read_json(record), str(out))[
                "files"
            ] == _fingerprint(out)
        except OSError, ValueError, KeyError:
            unchanged = False
        if not unchanged:
            raise UserError(f"{out} is neither empty nor an unchanged export. Choose another --out.")


def _entries(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if entry.name != OWN)


def _fingerprint(folder: Path) -> str:
    """Changes if anything is added, removed or edited. It is a sum, so no list of files is held."""
    total = 0
    for parent, folders, files in os.walk(folder):
        if parent == str(folder) and OWN in folders:
            folders.remove(OWN)
        for name in *folders, *files:
            status = os.lstat(f"{parent}/{name}")
            entry = parent.removeprefix(str(folder)), name, status.st_size, status.st_mtime_ns
            total += int(digest(ascii(entry[:2] if S_ISDIR(status.st_mode) else entry).encode()), 16)
    return f"{total:x}"
