"""DINOv2's forward pass for CPUs, straight from its weights.

It gives what `transformers` gives, but starts seconds sooner and can run its large layers in int8.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from autoset.config.backbone import BackboneConfig
from autoset.models.backbones import hub, positions, transformer
from autoset.models.backbones.transformer import Block, Layers, Weights, affine


def supports(spec: dict[str, Any]) -> bool:
    plain = not spec.get("use_swiglu_ffn") and spec.get("qkv_bias") and spec.get("hidden_act") == "gelu"
    return spec.get("architectures") == ["Dinov2Model"] and bool(plain)


def _block(weights: Weights, prefix: str, spec: dict[str, Any]) -> Block:
    first, second = (weights(f"{prefix}.layer_scale{n}.lambda1") for n in (1, 2))
    layers = Layers(
        norm1=affine(weights, f"{prefix}.norm1"),
        query=affine(weights, f"{prefix}.attention.attention.query"),
        key=affine(weights, f"{prefix}.attention.attention.key"),
        value=affine(weights, f"{prefix}.attention.attention.value"),
        out=affine(weights, f"{prefix}.attention.output.dense", first),
        norm2=affine(weights, f"{prefix}.norm2"),
        up=affine(weights, f"{prefix}.mlp.fc1"),
        down=affine(weights, f"{prefix}.mlp.fc2", second),
    )
    return Block(layers, spec["num_attention_heads"], spec["layer_norm_eps"], "none")


class Dinov2:
    """Normalised pixels (batch, size, size, 3) to class tokens. `samples`, such pixels, turn on int8."""

    def __init__(self, config: BackboneConfig, dtype: torch.dtype, samples: Tensor | None) -> None:
        weights, spec = hub.weights(config.model), hub.settings(config.model, "config.json")
        self.patch, self.grid, self.dtype = spec["patch_size"], config.size // spec["patch_size"], dtype
        first, places = weights("embeddings.position_embeddings")[0].tensor_split([1])
        if local := positions.local_grid(config):
            places = transformer.resized(places, local)
        projection, bias = affine(weights, "embeddings.patch_embeddings.projection")
        self.projection = projection.permute(0, 2, 3, 1).flatten(1).to(dtype)
        self.places = (transformer.resized(places, self.grid) + bias).to(dtype)
        self.class_token = (weights("embeddings.cls_token") + first).to(dtype)
        self.norm = *affine(weights, "layernorm"), spec["layer_norm_eps"]
        self.blocks = [_block(weights, f"encoder.layer.{n}", spec) for n in range(spec["num_hidden_layers"])]
        transformer.prepare(self.blocks, dtype, None if samples is None else self._tokens(samples))

    def __call__(self, pixels: Tensor) -> Tensor:
        return self.with_cells(pixels)[0]

    def with_cells(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Also the next-to-last layer, as (batch, rows, columns, filters)."""
        x = self._tokens(pixels)
        for block in self.blocks[:-1]:
            x = block(x)
        token = self.blocks[-1](x, outputs=1)[:, 0].float()
        cells = x[:, 1:].unflatten(1, (self.grid, self.grid))
        return functional.layer_norm(token, token.shape[-1:], *self.norm), cells

    def _tokens(self, pixels: Tensor) -> Tensor:
        patches = transformer.patches(pixels.to(self.dtype), self.grid, self.patch)
        tokens = functional.linear(patches, self.projection) + self.places
        return torch.cat([self.class_token.expand(len(tokens), -1, -1), tokens], dim=1)
