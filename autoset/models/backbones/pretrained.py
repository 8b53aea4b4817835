"""Any vision model that `transformers` can load, behind one interface."""

import inspect
import shutil
from functools import cache
from math import isqrt
from typing import Any

import torch
from torch import Tensor, nn

from autoset.config.backbone import BackboneConfig
from autoset.errors import UserError
from autoset.models.backbones import hub, positions, preprocessing, transformer
from autoset.models.text import quiet_transformers


class Pretrained(nn.Module):
    """Normalised pixels (batch, size, size, 3) to features."""

    def __init__(self, model: str, dtype: torch.dtype) -> None:
        from transformers import AutoModel

        super().__init__()
        quiet_transformers()
        self.folder, self.dtype = hub.folder(model), dtype
        try:
            self.whole, loading = AutoModel.from_pretrained(
                self.folder, dtype=dtype, output_loading_info=True, trust_remote_code=False
            )
        except Exception as error:  # Also for a missing library, such as timm, and for damaged weights.
            raise UserError(f"Cannot load the backbone {model!r}: {str(error).strip()}") from error
        self.accepted = set(inspect.signature(self.vision.forward).parameters)
        if "pixel_values" not in self.accepted:
            raise UserError(f"The backbone {model!r} is not a vision model. Change backbone.model.")
        if "noise" in self.accepted:  # A masked autoencoder would hide most of the patches, at random.
            self.vision.config.mask_ratio = 0.0
        self.lacks = sorted(key for key in loading["missing_keys"] if "pooler" not in key)
        # A classifier's checkpoint has no pooler, and transformers then makes a random one.
        self.has_pooler = not any("pooler" in key for key in loading["missing_keys"])
        self.eval()

    @classmethod
    def of(cls, config: BackboneConfig, dtype: torch.dtype) -> Pretrained:
        """With the position embeddings that `config` asks for, which `save` then keeps."""
        network = cls(config.model, dtype)
        if local := positions.local_grid(config):
            embeddings, spec = network.vision.embeddings, network.vision.config
            first, places = embeddings.position_embeddings.detach()[0].tensor_split([1])
            table = torch.cat([first, transformer.resized(places.float(), local).to(dtype)])
            embeddings.position_embeddings, spec.image_size = (
                nn.Parameter(table[None]),
                local * spec.patch_size,
            )
        return network

    @property
    def vision(self) -> Any:
        return getattr(self.whole, "vision_model", self.whole)

    @property
    def trained_size(self) -> int | None:
        config = self.vision.config
        size = getattr(config, "pretrained_cfg", {}).get("input_size") or getattr(config, "image_size", None)
        return size[-1] if isinstance(size, list | tuple) else size

    def forward(self, pixels: Tensor) -> Tensor:
        return self._features(self._run(pixels))

    def with_cells(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Also the next-to-last layer, as (batch, rows, columns, filters)."""
        output = self._run(pixels, output_hidden_states=True)
        states = output.hidden_states[-2]
        if states.ndim == 4:
            return self._features(output), states.permute(0, 2, 3, 1)
        side = isqrt(states.shape[1])  # Class and register tokens come first.
        return self._features(output), states[:, -side * side :].unflatten(1, (side, side))

    def save(self, folder: str) -> None:
        """As a folder for `backbone.model`."""
        weights = {k: v for k, v in self.whole.state_dict().items() if self.has_pooler or "pooler" not in k}
        self.whole.save_pretrained(folder, state_dict=weights)
        for name in preprocessing.FILES:
            if (self.folder / name).exists():
                shutil.copyfile(self.folder / name, f"{folder}/{name}")

    def _run(self, pixels: Tensor, **options: Any) -> Any:
        pixels, (count, size, *_) = pixels.to(self.dtype), pixels.shape
        options["pixel_values"] = pixels.permute(0, 3, 1, 2)
        if "interpolate_pos_encoding" in self.accepted:
            options["interpolate_pos_encoding"] = True
        if self.accepted & {"noise", "spatial_shapes"}:
            grid = size // (patch := self.vision.config.patch_size)
            places = torch.arange(grid * grid, device=pixels.device).expand(count, -1)
            if "noise" in self.accepted:  # It sorts the patches by this.
                options["noise"] = places
            else:  # NaFlex takes patches, not pictures.
                options["pixel_values"] = transformer.patches(pixels, grid, patch)
                options["pixel_attention_mask"] = torch.ones_like(places)
                options["spatial_shapes"] = torch.full((count, 2), grid)
        return self.vision(**options)

    def _features(self, output: Any) -> Tensor:
        if self.has_pooler and output.get("pooler_output") is not None:
            return output.pooler_output.flatten(1)
        states = output.last_hidden_state
        return states[:, 0] if states.ndim == 3 else states.flatten(2).mean(2)


@cache
@torch.no_grad()
def usable_size(model: str, revision: str, size: int) -> int:
    """`size`, or if the model cannot take that, the size that it was trained at. Only a trial tells."""
    network = Pretrained(model, torch.float32)
    pixels = torch.linspace(-1, 1, size * size * 3).view(1, size, size, 3)
    try:
        features = network(pixels)
    except Exception as error:  # Models assert, or fail wherever two shapes first differ.
        if (trained := network.trained_size) and trained != size:
            return usable_size(model, revision, trained)  # Loaded anew: a failed trial alters Swin's windows.
        raise UserError(
            f"The backbone {model!r} gives no features for {size} pixels ({error}). "
            "Change backbone.model, or backbone.size and labels.first_look."
        ) from error
    # Weights that a checkpoint lacks are drawn at random, which is harmless only if they are not used.
    again = Pretrained(model, torch.float32) if network.lacks else network
    if not torch.allclose(features, again(pixels), atol=1e-4):
        cause = f", since its files lack {network.lacks[0]}" if network.lacks else ""
        raise UserError(f"The backbone {model!r} gives random features{cause}. Change backbone.model.")
    preprocessing.of(model)
    return size
