"""Which position embeddings DINOv2 gets for a small look.

Its table has 37 × 37 places, but it was trained almost wholly on 7 × 7 and 16 × 16 samples of them. The
places between those were hardly trained, so a small grid does better if it is stretched from the 7 × 7.
"""

from autoset.config.backbone import BackboneConfig
from autoset.models.backbones import hub

_PATCH, _TABLE, _LOCAL, _GLOBAL = 14, 37, 7, 16


def matter_at(size: int) -> bool:
    """Whether the grid is nearer to the small one that was trained than to the large, without being it."""
    grid = size // _PATCH
    return grid != _LOCAL and grid - _LOCAL < _GLOBAL - grid


def local_grid(config: BackboneConfig) -> int | None:
    """The side to resample the table to first, where that changes anything."""
    spec = hub.settings(config.model, "config.json")
    shape = spec.get("model_type"), spec.get("patch_size"), spec.get("image_size")
    is_dinov2 = shape == ("dinov2", _PATCH, _TABLE * _PATCH)
    return _LOCAL if config.local_positions and is_dinov2 and matter_at(config.size) else None
