"""A pre-norm transformer block for CPUs, in floats or with its large layers in int8."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from autoset.models.backbones import int8
from autoset.models.backbones.int8 import Affine

Weights = Callable[[str], Tensor]
"""Reads a checkpoint's tensor by name, as float32."""


def affine(weights: Weights, layer: str, scale: Tensor | None = None) -> Affine:
    """A layer's weight and bias, with a factor on each of its outputs folded in."""
    weight, bias = weights(f"{layer}.weight"), weights(f"{layer}.bias")
    return (weight, bias) if scale is None else (weight * scale[:, None], bias * scale)


def resized(places: Tensor, grid: int) -> Tensor:
    """Position embeddings (side², width) for another number of patches, (grid², width)."""
    square = places.T.unflatten(1, (round(len(places) ** 0.5), -1))[None]
    return functional.interpolate(square, (grid, grid), mode="bicubic")[0].flatten(1).T


def patches(pixels: Tensor, grid: int, patch: int) -> Tensor:
    """From (batch, size, size, 3) to (batch, grid², patch² × 3)."""
    side = grid * patch
    rows = pixels[:, :side, :side].reshape(-1, grid, patch, grid, patch * 3)
    return rows.transpose(2, 3).flatten(3).flatten(1, 2)


class Layers(NamedTuple):
    norm1: Affine
    query: Affine
    key: Affine
    value: Affine
    out: Affine
    norm2: Affine
    up: Affine
    down: Affine


class Block:
    """x += out(attention(norm1(x))), then x += down(gelu(up(norm2(x)))), on (batch, tokens, width)."""

    def __init__(self, layers: Layers, heads: int, epsilon: float, gelu: str) -> None:
        """`gelu` is torch's name for its approximation."""
        self.heads, self.epsilon, self.gelu = heads, epsilon, gelu
        self.norm1, self.norm2 = layers.norm1, layers.norm2
        weight, bias = map(torch.cat, zip(layers.query, layers.key, layers.value, strict=True))
        self.floats = {"qkv": (weight, bias), "out": layers.out, "up": layers.up, "down": layers.down}
        # `out` stays in floats: int8 there saves an eighth of the time, and adds a third to the error.
        self.int8: tuple[int8.Linear, int8.Mlp] | None = None

    def __call__(self, x: Tensor, outputs: int | None = None) -> Tensor:
        """Only the first `outputs` tokens are worked out."""
        normed = self._norm(self.norm1, x)
        qkv = self.int8[0](int8.to_bytes(normed), x.dtype) if self.int8 else self._linear("qkv", normed)
        x = self._attend(x[:, :outputs], qkv)
        normed = self._norm(self.norm2, x)
        return (self.int8[1](normed) if self.int8 else self._linear("down", self._hidden(normed))).add_(x)

    def quantise(self, x: Tensor) -> Tensor:
        """Run on `x`, and switch to int8 with scales that suit what was seen on the way."""
        first = self._norm(self.norm1, x)
        x = self._attend(x, self._linear("qkv", first))
        second = self._norm(self.norm2, x)
        hidden = self._hidden(second)
        x = x + self._linear("down", hidden)
        self.norm1, qkv = int8.after_norm(self.norm1, self.floats.pop("qkv"), first)
        self.norm2, up = int8.after_norm(self.norm2, self.floats.pop("up"), second)
        self.int8 = int8.Linear(*qkv), int8.Mlp(up, self.floats.pop("down"), hidden)
        return x

    def cast(self, dtype: torch.dtype) -> None:
        self.floats = {name: (w.to(dtype), b.to(dtype)) for name, (w, b) in self.floats.items()}

    def _norm(self, norm: Affine, x: Tensor) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], *norm, self.epsilon)

    def _linear(self, name: str, x: Tensor) -> Tensor:
        return functional.linear(x, *(part.to(x.dtype) for part in self.floats[name]))

    def _hidden(self, normed: Tensor) -> Tensor:
        return functional.gelu(self._linear("up", normed), approximate=self.gelu)

    def _attend(self, x: Tensor, qkv: Tensor) -> Tensor:
        query, key, value = qkv.unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(query[:, :, : x.shape[1]], key, value)
        return self._linear("out", mixed.transpose(1, 2).flatten(2)).add_(x)


def prepare(blocks: list[Block], dtype: torch.dtype, samples: Tensor | None) -> None:
    """Cast the blocks. `samples`, tokens for the first one, turn on int8."""
    for block in blocks:
        samples = None if samples is None else block.quantise(samples)
        block.cast(dtype)
