"""SigLIP, a vision-language model, straight from its weights. Pictures reach it through `Backbone`."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

from autoset import cores
from autoset.config.backbone import BackboneConfig
from autoset.errors import UserError
from autoset.inputs.queries import normalise_one
from autoset.models.backbones import hub, transformer
from autoset.models.backbones.transformer import Block, Layers, Weights, affine

_BASE = {
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "layer_norm_eps": 1e-6,
    "hidden_act": "gelu_pytorch_tanh",
    "image_size": 224,
    "patch_size": 16,
}
"""What a config leaves out is as in the base model."""
_TEXTS_AT_ONCE = 8


def supports(spec: dict[str, Any]) -> bool:
    towers = (_BASE | spec.get(tower, {}) for tower in ("vision_config", "text_config"))
    return spec.get("model_type") == "siglip" and all(t["hidden_act"] == _BASE["hidden_act"] for t in towers)


def backbone(model: str) -> BackboneConfig:
    """At the size that it was trained at."""
    if not supports(hub.settings(model, "config.json")):
        raise UserError(
            f"labels.second_opinion must be a SigLIP model of a fixed size, and {model!r} is not. "
            "Try google/siglip2-base-patch16-224."
        )
    return BackboneConfig(model=model, size=_tower(model, "vision")["image_size"])


def _tower(model: str, name: str) -> dict[str, Any]:
    return _BASE | hub.settings(model, "config.json").get(f"{name}_config", {})


def _blocks(weights: Weights, tower: str, spec: dict[str, Any]) -> list[Block]:
    attention = [f"self_attn.{part}_proj" for part in ("q", "k", "v", "out")]
    names = "layer_norm1", *attention, "layer_norm2", "mlp.fc1", "mlp.fc2"
    return [
        Block(
            Layers(*(affine(weights, f"{tower}.encoder.layers.{n}.{name}") for name in names)),
            spec["num_attention_heads"],
            spec["layer_norm_eps"],
            "tanh",
        )
        for n in range(spec["num_hidden_layers"])
    ]


class SiglipVision:
    """Normalised pixels (batch, size, size, 3) to features. `samples`, such pixels, turn on int8."""

    def __init__(self, config: BackboneConfig, dtype: torch.dtype, samples: Tensor | None) -> None:
        weights, spec = hub.weights(config.model), _tower(config.model, "vision")
        self.patch, self.grid, self.dtype = spec["patch_size"], config.size // spec["patch_size"], dtype
        self.heads, self.epsilon = spec["num_attention_heads"], spec["layer_norm_eps"]
        projection, bias = affine(weights, "vision_model.embeddings.patch_embedding")
        places = weights("vision_model.embeddings.position_embedding.weight")
        self.projection = projection.permute(0, 2, 3, 1).flatten(1).to(dtype)
        self.places = (transformer.resized(places, self.grid) + bias).to(dtype)
        self.blocks = _blocks(weights, "vision_model", spec)
        transformer.prepare(self.blocks, dtype, None if samples is None else self._tokens(samples))
        self.norm = affine(weights, "vision_model.post_layernorm")
        self.head = {
            name: affine(weights, f"vision_model.head.{name}")
            for name in ("attention.out_proj", "layernorm", "mlp.fc1", "mlp.fc2")
        }
        query, key, self.value = weights("vision_model.head.attention.in_proj_weight").chunk(3)
        query_bias, _, self.value_bias = weights("vision_model.head.attention.in_proj_bias").chunk(3)
        probe = functional.linear(weights("vision_model.head.probe")[0, 0], query, query_bias)
        probe = probe.view(self.heads, -1) * (len(probe) / self.heads) ** -0.5
        # The pooling query is fixed, so it is folded into the keys' layer: (width, heads).
        self.probe = torch.einsum("hk,hkd->dh", probe, key.unflatten(0, (self.heads, -1)))

    def __call__(self, pixels: Tensor) -> Tensor:
        return self.with_cells(pixels)[0]

    def with_cells(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Also the next-to-last layer, as (batch, rows, columns, filters)."""
        x = self._tokens(pixels)
        for block in self.blocks[:-1]:
            x = block(x)
        return self._pool(self.blocks[-1](x).float()), x.unflatten(1, (self.grid, self.grid))

    def _tokens(self, pixels: Tensor) -> Tensor:
        patches = transformer.patches(pixels.to(self.dtype), self.grid, self.patch)
        return functional.linear(patches, self.projection) + self.places

    def _pool(self, x: Tensor) -> Tensor:
        x = functional.layer_norm(x, x.shape[-1:], *self.norm, self.epsilon)
        mixed = (x @ self.probe).softmax(1).mT @ x
        values = torch.einsum("bhd,hkd->bhk", mixed, self.value.unflatten(0, (self.heads, -1)))
        x = functional.linear(values.flatten(1) + self.value_bias, *self.head["attention.out_proj"])
        normed = functional.layer_norm(x, x.shape[-1:], *self.head["layernorm"], self.epsilon)
        hidden = functional.gelu(functional.linear(normed, *self.head["mlp.fc1"]), approximate="tanh")
        return x + functional.linear(hidden, *self.head["mlp.fc2"])


@lru_cache(2)
def embed_names(names: tuple[str, ...], model: str) -> np.ndarray:
    """A unit vector for each name or description of a class."""
    return embed_texts([f"this is a photo of {normalise_one(name)}." for name in names], model)


def embed_texts(texts: Sequence[str], model: str) -> np.ndarray:
    """A unit vector for each lower-case text, in the space of the model's pictures."""
    spec, weights = _tower(model, "text"), hub.weights(model)
    places = weights("text_model.embeddings.position_embedding.weight")
    # It reads the last position, so every text must be padded as in training.
    tokenizer = Tokenizer.from_file(str(hub.folder(model) / "tokenizer.json"))
    tokenizer.enable_truncation(len(places))
    tokenizer.enable_padding(**(tokenizer.padding or {}) | {"length": len(places)})
    ids = torch.tensor([encoding.ids for encoding in tokenizer.encode_batch(list(texts))])
    used, ids = ids.unique(return_inverse=True)
    with safe_open(hub.folder(model) / "model.safetensors", "pt") as file:
        table = file.get_slice("text_model.embeddings.token_embedding.weight")  # Half of the file.
        tokens = torch.stack([table[row] for row in used.tolist()]).float()
    blocks = _blocks(weights, "text_model", spec)
    norm, head = affine(weights, "text_model.final_layer_norm"), affine(weights, "text_model.head")

    def embed(part: Tensor) -> Tensor:
        x = tokens[part] + places
        for block in blocks:
            x = block(x)
        return functional.linear(
            functional.layer_norm(x[:, -1], x.shape[-1:], *norm, spec["layer_norm_eps"]), *head
        )

    return functional.normalize(torch.cat(cores.parallel_map(embed, ids.split(_TEXTS_AT_ONCE)))).numpy()
