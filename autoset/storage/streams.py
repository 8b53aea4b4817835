"""Reading a file from start to end, compressed or not."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager
from typing import IO, Any

import pyarrow as pa

from autoset import storage
from autoset.errors import UserError

_DECOMPRESSORS: dict[tuple[str, ...], Callable[[Any], Any]] = {
    (".gz", ".gzip", ".tgz"): gzip.open,
    (".bz2", ".tbz2"): bz2.open,
    (".xz", ".txz"): lzma.open,
    (".zst", ".zstd", ".tzst"): zstd.open,
    (".lz4",): lambda file: io.BufferedReader(pa.CompressedInputStream(file, "lz4")),
}
_DAMAGE = (
    EOFError,
    pa.ArrowInvalid,
    zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
    tarfile.TarError,
    zipfile.BadZipFile,
)


def decompressor(path: str) -> Callable[[Any], Any] | None:
    return next((opener for ends, opener in _DECOMPRESSORS.items() if path.lower().endswith(ends)), None)


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Report a missing or damaged file as something for the user to put right."""
    try:
        yield
    except (OSError, *_DAMAGE) as error:
        reason = str(error).rstrip(".")
        raise UserError(f"Cannot read {path}: {reason}. Check the path, or replace the file.") from None


@contextmanager
def open_stream(path: str, request: int = 2**22) -> Iterator[IO[bytes]]:
    """The decompressed content of `path`, with failures reported as by `reading`."""
    # Each read from a store is a `request` of some bytes, while a disk can skip what is not needed.
    buffer = 2**14 if storage.is_local(path) else request
    with reading(path), io.BufferedReader(storage.open_file(path), buffer) as file:
        opener = decompressor(path)
        yield opener(file) if opener else file
