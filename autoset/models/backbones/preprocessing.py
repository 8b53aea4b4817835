"""The colours that a pretrained model expects: x = (pixel / 255 - image_mean) / image_std."""

import logging
from functools import cache
from typing import Any

import numpy as np
from PIL import Image

from autoset.errors import UserError
from autoset.models.backbones import hub
from autoset.models.text import quiet_transformers

IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
FILES = "processor_config.json", "preprocessor_config.json"
_PLAIN = {"do_normalize": True, "do_rescale": True, "rescale_factor": 1 / 255}


def of(model: str) -> dict[str, Any]:
    """`image_mean` and `image_std`, and `reversed` for a model that takes blue first."""
    return _of(model, hub.revision(model))


@cache
def _of(model: str, revision: str) -> dict[str, Any]:
    spec, (joint, single) = hub.settings(model, "config.json"), (hub.settings(model, name) for name in FILES)
    stated, kind = joint.get("image_processor") or single, spec.get("model_type")
    if not stated and "pretrained_cfg" not in spec:  # timm keeps it in config.json.
        if kind != "dinov2" and hub.TRAINED_SIZE not in spec:
            logging.getLogger(__name__).warning(
                "%s has no image processor, so ImageNet's colours are assumed. Save its own beside it.", model
            )
        return IMAGENET
    is_plain = stated.keys() >= IMAGENET.keys() and (_PLAIN | stated).items() >= _PLAIN.items()
    if kind in ("dinov2", "siglip") and is_plain:  # These run without transformers, which is slow to import.
        return {key: np.broadcast_to(stated[key], 3).tolist() for key in IMAGENET}
    return _measured(model)


def _measured(model: str) -> dict[str, Any]:
    """From what the model's own processor makes of flat colours, since each has its own settings."""
    from transformers.models.auto.image_processing_auto import AutoImageProcessor

    def processed(colour: str) -> np.ndarray:
        pixels = processor(Image.new("RGB", (64, 64), colour), return_tensors="pt")["pixel_values"].numpy()
        if pixels.ndim == 3:  # Flat patches, with colours last.
            return pixels[0, 0, :3].astype(float)
        return pixels[..., pixels.shape[-2] // 2, pixels.shape[-1] // 2].reshape(-1, 3)[0].astype(float)

    quiet_transformers()
    try:
        processor = AutoImageProcessor.from_pretrained(hub.folder(model), trust_remote_code=False)
        black, white, red = map(processed, ("black", "white", "red"))
    except Exception as error:  # Each processor fails in its own way.
        raise UserError(f"Cannot use the image processor of the backbone {model!r}: {error}") from error
    return {
        "image_mean": (black / (black - white)).round(6).tolist(),
        "image_std": (1 / (white - black)).round(6).tolist(),
        "reversed": bool(np.abs(red - black).argmax()),
    }
