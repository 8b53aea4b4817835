"""Keeping the images of a file that can only be read in order where they can be read in any."""

import hashlib
import itertools
from collections.abc import Iterable, Iterator

from autoset import storage
from autoset.inputs.images.records import Entry, Location, Part

PACK_BYTES = 64 * 2**20


def pack(images: Iterable[tuple[str, bytes | Location]], part: Part, scratch: str) -> Iterator[Entry]:
    """Store the bytes of `images` end to end in files that depend only on `part`. Locations pass through."""
    key = hashlib.sha256(repr((part.path, part.version, part.config.max_bytes)).encode()).hexdigest()[:32]
    remaining = iter(images)
    for number in itertools.count():
        path, content, entries = f"{scratch}/{key}-{number:05}.pack", bytearray(), []
        for name, image in remaining:
            if isinstance(image, bytes):
                entries.append((name, Location(path, len(content), len(image), "raw", part.version)))
                content += image
            else:
                entries.append((name, image))
            if len(content) >= PACK_BYTES or len(entries) >= 100_000:
                break
        if not entries:
            return
        if any(location.file == path for _, location in entries) and storage.info(path).size != len(content):
            with storage.create(path) as file:
                file.write(content)
        yield from entries
