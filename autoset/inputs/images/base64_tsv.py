"""Clickture's layout: on each line an ID, a tab, and an image in base64."""

import binascii
import math
from collections.abc import Iterator
from contextlib import suppress

from autoset.inputs.images import packs
from autoset.inputs.images.decoding import SIGNATURE_BYTES, extension
from autoset.inputs.images.records import Entry, Location, Part, Unreadable, too_large
from autoset.storage import streams

PART_BYTES = 256 * 2**20
_ID_BYTES = 2**16


def recognise(head: bytes) -> bool:
    """Whether any line in the start of a file ends in an image."""
    for line in head.splitlines():
        with suppress(Unreadable):
            if b"\t" in line and extension(extract(line.rpartition(b"\t")[2][: SIGNATURE_BYTES * 4 // 3])):
                return True
    return False


def extract(text: bytes) -> bytes:
    try:
        return binascii.a2b_base64(text + b"=" * (-len(text) % 4), strict_mode=True)
    except binascii.Error as error:
        raise Unreadable("corrupt", f"not base64: {error}") from None


def entries(part: Part, scratch: str) -> Iterator[Entry]:
    return packs.pack(_lines(part), part, scratch)


def _lines(part: Part) -> Iterator[tuple[str, bytes | Location]]:
    """Each image's place, or its bytes if the file is compressed."""
    limit = part.config.max_bytes * 4 // 3 + _ID_BYTES
    start, stop = part.span or (0, None)
    # The line that holds the byte before `start` belongs to the part before.
    position = max(start - 1, 0)
    with streams.open_stream(part.path) as file:
        if position:
            file.seek(position)
        while position < (stop or math.inf) and (line := file.readline(limit)):
            offset, rest = position, line
            position += len(line)
            while rest and not rest.endswith(b"\n"):
                rest = file.readline(2**20)
                position += len(rest)
            if offset < start or line.isspace():
                continue
            name = line[:_ID_BYTES].partition(b"\t")[0].decode("utf-8-sig", "replace").strip()
            first = line.rfind(b"\t") + 1 or len(line)
            text = line[first:].rstrip()
            try:
                if len(line) == limit:
                    raise too_large(part.config)
                in_place = Location(part.path, offset + first, len(text), "base64", part.version)
                yield name, in_place if part.span else extract(text)
            except Unreadable as error:
                yield name, error.location
