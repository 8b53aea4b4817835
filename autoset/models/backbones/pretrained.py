"""Any vision model that `transformers` can load, behind one interface."""

import inspect
import shutil
from math import isqrt
from typing import Any

import torch
from torch import Tensor, nn

from autoset.errors import UserError
from autoset.models.backbones import hub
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
                self.folder, dtype=dtype, output_loading_info=True
            )
        except (OSError, ValueError) as error:
            raise UserError(f"Cannot load the backbone {model!r}: {error}") from error
        accepted = inspect.signature(self.vision.forward).parameters
        if "pixel_values" not in accepted:
            raise UserError(f"The backbone {model!r} is not a vision model. Change backbone.model.")
        self.options = {"interpolate_pos_encoding": True} if "interpolate_pos_encoding" in accepted else {}
        # A classifier's checkpoint has no pooler, and transformers then makes a random one.
        self.has_pooler = not any("pooler" in key for key in loading["missing_keys"])
        self.eval()

    @property
    def vision(self) -> nn.Module:
        return getattr(self.whole, "vision_model", self.whole)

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
        for path in self.folder.glob("preprocessor_config.json"):
            shutil.copyfile(path, f"{folder}/{path.name}")

    def _run(self, pixels: Tensor, **options: bool) -> Any:
        return self.vision(pixel_values=pixels.permute(0, 3, 1, 2).to(self.dtype), **self.options, **options)

    def _features(self, output: Any) -> Tensor:
        if self.has_pooler and output.get("pooler_output") is not None:
            return output.pooler_output.flatten(1)
        states = output.last_hidden_state
        return states[:, 0] if states.ndim == 3 else states.flatten(2).mean(2)
