"""A folder of images with a subfolder for each search, as a log."""

from itertools import islice

import pyarrow as pa

from autoset import storage
from autoset.config.images import ImagesConfig
from autoset.errors import UserError
from autoset.inputs.images import Part, folder
from autoset.inputs.images.records import IMAGE_NAME, printable
from autoset.inputs.images.sources import is_sidecar

_SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}
_GLANCE = 50


def holds_images(path: str) -> bool:
    if storage.info(path).is_file or not storage.exists(path):
        return False
    names = [name for name, _ in islice(folder.entries(Part("folder", path, ImagesConfig())), _GLANCE)]
    return 2 * sum(bool(IMAGE_NAME.search(name)) for name in names) > sum(not is_sidecar(n) for n in names)


def read(path: str) -> tuple[pa.Table, list[str]]:
    """A row for each image and each folder that it is in, and the names of the top folders."""
    found = folder.entries(Part("folder", path, ImagesConfig()))
    folders = {
        name: name.split("/")[:-1] for name in (printable(name) for name, _ in found) if not is_sidecar(name)
    }
    if {parts[0].lower() for parts in folders.values() if parts} <= _SPLITS and any(
        p[1:] for p in folders.values()
    ):
        folders = {name: parts[1:] for name, parts in folders.items()}
    if not (tops := sorted({parts[0] for parts in folders.values() if parts})):
        raise UserError(
            f"{path} has images but no subfolders to say what they show. Give a log, or sort them."
        )
    rows = [{"image_id": name, "query": query} for name, parts in folders.items() for query in parts or [""]]
    return pa.Table.from_pylist(rows), tops
