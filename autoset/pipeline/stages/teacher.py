"""Showing some of the sample to the vision-language model, on the launcher."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from autoset.arrays import halves
from autoset.config.images import ImagesConfig
from autoset.inputs import images
from autoset.models.backbones import hub, siglip
from autoset.pipeline.stages.embed import Embedder
from autoset.workdir.stage import Task


@dataclass(frozen=True)
class TeacherSettings:
    model: str
    dtype: str
    work: str
    images: ImagesConfig


@dataclass
class Teacher:
    """The model is fetched at the first question. Without `settings`, it knows nothing."""

    settings: TeacherSettings | None
    task: Task
    sample: pa.Table
    reason: str
    asked: int = 0
    """How many images it has been shown."""
    is_missing: bool = False

    def cosines(self, rows: np.ndarray, texts: Sequence[str]) -> np.ndarray:
        """(rows, texts), with NaN for an image that it did not see."""
        found = np.full((len(rows), len(texts)), np.nan, np.float32)
        if self._embedder:
            located = self.sample.select(["image_id", *images.LOCATION.names]).take(rows)
            # Both towers take seconds to load, each on one core.
            with ThreadPoolExecutor(1) as beside:
                names = beside.submit(siglip.embed_names, tuple(texts), self._embedder.backbone.model)
                features = self._embedder.embed(self.task, located)["features"]
            if features.null_count < len(rows):
                points = halves.read(features.drop_null())
                found[features.is_valid().to_numpy()] = points @ names.result().T
            self.asked += len(rows)
        return found

    @cached_property
    def _embedder(self) -> Embedder | None:
        if not (settings := self.settings):
            return None
        if not hub.fetch(settings.model, self.reason):
            self.is_missing = True
            return None
        backbone = siglip.backbone(settings.model).model_copy(update={"dtype": settings.dtype})
        return Embedder.of(settings.work, backbone, settings.images)
