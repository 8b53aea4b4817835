"""The work folder: keeping it private, and free of stages that nothing needs."""

import os
import re
import shutil
from collections.abc import Collection
from typing import Any

from autoset import storage
from autoset.errors import UserError
from autoset.storage import versions

_STAGE = re.compile(r"/[a-z_]+-[0-9a-f]{16}$")
_SHARED = "shared"
"""Marks a work folder on which a dataset elsewhere may depend."""


def beside(out: str) -> str:
    """The default work folder. It holds raw queries, so it must not be shared along with `out`."""
    return f"{out}.work"


def adopt_work(inside: str, work: str) -> None:
    """Move the work folder that autoset 0.1 kept inside a dataset."""
    if not any(_STAGE.search(path) for path in storage.listing(inside)):
        return
    if storage.is_local(work) and not storage.exists(work):
        shutil.move(inside, work)
    else:
        storage.move(inside, work)
        storage.remove(inside)


def read_stamp(path: str) -> dict[str, Any]:
    """Nothing if it is missing or damaged, since it is then simply written again."""
    try:
        return dict(storage.read_json(path))
    except OSError, ValueError, TypeError:
        return {}


def prepare_work(work: str, shared: bool = True) -> None:
    """It holds raw queries, so a new or empty one is hidden from other users and from git.

    Its format is that of what outlasts a change of code: features, downloads and unpacked archives.
    """
    try:
        if storage.is_local(work):
            if is_new := all(map(_STAGE.search, storage.listing(work))):
                os.makedirs(work, exist_ok=True)
                os.chmod(work, 0o700)
            size = storage.info(ignore := f"{work}/.gitignore").size
            if size == 0 or (size is None and (is_new or not shared)):
                storage.put(ignore, b"*\n")
        versions.check("work", read_stamp(stamp := f"{work}/format.json").get("format", 1), work)
        storage.write_json(stamp, {"format": versions.current("work")})
        if shared and not storage.exists(f"{work}/{_SHARED}"):
            storage.put(f"{work}/{_SHARED}", b"")
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise UserError(f"Cannot write to --work {work}: {error}") from None


def prune_work(work: str, used: Collection[str]) -> None:
    """Delete the stages that are not `used`, unless the folder is shared. Features and downloads stay."""
    if not storage.exists(f"{work}/{_SHARED}"):
        outdated = [path for path in storage.listing(work) if _STAGE.search(path) and path not in used]
        storage.each(storage.remove, outdated, work)
