"""Where pretrained weights come from."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from huggingface_hub import get_cached_repo_tree, snapshot_download
from huggingface_hub.errors import CachedRepoTreeNotFoundError, LocalEntryNotFoundError
from safetensors import safe_open

from autoset import progress
from autoset.errors import UserError

if TYPE_CHECKING:
    from torch import Tensor

TRAINED_SIZE = "autoset_size"
"""In a tower's config.json: the only size that it knows, which overrides `backbone.size`."""
_FILES = ["*.json", "*.txt", "*.model", "model*.safetensors", "*/model.safetensors"]


@cache
def folder(model: str) -> Path:
    """The folder that holds `model`. The hub is asked only for what is not on this machine yet."""
    if (local := Path(model).expanduser()).is_dir():
        return local.resolve()
    try:
        # Another program, or an interrupted download, may have left only some of the files in the cache.
        with suppress(CachedRepoTreeNotFoundError, LocalEntryNotFoundError):
            get_cached_repo_tree(model)
            return Path(snapshot_download(model, allow_patterns=_FILES, local_files_only=True))
        return Path(snapshot_download(model, allow_patterns=_FILES))
    except Exception as error:  # The client raises its own errors, its HTTP library's and ValueError.
        cause = str(error).strip().splitlines()[0]
        raise UserError(
            f"Cannot get the model {model!r} ({cause}). Check its name and the network, or name a folder."
        ) from error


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
    return json.loads(path.read_bytes()) if path.exists() else {}


def weights(model: str) -> Callable[[str], Tensor]:
    """Reads the model's tensors one at a time, as float32."""
    file = safe_open(folder(model) / "model.safetensors", "pt")
    return lambda name: file.get_tensor(name).float()
