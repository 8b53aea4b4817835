"""SigLIP, a vision-language model. Its pictures go through `Backbone`, and its texts through here."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.functional import normalize

from autoset.config.backbone import BackboneConfig
from autoset.errors import UserError
from autoset.models.backbones import hub
from autoset.models.backbones.pretrained import Pretrained

_BATCH = 64


def backbone(model: str) -> BackboneConfig:
    """At the size that it was trained at."""
    spec = hub.settings(model, "config.json")
    if spec.get("model_type") != "siglip":
        raise UserError(
            f"labels.second_opinion must be a SigLIP model of a fixed size, and {model!r} is not. "
            "Try google/siglip2-base-patch16-224."
        )
    return BackboneConfig(model=model, size=spec.get("vision_config", {}).get("image_size", 224))


@torch.inference_mode()
def embed_names(names: Sequence[str], model: str) -> np.ndarray:
    """A unit vector for each lower-case name, in the space of the model's pictures."""
    from transformers import AutoTokenizer

    network = Pretrained(model, torch.float32).whole.text_model
    # It reads the last position, so every text must be padded as in training.
    tokens = AutoTokenizer.from_pretrained(hub.folder(model))(
        [f"this is a photo of {name}." for name in names],
        padding="max_length",
        truncation=True,
        max_length=network.config.max_position_embeddings,
        return_tensors="pt",
    )
    parts = [network(part).pooler_output for part in tokens["input_ids"].split(_BATCH)]
    return normalize(torch.cat(parts)).numpy()
