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


def affine(weights: Weights, layer: str, scale: Tensor | float = 1.0) -> Affine:
    """A layer's weight and bias, with a factor on its outputs folded in."""
    weight = weights(f"{layer}.weight")
    rows = torch.as_tensor(scale).view(-1, *[1] * (weight.ndim - 1))
    return weight * rows, weights(f"{layer}.bias") * scale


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


class _Int8(NamedTuple):
    qkv: int8.Linear
    out: int8.Linear
    mlp: int8.Mlp


def _stacked(*layers: Affine) -> Affine:
    weight, bias = map(torch.cat, zip(*layers, strict=True))
    return weight, bias


class Block:
    """x += out(attention(norm1(x))), then x += down(gelu(up(norm2(x)))), on (batch, tokens, width)."""

    def __init__(self, layers: Layers, heads: int, epsilon: float, gelu: str) -> None:
        """`gelu` is torch's name for its approximation."""
        self.heads, self.epsilon, self.gelu = heads, epsilon, gelu
        self.norm1, self.norm2 = layers.norm1, layers.norm2
        self.floats = {"out": layers.out, "up": layers.up, "down": layers.down}
        self.floats["qkv"] = _stacked(layers.query, layers.key, layers.value)
        self.int8: _Int8 | None = None

    def __call__(self, x: Tensor, outputs: int | None = None) -> Tensor:
        """Only the first `outputs` tokens are worked out."""
        normed, x = self._norm(self.norm1, x), x[:, :outputs]
        if self.int8:
            mixed = self._attend(self.int8.qkv(int8.to_bytes(normed), x.dtype), outputs)
            x = self.int8.out(int8.to_bytes(mixed), x.dtype).add_(x)
            return self.int8.mlp(self._norm(self.norm2, x)).add_(x)
        x = self._linear("out", self._attend(self._linear("qkv", normed), outputs)).add_(x)
        return self._linear("down", self._hidden(self._norm(self.norm2, x))).add_(x)

    def quantise(self, x: Tensor) -> Tensor:
        """Run on `x`, and switch to int8 with scales that suit what was seen on the way."""
        first = self._norm(self.norm1, x)
        mixed = self._attend(self._linear("qkv", first))
        x = x + self._linear("out", mixed)
        second = self._norm(self.norm2, x)
        hidden = self._hidden(second)
        x = x + self._linear("down", hidden)
        query, key, value = zip(*(part.chunk(3) for part in self.floats.pop("qkv")), strict=True)
        # Attention takes a weighted mean of the values, so their scale and offset pass through it.
        value, out = int8.through_bytes(value, self.floats.pop("out"), mixed)
        self.norm1, qkv = int8.through_bytes(self.norm1, _stacked(query, key, value), first)
        self.norm2, up = int8.through_bytes(self.norm2, self.floats.pop("up"), second)
        mlp = int8.Mlp(up, self.floats.pop("down"), hidden, self.gelu)
        self.int8 = _Int8(int8.Linear(*qkv), int8.Linear(*out), mlp)
        return x

    def cast(self, dtype: torch.dtype) -> None:
        self.floats = {name: (w.to(dtype), b.to(dtype)) for name, (w, b) in self.floats.items()}

    def _norm(self, norm: Affine, x: Tensor) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], *norm, self.epsilon)

    def _linear(self, name: str, x: Tensor) -> Tensor:
        return functional.linear(x, *(part.to(x.dtype) for part in self.floats[name]))

    def _hidden(self, normed: Tensor) -> Tensor:
        return functional.gelu(self._linear("up", normed), approximate=self.gelu)

    def _attend(self, qkv: Tensor, outputs: int | None = None) -> Tensor:
        query, key, value = qkv.unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(query[:, :, :outputs], key, value)
        return mixed.transpose(1, 2).flatten(2)


def prepare(blocks: list[Block], dtype: torch.dtype, samples: Tensor | None) -> None:
    """Cast the blocks. `samples`, tokens for the first one, turn on int8."""
    for block in blocks:
        samples = None if samples is None else block.quantise(samples)
        block.cast(dtype)
