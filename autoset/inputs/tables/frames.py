"""Tables in memory, from pandas, Arrow or any library that speaks Arrow, given where a path is expected."""

import functools
import io
import os
import posixpath
import tempfile
from collections.abc import Callable
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from autoset import storage
from autoset.arrays.hashing import digest

type Table = storage.AnyPath | pd.DataFrame | pa.Table

_NAME = "table-in-memory.parquet"


def saved(given: Any, folder: str) -> Any:
    """`given` with each table in it replaced by a file in `folder`, which is named after its content."""
    if isinstance(given, list | tuple) and any(map(_is_frame, given)):
        return [saved(each, folder) for each in given]
    if not _is_frame(given):
        return given
    content = io.BytesIO()
    pq.write_table(_from_pandas(given) if isinstance(given, pd.DataFrame) else pa.table(given), content)
    path = f"{folder}/table-{digest(content.getbuffer())[:16]}/{_NAME}"
    if storage.info(path).size != content.tell():
        storage.write_bytes(path, content.getvalue())
    return path


def accepted[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Let any argument that takes a table's path take the table."""

    @functools.wraps(function)
    def wrapper(*arguments: P.args, **named: P.kwargs) -> R:
        with tempfile.TemporaryDirectory(prefix="autoset-") as scratch:
            paths = [saved(each, scratch) for each in arguments]
            return function(*paths, **{name: saved(each, scratch) for name, each in named.items()})

    return wrapper


def folder_of(path: str) -> str:
    """Where the relative paths in a table start."""
    return os.getcwd() if path.endswith(f"/{_NAME}") else posixpath.dirname(path)


def _is_frame(given: object) -> bool:
    return hasattr(given, "__arrow_c_stream__") and hasattr(given, "columns")


def _from_pandas(frame: pd.DataFrame) -> pa.Table:
    def column(values: pd.Series) -> pa.Array:
        try:
            return pa.array(values)
        except pa.ArrowException:  # Numbers among text, or paths.
            return pa.array(values.map(str, na_action="ignore"), pa.string())

    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(allow_duplicates=True)
    names = [str(name + 1 if isinstance(name, int) else name) for name in frame.columns]
    return pa.table([column(values) for _, values in frame.items()], names)
