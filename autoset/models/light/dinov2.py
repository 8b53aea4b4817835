"""DINOv2 in float32."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from autoset.config.backbone import BackboneConfig
from autoset.models.backbones import hub, positions, preprocessing
from autoset.models.light.layers import Layers, gelu, has_weights


def supports(model: str) -> bool:
    spec = hub.settings(model, "config.json")
    return (
        (spec.get("architectures"), spec.get("hidden_act")) == (["Dinov2Model"], "gelu")
        and has_weights(model, "encoder.layer.0.attention.attention.query.bias")
        and not spec.get("use_swiglu_ffn")
        and not preprocessing.of(model).get("reversed")
    )


class Dinov2(Layers):
    def __init__(self, config: BackboneConfig) -> None:
        super().__init__(config.model)
        self.size, self.colours = self.spec.get(hub.TRAINED_SIZE, config.size), preprocessing.of(config.model)
        self.patch = self.spec["patch_size"]
        self.grid = self.size // self.patch
        projection = "embeddings.patch_embeddings.projection.weight"
        self.weights[projection] = self.weights[projection].reshape(self.spec["hidden_size"], -1)
        first, places = np.split(self.weights["embeddings.position_embeddings"][0], [1])
        self.class_token = self.weights["embeddings.cls_token"] + first
        stored = round(len(places) ** 0.5)
        between = positions.local_grid(config) or stored
        stretch = _bicubic(between, self.grid) @ _bicubic(stored, between)
        self.places = np.kron(stretch, stretch) @ places

    def embed(self, images: Sequence[Image.Image]) -> np.ndarray:
        """What `Backbone.embed` gives."""
        return np.concatenate([self._features(image) for image in images])

    def _features(self, image: Image.Image) -> np.ndarray:
        side = self.grid * self.patch
        pixels = np.asarray(image.resize((self.size, self.size), Image.Resampling.BICUBIC))[:side, :side]
        pixels = ((pixels / 255 - self.colours["image_mean"]) / self.colours["image_std"]).astype(np.float32)
        patches = pixels.reshape(self.grid, self.patch, self.grid, self.patch, 3).transpose(0, 2, 4, 1, 3)
        x = self.linear("embeddings.patch_embeddings.projection", patches.reshape(1, self.grid**2, -1))
        x = np.concatenate([self.class_token, x + self.places], axis=1)
        for name in (f"encoder.layer.{number}" for number in range(self.spec["num_hidden_layers"])):
            mixed = self.attention(f"{name}.attention.attention", self.norm(f"{name}.norm1", x))
            x += (
                self.linear(f"{name}.attention.output.dense", mixed)
                * self.weights[f"{name}.layer_scale1.lambda1"]
            )
            hidden = gelu(self.linear(f"{name}.mlp.fc1", self.norm(f"{name}.norm2", x)))
            x += self.linear(f"{name}.mlp.fc2", hidden) * self.weights[f"{name}.layer_scale2.lambda1"]
        token = self.norm("layernorm", x[:, 0])
        return token / np.linalg.norm(token)


def _bicubic(old: int, new: int) -> np.ndarray:
    """The (new, old) matrix that resamples a line as torch does: Keys's kernel with a = -3/4."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    far = np.abs(taps - centres)
    shares = np.where(far <= 1, (1.25 * far - 2.25) * far**2 + 1, -0.75 * (far - 1) * (far - 2) ** 2)
    return np.einsum("nt,nto->no", shares, np.eye(old)[taps.clip(0, old - 1)]).astype(np.float32)
