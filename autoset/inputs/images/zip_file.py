"""A zip file. Members are read by position, so that no reader has to load the whole directory again."""

import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator

from autoset.config.images import ImagesConfig
from autoset.errors import UserError
from autoset.inputs.images.records import Entry, Location, Part, Unreadable, too_large
from autoset.inputs.images.tar_file import member_name
from autoset.storage import streams

type ReadAt = Callable[[int, int], bytes]
"""From a count and an offset to those bytes of a file."""

_HEADER = struct.Struct("<8xH16xHH")  # Method, length of the name, length of the extra field.


def entries(part: Part) -> Iterator[Entry]:
    with streams.open_stream(part.path) as file:
        try:
            members = zipfile.ZipFile(file, metadata_encoding=part.config.zip_encoding).infolist()
        except (UnicodeDecodeError, LookupError) as error:
            raise UserError(
                f"Cannot read the names in {part.path}: {error}. Set images.zip_encoding, say to cp437."
            ) from None
    for member in members:
        name = member.filename.replace("\\", "/")
        if not name.endswith("/"):
            yield member_name(name), _location(part.path, member)


def _location(path: str, member: zipfile.ZipInfo) -> Location:
    if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return Unreadable("unsupported", f"encrypted, or not compressed by deflate, in {path}").location
    return Location(path, member.header_offset, member.compress_size, "zip", f"{member.CRC:08x}")


def extract(read_at: ReadAt, offset: int, length: int, checksum: str, config: ImagesConfig) -> bytes:
    try:
        method, *lengths = _HEADER.unpack(read_at(_HEADER.size, offset))
        data = read_at(length, offset + _HEADER.size + sum(lengths))
        if method == zipfile.ZIP_DEFLATED:
            data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, config.max_bytes + 1)
    except (struct.error, zlib.error) as error:
        raise Unreadable("corrupt", f"damaged zip member: {error}") from None
    if len(data) > config.max_bytes:
        raise too_large(config)
    if f"{zlib.crc32(data):08x}" != checksum:
        raise Unreadable("corrupt", "the zip member does not match its checksum")
    return data
