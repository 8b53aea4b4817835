"""How labels are decided."""

from typing import Literal

from pydantic import Field

from autoset.config.section import Section

SIGLIP = "google/siglip2-base-patch16-224"


class LabelsConfig(Section):
    rule: Literal["judge", "paper"] = "judge"
    """`judge` weighs clicks against looks. `paper` is the plain cosine rule of Bai et al."""
    word_similarity: float = Field(0.5, ge=-1, le=1)
    """For the paper's rule: the cosine to a class's name at which a term counts as that class."""
    sample: int = Field(100_000, ge=100)
    """About the most images to learn from. All images are judged."""
    explore: float = Field(1.0, ge=0)
    """How many other images to look at for each one clicked under a class's name; at least 2,000 unless 0.
    They teach synonyms and rivals, and some are rescued."""
    first_look: int | None = Field(98, ge=28)
    """Side in pixels of the first look at each image. Doubtful ones get a second, at backbone.size.
    With null, every image gets one look at backbone.size."""
    doubt: float = Field(0.2, ge=0, le=0.5)
    """An image is doubtful if its confidence is further than this from both 0 and 1."""
    second_opinion: str | None = SIGLIP
    """The SigLIP model to ask where clicks cannot settle a class. It is fetched only then. null is none.
    `zsl train` uses it for classes by name."""
    opinions: int = Field(1000, ge=1)
    """The most images to show to that model. Their neighbours learn from its answers."""
    ask_above: float = Field(0.06, ge=0)
    """Ask it if the text seems to miss more than this many images of the classes for each one kept."""
    rounds: int = Field(2, ge=1, le=20)
    """How often the classes' looks are learned again from the labels so far."""
    visual_weight: float = Field(1.0, gt=0, le=1)
    """How far looks count against clicks. Lower it for a weak backbone, as a tower's config does."""
    neighbour_weight: float = Field(1.5, ge=0)
    """Log-odds for a class that all of an image's nearest neighbours belong to."""
    form_queries: bool = True
    """Learn synonyms and rivals. Without it, only names, their plurals and their typos count."""
