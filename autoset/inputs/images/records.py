"""The records that every kind of image source shares."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import pyarrow as pa

from autoset import storage
from autoset.config.images import ImagesConfig

LOCATION = pa.schema(
    {
        "file": pa.string(),
        "offset": pa.int64(),
        "length": pa.int64(),
        "codec": pa.string(),
        "version": pa.string(),
    }
)
LISTING = pa.schema([*((name, pa.string()) for name in ("name", "stem", "group", "extra")), *LOCATION])

IMAGE_NAME = re.compile(r"\.(jpe?g|jfif|png|webp|gif|bmp|tiff?|avif|hei[cf]|hif)$", re.IGNORECASE)

Kind = Literal["folder", "file", "tar", "zip", "base64", "catalogue"]


@dataclass(frozen=True)
class Part:
    """A piece of a source that one worker lists."""

    kind: Kind
    path: str
    config: ImagesConfig
    version: str = ""
    """Of the file at `path`. Empty if the listing depends on other files too, and so cannot be reused."""
    name: str = ""
    """Of a file or folder, inside the source. For a catalogue, the folder at which its paths start."""
    span: tuple[int, int | None] | None = None
    """Where this part's rows start and stop, if the file is split."""


class Location(NamedTuple):
    """Where an image's bytes are. By `codec`:

    - raw: a range of `file`, or all of it if there is no offset.
    - tar, base64: a range of `file`, as long as that still has `version`.
    - zip: the member whose header is at `offset`; `version` is its checksum.
    - url: `file` is still to be downloaded.
    - unreadable: nowhere; `version` is the reason and `file` the detail.
    """

    file: str
    offset: int | None
    length: int | None
    codec: str
    version: str


Entry = tuple[str, Location]


class Unreadable(Exception):
    """Why one image is a reject. `reason` is a snake_case word to count by; `detail` is for people."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}"

    @property
    def location(self) -> Location:
        return Location(printable(self.detail), None, None, "unreadable", self.reason)


def too_large(config: ImagesConfig) -> Unreadable:
    return Unreadable("too_large", f"more than images.max_bytes={config.max_bytes} bytes")


def printable(name: str) -> str:
    """`name` without the undecodable bytes that file names may hold and Arrow may not."""
    return name.encode(errors="replace").decode()


def file_version(path: str) -> str:
    info = storage.info(path)
    return f"{info.size}-{info.mtime_ns}"


def whole_file(path: str, size: int, mtime_ns: int) -> Location:
    if path != printable(path):
        return Unreadable("bad_name", f"{path} is not UTF-8").location
    return Location(path, None, size, "raw", f"{size}-{mtime_ns}")


def to_table(locations: Iterable[Location]) -> pa.Table:
    columns = list(zip(*locations, strict=True))
    return pa.table(columns, schema=LOCATION) if columns else LOCATION.empty_table()


def from_table(table: pa.Table) -> Iterable[Location]:
    return map(Location, *(table[name].to_pylist() for name in LOCATION.names), strict=True)
