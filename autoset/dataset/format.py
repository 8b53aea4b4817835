"""The format of a dataset folder, for the stages that write one and for everything that reads one."""

from typing import Any, Literal

from pydantic import BaseModel

from autoset.config.backbone import BackboneConfig
from autoset.config.images import ImagesConfig
from autoset.inputs.classes import ClassSpec

OWN = ".autoset"
"""Marks a folder as a dataset, and holds what a build needs to know of the ones before it."""
SPLITS = ("train", "val", "test")
MANIFEST = (
    "image_id",
    "label",
    "label_id",
    "labels",
    "split",
    "confidence",
    "path",
    "origin",
    "width",
    "height",
    "group",
    "extra",
    "source",
    "source_offset",
    "source_length",
    "source_codec",
    "digest",
)
REJECTS = ("image_id", "reason", "detail")


class BuildSettings(BaseModel):
    """The few of a build's settings that its readers need."""

    images: ImagesConfig
    backbone: BackboneConfig
    text_model: str
    test_share: float
    export_images: bool
    multi_label: bool = False


class ClassRecord(ClassSpec):
    label_id: int
    kept: int
    estimated_precision: float | None
    queries: list[str]
    is_ambiguous: bool = False
    """Its name is clicked for two unlike things, and nothing says which is meant."""


class Question(BaseModel):
    """What a build would like to be told. The answer goes in the marks file."""

    kind: Literal["word", "sense", "image"]
    """Is what `term` names a `label`? Is `examples` or `others` the user's `label`? Is this image one?"""
    label: str
    term: str | None = None
    examples: list[str]
    """Image IDs."""
    others: list[str] = []
    stake: int
    """About how many images hang on the answer."""


class Counts(BaseModel):
    rows: int
    unreadable_rows: dict[str, int]
    other_events: dict[str, int] = {}
    """Rows that are neither clicks nor impressions."""
    pairs: int
    images: int
    embedded: int
    looked_again: int
    second_opinions: int = 0
    learned_from: int
    marks: int
    marks_unmatched: int
    kept: int
    kept_by_origin: dict[str, int]
    kept_by_split: dict[str, int]
    dropped: dict[str, int]


class BuildRecord(BaseModel):
    """run.json. Read it with `extra="ignore"`, since an earlier release may have written more."""

    format: int
    versions: dict[str, str]
    config: dict[str, Any]
    work: str
    stages: dict[str, str]
    """The folders in `work` that readers use."""
    shards: int
    feature_size: int | None
    counts: Counts
    cut: float
    estimated_precision: float | None
    estimated_precision_at_best: float | None = None
    """The other end of the range, of which `estimated_precision` is the cautious one."""
    classes: list[ClassRecord]
    rivals: list[list[str]]
    questions: list[Question] = []
    """The most valuable first."""
    changes: dict[str, dict[str, int]] | None = None
    """By class, what `autoset diff` says of the last build and this one."""
    seconds: dict[str, float] = {}

    @property
    def precision_range(self) -> str:
        """As it is shown to people."""
        low, high = self.estimated_precision, self.estimated_precision_at_best
        return (
            "" if low is None else f"{low:.0%} to {high:.0%}" if high and high > low + 0.01 else f"{low:.1%}"
        )
