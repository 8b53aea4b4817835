"""Where pretrained weights come from."""

import json
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import huggingface_hub
from safetensors import SafetensorError, safe_open

from autoset import progress
from autoset.errors import UserError

if TYPE_CHECKING:
    from torch import Tensor

TRAINED_SIZE = "autoset_size"
"""In a tower's config.json: the only size that it knows, which overrides `backbone.size`."""
_LONGEST_WAIT = 2**31 // 1000
"""Seconds: the most that the operating system can poll for."""
_FILES = ["*.json", "*.txt", "*.model", "model*.safetensors", "*/model.safetensors"]


@cache
def folder(model: str) -> Path:
    """The folder that holds `model`. The hub is asked only for what is not on this machine yet."""
    if (local := Path(model).expanduser()).is_dir():
        return local.resolve()
    try:
        return _cached(model) or _download(model)
    except Exception as error:  # The client raises its own errors, its HTTP library's and ValueError.
        cause = str(error).strip().splitlines()[0]
        raise UserError(
            f"Cannot get the model {model!r} ({cause}). Check its name and the network, or name a folder."
        ) from error


def _download(model: str) -> Path:
    from huggingface_hub import constants

    # People set these very high to mean "never", and the client's sockets overflow on that.
    for name in "HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT":
        setattr(constants, name, min(getattr(constants, name), _LONGEST_WAIT))
    return Path(huggingface_hub.snapshot_download(model, allow_patterns=_FILES))


def _cached(model: str) -> Path | None:
    """The cache's copy, unless another program or an interrupted download left only some of its files.

    The client could tell, but takes half a second to import.
    """
    from huggingface_hub.constants import HF_HUB_CACHE

    repository = Path(HF_HUB_CACHE, f"models--{model.replace('/', '--')}")
    with suppress(OSError, ValueError, KeyError):
        snapshot = repository / "snapshots" / (repository / "refs/main").read_text()
        listed = json.loads((repository / "trees" / f"{snapshot.name}.json").read_bytes())["files"]
        wanted = (name for name in listed if any(fnmatch(name, pattern) for pattern in _FILES))
        if all((snapshot / name).stat().st_size == listed[name]["size"] for name in wanted):
            return snapshot
    return None


def fetch(model: str, reason: str) -> bool:
    """Get a model that only some builds need, and say why. Returns whether it could be had."""
    progress.console.print(f"Using {model}, since {reason}. It is downloaded if this is the first time.")
    try:
        return bool(folder(model))
    except UserError as error:
        progress.console.print(f"{error} Going on without it.")
        return False


def revision(model: str) -> str:
    """Text that changes when the weights do: the hub's commit, or a local folder's sizes and dates."""
    path = folder(model)
    if path.parent.name == "snapshots":
        return path.name
    return repr([(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in sorted(path.glob("*.*"))])


def settings(model: str, name: str) -> dict[str, Any]:
    """One of the model's JSON files, or nothing if it has none by that name."""
    path = folder(model) / name
    try:
        return json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError as error:
        raise _damaged(path, error) from None


def weights(model: str) -> Callable[[str], Tensor]:
    """Reads the model's tensors one at a time, as float32."""
    try:
        file = safe_open(path := folder(model) / "model.safetensors", "pt")
    except SafetensorError as error:
        raise _damaged(path, error) from None
    return lambda name: file.get_tensor(name).float()


def _damaged(path: Path, error: Exception) -> UserError:
    return UserError(f"{path.resolve()} is damaged ({error}). Replace it, or delete it from the hub's cache.")
