"""The work folder: keeping it private, and free of stages that nothing needs."""

import os
import re
from collections.abc import Collection

from autoset import storage
from autoset.errors import UserError
from autoset.storage import versions

_STAGE = re.compile(r"/[a-z_]+-[0-9a-f]{16}$")
_SHARED = "shared"
"""Marks a work folder on which a dataset elsewhere may depend."""


def prepare_work(work: str, shared: bool = True) -> None:
    """It holds raw queries, so a new one is hidden from other users and from git.

    Its format is that of what outlasts a change of code: features, downloads and unpacked archives.
    """
    try:
        if storage.is_local(work) and not storage.exists(work):
            os.makedirs(work, 0o700, exist_ok=True)
            storage.put(f"{work}/.gitignore", b"*\n")
        if storage.exists(stamp := f"{work}/format.json"):
            versions.check("work", storage.read_json(stamp).get("format"), work)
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
