"""Google Cloud Storage, through Google's client, with the methods of an Arrow file system that autoset uses.

Arrow's own lists no subfolders, cannot seek to the end of a file, and makes two requests for each read.
"""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import PurePosixPath
from typing import IO

import pyarrow as pa
import pyarrow.fs as pafs
from google.api_core import exceptions
from google.auth.exceptions import DefaultCredentialsError, GoogleAuthError
from google.cloud.storage import Blob, Client
from requests.adapters import HTTPAdapter

_CONNECTIONS = 128
_TAIL = 2**18
"""Bytes at the end of a file that are fetched together. Parquet, Arrow and zip keep their contents there."""
_FIELDS = "items(name,size,updated),prefixes,nextPageToken"


@contextmanager
def _as_os_errors(path: str) -> Iterator[None]:
    try:
        yield
    except exceptions.NotFound:
        raise FileNotFoundError(f"Nothing is at gs://{path}") from None
    except (exceptions.Unauthorized, exceptions.Forbidden) as error:
        raise PermissionError(
            f"No access to gs://{path} ({error.message}). Try `gcloud auth application-default login`."
        ) from None
    except (exceptions.GoogleAPIError, GoogleAuthError) as error:
        raise OSError(f"gs://{path}: {error}") from error


class Bucket:
    """Paths start with the bucket's name. A folder is a prefix that some object has."""

    def __init__(self, name: str) -> None:
        try:
            client = Client(project=None)  # With STORAGE_EMULATOR_HOST, it seeks no credentials.
        except DefaultCredentialsError:
            client = Client.create_anonymous_client()
        client._bucket_metadata_cache = None  # It only labels traces, at a request for each missing file.
        for scheme in "http://", "https://":
            client._http.mount(scheme, HTTPAdapter(pool_maxsize=_CONNECTIONS))
        self._bucket = client.bucket(name)

    def get_file_info(self, what: str | pafs.FileSelector) -> pafs.FileInfo | list[pafs.FileInfo]:
        if isinstance(what, pafs.FileSelector):
            return self._list(what.base_dir, what.recursive)
        with suppress(FileNotFoundError):
            return self._info(self._described(what))
        with suppress(FileNotFoundError), _as_os_errors(what):
            if list(self._bucket.list_blobs(1, prefix=_prefix(what), fields=_FIELDS)) or not _prefix(what):
                return pafs.FileInfo(what, pafs.FileType.Directory)
        return pafs.FileInfo(what, pafs.FileType.NotFound)

    def open_input_file(self, path: str) -> pa.NativeFile:
        blob = self._described(path)
        if blob.content_encoding == "gzip" and not path.endswith("gz"):
            raise OSError(f"gs://{path} was compressed as it was uploaded. Upload it as it is, or as a .gz")
        return _File(_Object(self, path, blob.size, blob.generation), "r")

    def read(
        self, path: str, start: int = 0, stop: int | None = None, generation: int | None = None
    ) -> bytes:
        """In one request."""
        blob = self._bucket.blob(_name(path), generation=generation)
        span = {} if stop is None else {"start": start, "end": stop - 1, "checksum": None}
        with _as_os_errors(path), suppress(exceptions.RequestRangeNotSatisfiable):
            return blob.download_as_bytes(raw_download=True, single_shot_download=True, **span)
        return b""

    def write(self, path: str, content: IO[bytes]) -> None:
        size = content.seek(0, os.SEEK_END)
        with _as_os_errors(path):
            self._bucket.blob(_name(path)).upload_from_file(content, rewind=True, size=size)

    def delete_file(self, path: str) -> None:
        with _as_os_errors(path):
            self._bucket.delete_blob(_name(path))

    def move(self, source: str, target: str) -> None:
        with _as_os_errors(source):
            self._bucket.rename_blob(self._bucket.blob(_name(source)), _name(target))

    def _described(self, path: str) -> Blob:
        with _as_os_errors(path):
            if not (blob := _name(path) and self._bucket.get_blob(_name(path))):
                raise exceptions.NotFound(path)
        return blob

    def _info(self, blob: Blob) -> pafs.FileInfo:
        path = f"{self._bucket.name}/{blob.name}"
        return pafs.FileInfo(path, pafs.FileType.File, size=blob.size, mtime=blob.updated)

    def _list(self, folder: str, recursive: bool) -> list[pafs.FileInfo]:
        prefix, files, folders = _prefix(folder), [], set()
        blobs = self._bucket.list_blobs(prefix=prefix, delimiter=None if recursive else "/", fields=_FIELDS)
        with suppress(FileNotFoundError), _as_os_errors(folder):
            for blob in blobs:
                folders.add(blob.name.removeprefix(prefix).rpartition("/")[0])
                if not blob.name.endswith("/"):  # The console makes such an object for each folder.
                    files.append(self._info(blob))
        folders |= {name.removeprefix(prefix) for name in blobs.prefixes}
        inner = {str(each) for name in folders for each in PurePosixPath(name.strip("/"), "_").parents} - {
            "."
        }
        top = f"{self._bucket.name}/{prefix}"
        return files + [pafs.FileInfo(top + name, pafs.FileType.Directory) for name in inner]


def _name(path: str) -> str:
    return path.partition("/")[2]


def _prefix(folder: str) -> str:
    return _name(folder.rstrip("/") + "/")


class _Object(io.RawIOBase):
    """One generation of an object, so that no reader gets parts of two."""

    def __init__(self, bucket: Bucket, path: str, size: int, generation: int) -> None:
        self._bucket, self._path, self._size, self._generation = bucket, path, size, generation
        self._position, self._tail_start = 0, max(size - _TAIL, 0)

    def readable(self) -> bool:
        return True

    def read_at(self, count: int, start: int) -> bytes:
        if (stop := min(start + count, self._size)) <= start:
            return b""
        if start >= self._tail_start:
            return self._tail[start - self._tail_start : stop - self._tail_start]
        return self._bucket.read(self._path, start, stop, self._generation)

    @cached_property
    def _tail(self) -> bytes:
        return self._bucket.read(self._path, self._tail_start, self._size, self._generation)

    def read(self, count: int | None = -1) -> bytes:
        content = self.read_at(self._size if count is None or count < 0 else count, self._position)
        self._position += len(content)
        return content

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position


class _File(pa.PythonFile):
    def __init__(self, content: _Object, mode: str) -> None:
        self.read_at = content.read_at  # Arrow's would let one thread read at a time.
        self.size = lambda: content._size
