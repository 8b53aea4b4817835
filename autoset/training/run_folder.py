"""The files that every run's folder has, whatever kind of model is in it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import safetensors.numpy
from pydantic import ValidationError

from autoset import storage
from autoset.errors import UserError
from autoset.storage import versions

if TYPE_CHECKING:  # A plain classifier predicts without torch.
    import numpy as np
    from torch import Tensor

INDEX, METRICS, WEIGHTS = "model.json", "metrics.json", "model.safetensors"


def check(out: storage.AnyPath, kind: str, local: bool = False) -> str:
    """The full path of `out`, provided that it is new, empty or an earlier run of this kind."""
    path = storage.absolute(out)
    if local and not storage.is_local(path):
        raise UserError(
            f"Backbones load only from local folders, so --out cannot be {path}. Name a local one."
        )
    occupied = storage.info(path).is_file or storage.listing(path)
    if occupied and _index(path).get("kind") != kind:
        raise UserError(f"{path} holds something other than a {kind} run. Choose a new folder for --out.")
    return path


def begin(out: str, kind: str, **details: Any) -> None:
    """Claim the folder, so that a run cut short is never read, and may be written over."""
    try:
        storage.write_json(
            f"{out}/{INDEX}", {"autoset_run": versions.current("run"), "kind": kind, **details}
        )
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise UserError(f"Cannot write to {out} ({error}). Choose another folder for --out.") from None


def finish(out: str, kind: str, details: dict[str, Any], metrics: dict[str, Any]) -> None:
    storage.write_json(f"{out}/{METRICS}", metrics)
    begin(
        out, kind, finished=True, versions={name: version(name) for name in ("autoset", "torch")}, **details
    )


def read(path: str, kind: str) -> dict[str, Any]:
    index = _index(path)
    if index.get("kind") != kind:
        raise UserError(
            f"{path} is not a trained run. Give the --out folder of `autoset train` or `autoset zsl train`."
        )
    if not index.get("finished"):
        raise UserError(f"The run in {path} was cut short. Train it again.")
    return index


def kind_of(path: str) -> str | None:
    return _index(path).get("kind")


def write_weights(out: str, tensors: Mapping[str, Tensor], name: str = WEIGHTS) -> None:
    import safetensors.torch

    copies = {key: tensor.cpu().contiguous().clone() for key, tensor in tensors.items()}
    storage.write_bytes(f"{out}/{name}", safetensors.torch.save(copies))


def read_weights(path: str, name: str = WEIGHTS) -> dict[str, Tensor]:
    import safetensors.torch

    return safetensors.torch.load(storage.read_bytes(f"{path}/{name}"))


def read_arrays(path: str) -> dict[str, np.ndarray]:
    return safetensors.numpy.load(storage.read_bytes(f"{path}/{WEIGHTS}"))


@contextmanager
def loading(path: str) -> Iterator[None]:
    """Blame the run's files for what goes wrong while a model is put together from them."""
    damage = (
        FileNotFoundError,
        KeyError,
        TypeError,
        RuntimeError,
        ValidationError,
        safetensors.SafetensorError,
    )
    try:
        yield
    except damage as error:
        raise UserError(f"The run in {path} is damaged ({error}). Train it again.") from None


def _index(path: str) -> dict[str, Any]:
    try:
        index = storage.read_json(f"{path}/{INDEX}")
    except OSError, ValueError:
        return {}
    is_run = isinstance(index, dict) and "autoset_run" in index
    return versions.upgraded("run", index, path, "autoset_run") if is_run else {}
