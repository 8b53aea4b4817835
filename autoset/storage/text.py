"""Stream the lines of a text file, compressed or not, in bounded memory."""

import codecs
import io
import re
import sys
import zipfile
from collections.abc import Iterator
from itertools import chain
from typing import IO

import webencodings

from autoset.errors import UserError
from autoset.storage.streams import decompressor, open_stream

MAX_LINE = 4 << 20
"""Characters. A longer line is cut short, but stays over this length so that readers can tell."""
MAX_WHOLE = 8 << 20
"""Characters in a file that is read whole."""
UNDECODABLE = "\uffff"
"""Stands for bytes that are invalid in the encoding. Unlike U+FFFD, real text never has it."""
_FIRST_BLOCK, _BLOCK = 1 << 16, 1 << 22  # The first is small because a look at the layout needs no more.

codecs.register_error("autoset.mark", lambda error: (UNDECODABLE, error.end))


def _unzip(file: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX/" not in name]
    if len(names) != 1:
        raise zipfile.BadZipFile(f"it holds {len(names)} files, not one, so unpack it first")
    return archive.open(names[0])


def _is_zip(path: str) -> bool:
    return path.lower().endswith(".zip")


def _bytes(path: str, start: int, stop: int | None) -> Iterator[bytes]:
    with open_stream(path, _FIRST_BLOCK) as file:
        stream = _unzip(file) if _is_zip(path) else file
        left, size = sys.maxsize if stop is None else stop - start, _FIRST_BLOCK
        if start:
            stream.seek(start)
        while block := stream.read(min(size, left)):
            left, size = left - len(block), _BLOCK
            yield block


def is_seekable(path: str, encoding: str) -> bool:
    """Whether reading can start after any line feed byte."""
    found = webencodings.iter_decode(_bytes(path, 0, None), encoding, "ignore")[1]
    return (
        not (_is_zip(path) or decompressor(path))
        and found.name == webencodings.lookup(encoding).name == "utf-8"
    )


def pieces(path: str, encoding: str, start: int = 0, stop: int | None = None) -> Iterator[str]:
    return webencodings.iter_decode(_bytes(path, start, stop), encoding, "autoset.mark")[0]


def blocks(path: str, encoding: str = "utf-8", start: int = 0, stop: int | None = None) -> Iterator[str]:
    """Runs of whole lines between two byte offsets. Lines are joined by "\\n", with none at the end."""
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    rest = ""
    for piece in chain(pieces(path, encoding, start, stop), "\n"):
        lines, newline, rest = (rest + newlines.decode(piece)).rpartition("\n")
        rest = rest[: MAX_LINE + 1]
        if newline:
            yield lines


def whole(path: str) -> str:
    """All of a small file, such as a class list or a config."""
    content = ""
    for block in blocks(path):
        content += block + "\n"
        if len(content) > MAX_WHOLE:
            raise UserError(f"{path} is too big to be a class list or a config.")
    if bad := re.search(f"[\0{UNDECODABLE}]", content):
        line = content.count("\n", 0, bad.start()) + 1
        raise UserError(f"Line {line} of {path} is not UTF-8 text. Save the file as UTF-8.")
    return content
