"""Which pretrained model turns images into features."""

from typing import Literal

from pydantic import Field

from autoset.config.section import Section


class BackboneConfig(Section):
    model: str = "facebook/dinov2-small"
    """A Hugging Face vision model, by name or as a local folder."""
    size: int = Field(224, ge=28, le=1024)
    """Side of the square that the model sees, in pixels."""
    local_positions: bool = True
    """Below 168 pixels, give DINOv2 the position embeddings of its small training crops. It sees better."""
    dtype: Literal["auto", "float32", "bfloat16", "float16", "int8"] = "auto"
    """Number format. `auto` takes the fastest that the processor and the model support."""
