"""Which kind of source a path is, how it splits into parts, and what each part holds."""

import itertools
import posixpath
import re
import tempfile
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.fs as pafs

from autoset import storage
from autoset.config.images import ImagesConfig
from autoset.errors import UserError
from autoset.inputs.images import base64_tsv, catalogue, folder, tar_file, zip_file
from autoset.inputs.images.decoding import extension
from autoset.inputs.images.downloading import download
from autoset.inputs.images.reading import read
from autoset.inputs.images.records import (
    IMAGE_NAME,
    LISTING,
    Entry,
    Kind,
    Part,
    Unreadable,
    file_version,
    printable,
    to_table,
    whole_file,
)
from autoset.storage import streams

TABLE_ROWS = 50_000
# Captions, labels and the like, which share an image's stem.
_SIDECAR = re.compile(
    r"\.(jsonl?|te?xt|caption|cls2?|class|label|id|idx|index|xml|xmp|aae|ya?ml|[ct]sv|parquet|md|html?"
    r"|np[yz]|pth?|pyd|pkl|pickle|ten|mp|msgpack|cbor|mat|mov|mp4|db|ini)$",
    re.IGNORECASE,
)
_HIDDEN = re.compile(r"(^|/)(\.[^./]|__MACOSX/)")


def plan(source: str, config: ImagesConfig) -> list[Part]:
    """Split a source into parts that can be listed independently."""
    pattern, paths = storage.absolute(source), [*map(storage.absolute, storage.expand(source))]
    # Files and folders that a glob matches are named from the last folder that it spells out.
    top = posixpath.dirname(pattern if paths == [pattern] else re.split(r"[*?\[]", pattern)[0]).rstrip("/")
    if paths == [pattern] and _is_folder(pattern):
        whole = Part("folder", pattern, config)
        # A store can only be listed whole, which is too much for the launcher.
        paths = _shards(whole) if storage.is_local(pattern) else []
        if not paths:
            return [whole]
    matched = set(paths)
    kinds = {path: _kind(path) for path in paths if posixpath.dirname(path) not in matched}
    if {"file", "folder"} & set(kinds.values()):  # Among images, a table is a sidecar.
        kinds = {path: "file" if kind == "catalogue" else kind for path, kind in kinds.items()}
    elif {"tar", "zip"} & set(kinds.values()):  # So it is beside shards.
        kinds = {path: kind for path, kind in kinds.items() if kind != "catalogue"}
    parts = [part for path, kind in kinds.items() for part in _split(Part(kind, path, config), top)]
    if not parts:
        raise UserError(f"{source} is empty. Point --images at your images.")
    return parts


def scan(part: Part, scratch: str) -> Iterator[pa.Table]:
    """LISTING rows for a part's files. What cannot be read in place is unpacked into `scratch`."""
    if part.kind == "catalogue":
        yield from catalogue.scan(part)
        return
    entries = _entries(part, storage.absolute(scratch))
    while batch := list(itertools.islice(entries, TABLE_ROWS)):
        names = [printable(name) for name, _ in batch]
        nulls = pa.nulls(len(batch), pa.string())
        stems = nulls if part.kind == "base64" else [_stem(name) for name in names]
        locations = to_table(location for _, location in batch)
        yield pa.table([names, stems, nulls, nulls, *locations.columns], schema=LISTING)


def load_all(source: str, config: ImagesConfig) -> Iterator[tuple[str, bytes | Unreadable]]:
    """The name and bytes of each image in a source or of one file, without sidecars and hidden files."""
    with tempfile.TemporaryDirectory(prefix="autoset-") as scratch:
        parts = plan(source, config)
        for part in parts:
            mixed = part.kind in ("folder", "tar", "zip") or (part.kind == "file" and len(parts) > 1)
            for table in scan(part, scratch):
                images = read(download(table, scratch, config), config)
                for name, image in zip(table["name"].to_pylist(), images, strict=True):
                    if not (mixed and _is_clutter(name, image)):
                        yield name, image


def is_sidecar(name: str) -> bool:
    """By its name alone, whether a file among images is hidden, or is a caption, a label or the like."""
    return bool(_HIDDEN.search(name) or _SIDECAR.search(name))


def _is_folder(path: str) -> bool:
    return storage.info(path).type == pafs.FileType.Directory


def _is_tar(path: str) -> bool:
    stem, suffix = posixpath.splitext(path.lower())
    return suffix == ".tar" or bool(
        streams.decompressor(path) and (suffix[1] == "t" or stem.endswith(".tar"))
    )


def _is_archive(path: str) -> bool:
    return _is_tar(path) or path.lower().endswith(".zip")


def _is_clutter(name: str, image: bytes | Unreadable) -> bool:
    if _HIDDEN.search(name):
        return True
    return bool(_SIDECAR.search(name)) and not (isinstance(image, bytes) and extension(image))


def _shards(part: Part) -> list[str]:
    """The archives in a folder that holds nothing else but sidecars. Stops at the first other file."""
    shards = []
    for name, location in folder.entries(part):
        if is_sidecar(name):
            continue
        if not _is_archive(name):
            return []
        shards.append(location.file)
    if not shards and not any(folder.entries(part)):
        raise UserError(f"The folder {part.path} has no files. Point --images at your images.")
    return shards


def _kind(path: str) -> Kind:
    if _is_folder(path):
        return "folder"
    if _is_archive(path):
        return "tar" if _is_tar(path) else "zip"
    if IMAGE_NAME.search(path):
        return "file"
    with streams.open_stream(path) as file:
        head = file.read(2**20)
    if head[257:262] == b"ustar":
        return "tar"
    if head.startswith(b"PK\3\4") and not path.lower().endswith((".xlsx", ".xlsm", ".ods", ".npz")):
        return "zip"
    return "file" if extension(head) else "base64" if base64_tsv.recognise(head) else "catalogue"


def _split(part: Part, top: str) -> list[Part]:
    if part.kind in ("folder", "file"):
        return [replace(part, name=part.path[len(top) + 1 :])]
    if part.kind == "catalogue":
        return catalogue.split(part)
    part = replace(part, version=file_version(part.path))
    if part.kind != "base64" or streams.decompressor(part.path):
        return [part]
    starts = range(0, storage.info(part.path).size, base64_tsv.PART_BYTES)
    return [replace(part, span=(start, start + starts.step)) for start in starts]


def _entries(part: Part, scratch: str) -> Iterator[Entry]:
    match part.kind:
        case "folder":
            return folder.entries(part)
        case "tar":
            return tar_file.entries(part, scratch)
        case "zip":
            return zip_file.entries(part)
        case "base64":
            return base64_tsv.entries(part, scratch)
    info = storage.info(part.path)
    return iter([(part.name, whole_file(part.path, info.size, info.mtime_ns))])


def _stem(name: str) -> str | None:
    stem, suffix = posixpath.splitext(name)
    return stem if suffix and not _SIDECAR.match(suffix) else None
