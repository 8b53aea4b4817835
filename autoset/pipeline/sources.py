"""The files that a build reads."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from autoset import storage
from autoset.config import Config
from autoset.errors import UserError
from autoset.inputs import embeddings, images, logs, scraped
from autoset.inputs.tables import frames
from autoset.inputs.tables.frames import Table

type Tables = Table | Sequence[Table]


@dataclass(frozen=True)
class Sources:
    """The user's files, checked and cut into pieces of work."""

    log: list[logs.Chunk]
    images: Sequence[images.Part | logs.Chunk]
    features: list[embeddings.RowGroups]

    @property
    def files(self) -> set[str]:
        listed = (part.path for part in self.images if isinstance(part, images.Part))
        return {*listed, *(chunk.file for chunk in self.log), *(part.file for part in self.features)}


@dataclass(frozen=True)
class Given:
    """The same as the user gave them: paths, or tables in memory."""

    logs: list[Table]
    images: Table | None
    features: Table | None
    folders: Sequence[str] = ()
    """If the log is a folder of images, its subfolders."""

    @classmethod
    def of(cls, log: Tables, source: Table | None, features: Table | None) -> Given:
        given = _several(log)
        if source is None and len(given) == 1 and (paths := _paths(given)) and scraped.holds_images(paths[0]):
            table, folders = scraped.read(paths[0])
            return cls([table], paths[0], features, folders)
        return cls(given, source, features)

    @staticmethod
    def paths_in(log: Tables, *others: Table | None) -> list[str]:
        return _paths([*_several(log), *others])

    @property
    def log_paths(self) -> list[str]:
        return _paths([self.images] if self.folders else self.logs)

    @property
    def paths(self) -> list[str]:
        return _paths([*self.logs, self.images, self.features])

    def plan(self, work: str, config: Config) -> Sources:
        """Tables in memory are saved in `work`, where workers can read them."""
        log, source, features = (frames.saved(each, work) for each in (self.logs, self.images, self.features))
        chunks = logs.plan(log, config.log)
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
        return Sources(chunks, parts, embeddings.plan(features) if features else [])


def _several(log: Tables) -> list[Table]:
    return [log] if isinstance(log, str | os.PathLike) or hasattr(log, "columns") else list(log)


def _paths(given: Sequence[Table | None]) -> list[str]:
    return [storage.absolute(each) for each in given if isinstance(each, str | os.PathLike) and each]
