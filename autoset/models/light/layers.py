"""A transformer's layers, on (batch, tokens, width) float32 arrays."""

from math import sqrt
from typing import Any

import numpy as np
from safetensors import safe_open

from autoset.models.backbones import hub

_ERFC = 1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592
"""Abramowitz and Stegun's 7.1.26, which is off by at most 1.5e-7. NumPy has no error function."""


def has_weights(model: str, name: str) -> bool:
    """Whether `model` is one file with a tensor `name`, in a number format that NumPy has."""
    if not (path := hub.folder(model) / "model.safetensors").exists():
        return False
    with safe_open(path, "np") as file:
        return name in file.keys() and file.get_slice(name).get_dtype() in ("F32", "F16")  # noqa: SIM118


class Layers:
    """Each method takes the name that its weights have in the checkpoint."""

    def __init__(self, model: str) -> None:
        self.spec: dict[str, Any] = hub.settings(model, "config.json")
        with safe_open(hub.folder(model) / "model.safetensors", "np") as file:
            self.weights = {name: np.asarray(file.get_tensor(name), np.float32) for name in file.keys()}  # noqa: SIM118

    def linear(self, name: str, x: np.ndarray) -> np.ndarray:
        rows = x.reshape(-1, x.shape[-1]) @ self.weights[f"{name}.weight"].T
        return (rows + self.weights[f"{name}.bias"]).reshape(*x.shape[:-1], -1)

    def norm(self, name: str, x: np.ndarray) -> np.ndarray:
        x = x - x.mean(-1, keepdims=True)
        x /= np.sqrt((x * x).mean(-1, keepdims=True) + self.spec["layer_norm_eps"])
        return x * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def attention(self, name: str, x: np.ndarray) -> np.ndarray:
        """softmax(QKᵀ / √depth) V of each head, side by side."""
        shape = *x.shape[:2], self.spec["num_attention_heads"], -1
        query, key, value = (
            self.linear(f"{name}.{part}", x).reshape(shape).swapaxes(1, 2)
            for part in ("query", "key", "value")
        )
        scores = query @ key.mT / sqrt(query.shape[-1])
        shares = np.exp(scores - scores.max(-1, keepdims=True))
        return (shares @ value / shares.sum(-1, keepdims=True)).swapaxes(1, 2).reshape(x.shape)


def gelu(x: np.ndarray) -> np.ndarray:
    """x Φ(x) = max(x, 0) - |x| erfc(|x| / √2) / 2. It overwrites `x`, in pieces that fit the cache."""
    for piece in np.array_split(x.reshape(-1), x.size // 2**15 + 1):
        size = np.abs(piece)
        step, tail = 1 / (1 + 0.3275911 / sqrt(2) * size), np.zeros_like(piece)
        for coefficient in _ERFC:
            tail += coefficient / 2
            tail *= step
        # The bound keeps clear of subnormal numbers, which are slow.
        tail *= size * np.exp(np.minimum(size, 10) ** 2 / -2)
        piece[:] = np.maximum(piece, 0) - tail
    return x
