"""DINOv2's forward pass for CPUs, straight from its weights.

It gives what `transformers` gives, but starts seconds sooner and can run its large layers in int8.
"""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from autoset.models.backbones import int8

Pair = tuple[Tensor, Tensor]
"""A weight and a bias."""


def supports(spec: dict[str, Any]) -> bool:
    plain = not spec.get("use_swiglu_ffn") and spec.get("qkv_bias") and spec.get("hidden_act") == "gelu"
    return spec.get("architectures") == ["Dinov2Model"] and bool(plain)


class _Block:
    def __init__(self, weights: dict[str, Tensor], prefix: str, spec: dict[str, Any]) -> None:
        def pair(name: str, scale: Tensor | float = 1.0) -> Pair:
            weight, bias = weights[f"{prefix}{name}.weight"], weights[f"{prefix}{name}.bias"]
            return weight * torch.as_tensor(scale).view(-1, *[1] * (weight.ndim - 1)), bias * scale

        self.heads, self.epsilon = spec["num_attention_heads"], spec["layer_norm_eps"]
        # Constant factors are folded into the layers before them.
        query = pair("attention.attention.query", (spec["hidden_size"] / self.heads) ** -0.5)
        key, value = pair("attention.attention.key"), pair("attention.attention.value")
        self.pairs = {
            "norm1": pair("norm1"),
            "qkv": (torch.cat([query[0], key[0], value[0]]), torch.cat([query[1], key[1], value[1]])),
            "out": pair("attention.output.dense", weights[f"{prefix}layer_scale1.lambda1"]),
            "norm2": pair("norm2"),
            "up": pair("mlp.fc1"),
            "down": pair("mlp.fc2", weights[f"{prefix}layer_scale2.lambda1"]),
        }
        self.int8: dict[str, int8.Linear] = {}

    def __call__(self, x: Tensor, last: bool) -> Tensor:
        normed = self._norm("norm1", x)
        qkv = self.int8["qkv"](_bytes(normed), x.dtype) if self.int8 else self._linear("qkv", normed)
        x = self._attend(x[:, :1] if last else x, qkv)  # In the end only the class token is read.
        normed = self._norm("norm2", x)
        if not self.int8:
            return x + self._linear("down", functional.gelu(self._linear("up", normed)))
        down = self.int8["down"]
        return x + down(self.int8["up"].gelu_into(_bytes(normed), down), x.dtype)

    def quantise(self, x: Tensor) -> Tensor:
        """Run on `x`, and switch to int8 with scales that suit what was seen on the way."""
        first = self._norm("norm1", x)
        x = self._attend(x, self._linear("qkv", first))
        second = self._norm("norm2", x)
        hidden = functional.gelu(self._linear("up", second))
        for norm, layer, seen in ("norm1", "qkv", first), ("norm2", "up", second):
            self.pairs[norm], self.int8[layer] = int8.after_norm(
                self.pairs[norm], *self.pairs[layer], seen.flatten(0, 1).float()
            )
        self.int8["down"] = int8.after_gelu(*self.pairs["down"], hidden)
        return x + self._linear("down", hidden)

    def cast(self, dtype: torch.dtype) -> None:
        self.pairs = {
            name: pair if name.startswith("norm") else (pair[0].to(dtype), pair[1].to(dtype))
            for name, pair in self.pairs.items()
            if name not in self.int8
        }

    def _norm(self, name: str, x: Tensor) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], *self.pairs[name], self.epsilon)

    def _linear(self, name: str, x: Tensor) -> Tensor:
        return functional.linear(x, *(part.to(x.dtype) for part in self.pairs[name]))

    def _attend(self, x: Tensor, qkv: Tensor) -> Tensor:
        query, key, value = qkv.unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        # At these lengths two products beat torch's fused attention on a CPU.
        mixed = (query[:, :, : x.shape[1]] @ key.mT).softmax(-1) @ value
        return x + self._linear("out", mixed.transpose(1, 2).flatten(2))


def _bytes(x: Tensor) -> Tensor:
    return x.clamp_(0, 255).round_().to(torch.uint8)


class Dinov2:
    """Normalised pixels (batch, size, size, 3) to class tokens. `samples`, such pixels, turn on int8."""

    def __init__(
        self, folder: Path, spec: dict[str, Any], size: int, dtype: torch.dtype, samples: Tensor | None
    ) -> None:
        weights = {name: value.float() for name, value in load_file(folder / "model.safetensors").items()}
        self.patch, self.grid, self.dtype = spec["patch_size"], size // spec["patch_size"], dtype
        first, places = weights["embeddings.position_embeddings"][0].tensor_split([1])
        square = places.T.unflatten(1, (round(len(places) ** 0.5), -1))[None]
        places = functional.interpolate(square, (self.grid, self.grid), mode="bicubic")[0].flatten(1).T
        projection = "embeddings.patch_embeddings.projection"
        self.projection = weights[f"{projection}.weight"].permute(0, 2, 3, 1).flatten(1).to(dtype)
        self.places = (places + weights[f"{projection}.bias"]).to(dtype)
        self.class_token = (weights["embeddings.cls_token"] + first).to(dtype)
        self.norm = weights["layernorm.weight"], weights["layernorm.bias"], spec["layer_norm_eps"]
        self.blocks = [_Block(weights, f"encoder.layer.{n}.", spec) for n in range(spec["num_hidden_layers"])]
        x = None if samples is None else self._tokens(samples)
        for block in self.blocks:
            x = None if x is None else block.quantise(x)
            block.cast(dtype)

    def __call__(self, pixels: Tensor) -> Tensor:
        return self.with_cells(pixels)[0]

    def with_cells(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Also the next-to-last layer, as (batch, rows, columns, filters)."""
        x = self._tokens(pixels)
        for block in self.blocks[:-1]:
            x = block(x, last=False)
        token = self.blocks[-1](x, last=True)[:, 0].float()
        cells = x[:, 1:].unflatten(1, (self.grid, self.grid))
        return functional.layer_norm(token, token.shape[-1:], *self.norm), cells

    def _tokens(self, pixels: Tensor) -> Tensor:
        side = self.grid * self.patch
        rows = (
            pixels[:, :side, :side]
            .to(self.dtype)
            .reshape(-1, self.grid, self.patch, self.grid, self.patch * 3)
        )
        patches = rows.transpose(2, 3).flatten(3).flatten(1, 2)
        tokens = functional.linear(patches, self.projection) + self.places
        return torch.cat([self.class_token.expand(len(tokens), -1, -1), tokens], dim=1)
