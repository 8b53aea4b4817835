"""File access, the same for local paths and for URIs such as gs:// and s3://."""

import errno
import glob
import io
import json
import os
import posixpath
import re
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.fs as pafs
import pyarrow.parquet as pq
from fsspec.implementations.arrow import ArrowFSWrapper

from autoset.errors import UserError

AnyPath = str | os.PathLike[str]

PARTIAL = r"\.[0-9a-f]{32}\.partial"
"""The name of what `create` leaves beside a file if it is killed."""
_LOCAL = pafs.LocalFileSystem()
_REQUESTS = 32


def is_local(path: str) -> bool:
    return "://" not in path


def absolute(path: AnyPath) -> str:
    """The spelling of `path` that means the same in every process."""
    path = os.fspath(path)
    return os.path.abspath(os.path.expanduser(path)) if is_local(path) else path.rstrip("/")


def several(paths: AnyPath | Iterable[AnyPath | None] | None) -> list[str]:
    """An argument that may be no path, one, or many, as a list."""
    given = [paths] if isinstance(paths, str | os.PathLike) else paths or []
    return [os.fspath(path) for path in given if path]


def is_within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies in it, once symbolic links are followed."""
    inner, outer = (os.path.realpath(p) if is_local(p) else p for p in (path, folder))
    return f"{inner}/".startswith(outer.rstrip("/") + "/")


def each[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], *places: str
) -> list[Result]:
    """`map` for work on files in `places`. In a store each step is a slow request, so many run at once."""
    if all(map(is_local, places)):
        return list(map(function, items))
    with ThreadPoolExecutor(_REQUESTS) as pool:
        return list(pool.map(function, items))


def ahead[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """A lazy `map` that works a few items ahead, to hide a store's delay. `function` must not call this."""
    return _pool().map(function, items, buffersize=_REQUESTS)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(2 * _REQUESTS, "autoset-store")


def _is_gcs(path: str) -> bool:
    return not isinstance(resolve(path)[0], pafs.FileSystem)


@cache
def _bucket(uri: str) -> pafs.FileSystem:
    if uri.startswith(("gs://", "gcs://")):
        try:
            from autoset.storage import gcs
        except ImportError:
            raise UserError(f"To open {uri}, install autoset with its gcp extra.") from None
        return gcs.Bucket(uri.split("://")[1])
    try:
        return pafs.FileSystem.from_uri(uri)[0]
    except pa.ArrowInvalid:
        raise UserError(f"Cannot open {uri}. Give a local path, or one that starts gs:// or s3://.") from None


if hasattr(os, "register_at_fork"):  # A loader's forked workers can use neither our threads nor our sockets.
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=_bucket.cache_clear)


def resolve(path: str) -> tuple[pafs.FileSystem, str]:
    """The file system for `path`, and the path within it. It is Arrow's, or for gs:// one that is like it."""
    if is_local(path):
        return _LOCAL, path
    scheme, inner = path.split("://", 1)
    return _bucket(f"{scheme}://{inner.split('/')[0]}"), inner


def _beside(path: str, inner: str) -> str:
    """Undo `resolve` for another path in the same file system."""
    return inner if is_local(path) else f"{path.split('://')[0]}://{inner}"


def info(path: str) -> pafs.FileInfo:
    system, inner = resolve(path)
    return system.get_file_info(inner)


def exists(path: str) -> bool:
    return info(path).type != pafs.FileType.NotFound


def listing(folder: str, recursive: bool = False) -> dict[str, pafs.FileInfo]:
    """What is in `folder`, by full path, sorted. A missing folder is empty."""
    system, inner = resolve(folder)
    found = system.get_file_info(pafs.FileSelector(inner, allow_not_found=True, recursive=recursive))
    return {_beside(folder, entry.path): entry for entry in sorted(found, key=lambda entry: entry.path)}


def expand(pattern: AnyPath) -> list[str]:
    """The paths that a path or glob names. A file that really has `[` or `*` in its name wins."""
    path = absolute(pattern)
    if exists(path):
        return [path]
    found = sorted(ArrowFSWrapper(_LOCAL).glob(path) if is_local(path) else _matches(path))
    if not found:
        raise UserError(f"Nothing is at {os.fspath(pattern)}. Check the path.")
    return found


def _matches(pattern: str, plain: int = 0) -> Iterator[str]:
    """A glob in a store, which lists no more than it must. The first `plain` characters are no pattern."""
    if not (magic := re.compile(r"[*?\[]").search(pattern, plain)):
        yield from filter(exists, [pattern])
        return
    folder = pattern[: magic.start()].rpartition("/")[0]
    inner = pattern[len(folder) + 1 :]
    is_deep = inner.split("/")[0] == "**"
    first, slash, rest = (inner, "", "") if is_deep else inner.partition("/")
    wanted = re.compile(glob.translate(first, recursive=True, include_hidden=True, seps="/"))
    for path, entry in listing(folder, is_deep).items():
        if wanted.match(path[len(folder) + 1 :]) and not (slash and entry.is_file):
            yield from _matches(f"{path}/{rest}", len(path)) if slash else [path]


def open_file(path: str) -> pa.NativeFile:
    """Open for reading at any position."""
    system, inner = resolve(path)
    return system.open_input_file(inner)


@contextmanager
def _room_for(path: str) -> Iterator[None]:
    """Arrow reports a full disk without saying which."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        advice = (
            f"Cannot write {path}: {os.strerror(error.errno)}. Make room, and run the same command again."
        )
        raise OSError(advice) from error


@contextmanager
def create(path: str) -> Iterator[pa.NativeFile]:
    """Open for writing. The file appears whole or not at all, even if the process is killed."""
    system, inner = resolve(path)
    if not is_local(path):
        # A store publishes on close, also after an error, so it is only given finished content.
        with _room_for(tempfile.gettempdir()), tempfile.TemporaryDirectory(prefix="autoset-") as scratch:
            with pa.OSFile(f"{scratch}/content", "wb") as content:
                yield content
            if _is_gcs(path):
                with open(f"{scratch}/content", "rb") as finished:
                    system.write(inner, finished)
            else:
                pafs.copy_files(f"{scratch}/content", inner, _LOCAL, system)
        return
    folder = posixpath.dirname(inner)
    partial = f"{folder}/.{uuid.uuid4().hex}.partial"
    with _room_for(path):
        system.create_dir(folder)
        try:
            with system.open_output_stream(partial, compression=None) as stream:
                yield stream
            system.move(partial, inner)
        except BaseException:
            remove_file(partial)
            raise


def remove_file(path: str) -> None:
    """Delete a file, if it is there. A folder of that name stays."""
    system, inner = resolve(path)
    if _is_gcs(path) or info(path).is_file:
        with suppress(FileNotFoundError):
            system.delete_file(inner)


def remove(path: str) -> None:
    """Delete a file or a folder, if it is there."""
    system, inner = resolve(path)
    if info(path).type != pafs.FileType.Directory:
        remove_file(path)
    elif _is_gcs(path):
        each(remove_file, _files_in(path), path)
    else:
        system.delete_dir(inner)


def _files_in(folder: str) -> list[str]:
    return [path for path, entry in listing(folder, True).items() if entry.is_file]


def move(source: str, target: str) -> None:
    """Move a file, or the files in a folder, over any of the same names. Nothing need be at `source`."""
    system = resolve(source)[0]
    paths = [source] if info(source).is_file else _files_in(source)

    def one(path: str) -> None:
        inner = resolve(target + path.removeprefix(source))[1]
        if is_local(path):
            system.create_dir(posixpath.dirname(inner))
        system.move(resolve(path)[1], inner)

    each(one, paths, source)


def read_bytes(path: str, most: int | None = None) -> bytes:
    if _is_gcs(path):
        system, inner = resolve(path)
        return system.read(inner, 0, most)
    with open_file(path) as file:
        return file.read(None if most is None else min(most, file.size()))


def write_bytes(path: str, content: bytes) -> None:
    with create(path) as file:
        file.write(content)


def put(path: str, content: bytes) -> None:
    """Write in place. A kill may leave the file short, but leaves no other file behind."""
    system, inner = resolve(path)
    if _is_gcs(path):
        system.write(inner, io.BytesIO(content))
        return
    with _room_for(path):
        if is_local(path):
            system.create_dir(posixpath.dirname(inner))
        with system.open_output_stream(inner, compression=None) as stream:
            stream.write(content)


def read_json(path: str) -> Any:
    return json.loads(read_bytes(path))


def write_json(path: str, value: Any) -> None:
    write_bytes(path, json.dumps(value, indent=2, ensure_ascii=False).encode())


def read_table(path: str, columns: list[str] | None = None) -> pa.Table:
    """Read one Parquet file."""
    with open_file(path) as file:
        return pq.ParquetFile(file).read(columns)


def write_table(path: str, table: pa.Table) -> None:
    """For tables that autoset reads whole. Dictionaries and statistics would only slow both sides."""
    with create(path) as file:
        pq.write_table(table, file, use_dictionary=False, write_statistics=False, compression="lz4")
