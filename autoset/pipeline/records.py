"""Storing what was learned as JSON and plain arrays, never as pickles."""

import dataclasses
import io
import json
from functools import lru_cache
from importlib import import_module
from threading import Lock
from typing import Any

import numpy as np
from scipy import sparse

from autoset import storage
from autoset.config.labels import LabelsConfig

_MODULES = {
    "Cases": "cases",
    "Concepts": "concepts",
    "CosineRule": "paper",
    "Judge": "judge",
    "Lexicon": "lexicon",
    "Space": "space",
    "Trust": "trust",
    "Vocabulary": "vocabulary",
}
"""The only classes that a record may name. Each is imported when met, since some load torch."""
_loading = Lock()


def save(path: str, value: Any) -> None:
    arrays: list[np.ndarray] = []

    def plain(part: Any) -> dict[str, Any]:
        if isinstance(part, np.ndarray):
            arrays.append(part)
            return {"$": "array", "number": len(arrays)}
        if isinstance(part, sparse.csr_array):
            return {"$": "sparse", "parts": [part.data, part.indices, part.indptr], "shape": part.shape}
        if isinstance(part, LabelsConfig):
            return {"$": "config", **part.model_dump()}
        return {"$": type(part).__name__, **{f.name: getattr(part, f.name) for f in dataclasses.fields(part)}}

    tree, content = json.dumps(value, default=plain).encode(), io.BytesIO()
    np.savez(content, np.frombuffer(tree, np.uint8), *arrays)
    storage.write_bytes(path, content.getvalue())


def load(path: str) -> Any:
    """Read once per process, however many tasks ask."""
    with _loading:
        return _load(path, storage.info(path).mtime_ns)


@lru_cache(4)
def _load(path: str, version: int | None) -> Any:
    tree, *arrays = np.load(io.BytesIO(storage.read_bytes(path))).values()

    def rich(fields: dict[str, Any]) -> Any:
        match fields.pop("$", None):
            case None:
                return fields
            case "array":
                return arrays[fields["number"] - 1]
            case "sparse":
                return sparse.csr_array(tuple(fields["parts"]), tuple(fields["shape"]))
            case "config":
                return LabelsConfig(**fields)
            case kind:
                return getattr(import_module(f"autoset.labelling.{_MODULES[kind]}"), kind)(**fields)

    return json.loads(tree.tobytes(), object_hook=rich)
