"""Storing what was learned as JSON and plain arrays. A record names no class: its reader gives the type."""

import io
import json
from collections.abc import Hashable
from dataclasses import fields
from functools import lru_cache
from threading import Lock
from typing import Any, cast

import numpy as np
from pydantic import BaseModel, ConfigDict, TypeAdapter
from scipy import sparse

from autoset import storage

_loading = Lock()


def save(path: str, value: object) -> None:
    arrays: list[np.ndarray] = []

    def plain(part: Any) -> dict[str, Any]:
        if isinstance(part, np.ndarray):
            arrays.append(part)
            return {"$": "array", "number": len(arrays)}
        if isinstance(part, sparse.csr_array):
            return {"$": "sparse", "parts": [part.data, part.indices, part.indptr], "shape": part.shape}
        return (
            dict(part)
            if isinstance(part, BaseModel)
            else {f.name: getattr(part, f.name) for f in fields(part)}
        )

    tree, content = json.dumps(value, default=plain).encode(), io.BytesIO()
    np.savez(content, np.frombuffer(tree, np.uint8), *arrays)
    storage.write_bytes(path, content.getvalue())


def load[Record](path: str, kind: type[Record]) -> Record:
    """Read once per process, however many tasks ask. Fields that `kind` lacks are ignored."""
    with _loading:
        return _load(path, storage.info(path).mtime_ns, cast(Hashable, kind))


@lru_cache(6)
def _load(path: str, version: int | None, kind: Any) -> Any:
    tree, *arrays = np.load(io.BytesIO(storage.read_bytes(path))).values()

    def rich(part: dict[str, Any]) -> Any:
        if part.get("$") == "sparse":
            return sparse.csr_array(tuple(part["parts"]), tuple(part["shape"]))
        return arrays[part["number"] - 1] if part.get("$") == "array" else part

    # Pydantic takes a config for what holds a dataclass, but not for the dataclass itself.
    reader: TypeAdapter = TypeAdapter(tuple[kind], config=ConfigDict(arbitrary_types_allowed=True))
    return reader.validate_python([json.loads(tree.tobytes(), object_hook=rich)], extra="ignore")[0]
