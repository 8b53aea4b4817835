"""The files that a build reads."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from autoset import storage
from autoset.config import Config
from autoset.errors import UserError
from autoset.inputs import embeddings, images, logs


@dataclass(frozen=True)
class Sources:
    """The user's files, checked and cut into pieces of work."""

    log: list[logs.Chunk]
    images: Sequence[images.Part | logs.Chunk]
    features: list[embeddings.RowGroups]

    @classmethod
    def plan(
        cls,
        log: storage.AnyPath | Sequence[storage.AnyPath],
        source: storage.AnyPath | None,
        features: storage.AnyPath | None,
        config: Config,
    ) -> Sources:
        chunks = logs.plan(storage.several(log), config.log)
        if not chunks:
            raise UserError("The log has no rows.")
        parts: Sequence[images.Part | logs.Chunk] = []
        if source:
            parts = images.plan(os.fspath(source), config.images)
        elif not features:
            parts = [chunk for chunk in chunks if chunk.layout.location]
            if not parts:
                raise UserError(
                    "The log has no column of paths or URLs. Say where the images are with --images."
                )
        return cls(chunks, parts, embeddings.plan(features) if features else [])
