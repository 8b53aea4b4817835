"""A tar file, compressed or not. WebDataset shards are tar files."""

import posixpath
import tarfile
from collections.abc import Iterator
from typing import Self

from autoset.inputs.images import packs
from autoset.inputs.images.records import Entry, Location, Part, Unreadable, too_large
from autoset.storage import streams

MAX_HEADER_BYTES = 16 * 2**20


def entries(part: Part, scratch: str) -> Iterator[Entry]:
    links: list[tuple[str, str]] = []
    found: dict[str, Location] = {}
    for name, location in packs.pack(_files(part, links), part, scratch):
        found[name] = location
        yield name, location
    for name, target in links:
        found[name] = found.get(target) or Unreadable("missing", f"{target} is not in {part.path}").location
        yield name, found[name]


def member_name(name: str) -> str:
    return posixpath.normpath(name).lstrip("/")


class _Member(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, tar: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(tar)
        except (tarfile.InvalidHeaderError, tarfile.TruncatedHeaderError) as error:  # type: ignore[attr-defined]
            # tarfile would take a damaged header for the end, and lose the rest in silence.
            raise tarfile.ReadError(error) from None

    def _proc_member(self, tar: tarfile.TarFile) -> Self:
        if self.type in b"xXgLK" and self.size > MAX_HEADER_BYTES:  # These are read into memory whole.
            raise tarfile.ReadError(f"a header of {self.size} bytes")
        return super()._proc_member(tar)  # type: ignore[misc]


def _files(part: Part, links: list[tuple[str, str]]) -> Iterator[tuple[str, bytes | Location]]:
    """Each file's place, or its bytes if it cannot be read in place. Links are added to `links`."""
    compressed = streams.decompressor(part.path) is not None
    with streams.open_stream(part.path) as file:
        seekable = file.seekable()
        with tarfile.open(None, "r:" if seekable else "r|", file, tarinfo=_Member, encoding="utf-8") as tar:
            while member := tar.next():
                tar.members.clear()  # type: ignore[attr-defined]
                name = member_name(member.name)
                if member.islnk() or member.issym():
                    folder = posixpath.dirname(name) if member.issym() else ""
                    links.append((name, member_name(posixpath.join(folder, member.linkname))))
                elif not member.isfile():
                    continue
                elif member.size > part.config.max_bytes:
                    yield name, too_large(part.config).location
                elif compressed or member.issparse():
                    yield name, tar.extractfile(member).read()  # type: ignore[union-attr]
                else:
                    yield name, Location(part.path, member.offset_data, member.size, "tar", part.version)
        while compressed and file.read(2**20):  # The checksum is at the very end.
            pass
