"""Reading a built dataset, and the work folder behind it."""

import posixpath
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from autoset import progress, storage
from autoset.arrays import columns
from autoset.arrays.hashing import shard_of
from autoset.config.backbone import BackboneConfig
from autoset.dataset.format import BuildRecord, BuildSettings
from autoset.errors import UserError
from autoset.inputs import images
from autoset.labelling.queries.lexicon import Lexicon
from autoset.labelling.space import Space
from autoset.storage import versions
from autoset.workdir import records
from autoset.workdir.folder import beside
from autoset.workdir.stage import Task


class BuiltDataset:
    """The manifest, rejects and exported images need only the folder. The rest needs its work folder."""

    def __init__(self, folder: storage.AnyPath, run: dict[str, Any] | None = None) -> None:
        """`run` stands in for run.json while the build that wrote the folder is still finishing."""
        self.folder = storage.absolute(folder)
        if run is None and not all(
            storage.exists(f"{self.folder}/{name}") for name in ("manifest.parquet", "run.json")
        ):
            raise UserError(f"{folder} is not a finished dataset. Give the --out folder of `autoset build`.")
        self.run = versions.upgraded(
            "dataset", run or storage.read_json(f"{self.folder}/run.json"), self.folder
        )
        self.record = BuildRecord.model_validate(self.run, extra="ignore")
        self.config = BuildSettings.model_validate(self.record.config, extra="ignore")
        self.classes, work = self.record.classes, self.record.work
        named = (
            posixpath.dirname(self.folder) + work[2:]
            if work.startswith("../")
            else posixpath.join(self.folder, work)
        )
        # The folder may have been renamed or moved along with the dataset.
        places = beside(self.folder), named if storage.is_local(work) else work
        stage = self.record.stages["decisions"]
        self.work = places[0] if storage.exists(f"{places[0]}/{stage}") else places[1]

    def manifest(self, names: list[str] | None = None) -> pa.Table:
        return storage.read_table(f"{self.folder}/manifest.parquet", names)

    def manifest_parts(self, names: list[str] | None = None) -> Iterator[pa.Table]:
        """The manifest, a shard at a time."""
        with storage.open_file(f"{self.folder}/manifest.parquet") as file:
            manifest = pq.ParquetFile(file)
            for group in range(manifest.num_row_groups):
                yield manifest.read_row_group(group, names)

    @property
    def shards(self) -> range:
        return range(self.record.shards)

    def shard_of(self, image_id: str) -> int:
        return int(shard_of(pa.array([image_id]), len(self.shards))[0])

    def decisions(self, shard: int, names: list[str] | None = None) -> pa.Table:
        """A row per image of the log, in order of ID: the manifest's columns, `reason` (null if kept),
        `detail`, `similarity`, `clicked` and `other` (concept names), `original` and the image's location.
        For a dropped image, `label` is the best guess."""
        return storage.read_table(self._path("decisions", shard, "decisions.parquet"), names)

    def clicks(self, shard: int) -> pa.Table:
        """`row` in `decisions`, `query` and `clicks`. These may be personal."""
        return storage.read_table(self._path("clicks", shard, "clicks.parquet"))

    def listed(self, shard: int) -> pa.Table:
        """`image_id` and its location in the source. `decisions` locates only the images that were read."""
        path = self._path("clicks", shard, "images.parquet")
        return storage.read_table(path, ["image_id", *images.LOCATION.names])

    def embedded(self, shard: int) -> tuple[pa.ChunkedArray, np.ndarray]:
        """The IDs that the build embedded, and the features of its first look, or the given ones."""
        table = self.embedded_column(shard, "features")
        return table["image_id"], columns.to_matrix(table["features"], np.float16).astype(np.float32)

    def embedded_column(self, shard: int, name: str) -> pa.Table:
        """`image_id` and one column of `store.EMBEDDED`, for the images that have it."""
        path = self._path("embedded", shard, "embedded.parquet")
        return storage.read_table(path, ["image_id", name]).drop_null()

    @property
    def embedded_by(self) -> BackboneConfig | None:
        """What made the features that `embedded` returns and `space` expects. None if they were given."""
        size = self.record.feature_size
        return self.config.backbone.model_copy(update={"size": size}) if size else None

    @cached_property
    def lexicon(self) -> Lexicon:
        return records.load(self._path("model", 0, "lexicon.npz"), Lexicon)

    @cached_property
    def space(self) -> Space:
        return records.load(self._path("model", 0, "space.npz"), Space)

    def read_images(self, rows: pa.Table) -> Iterator[bytes | images.Unreadable]:
        """The original bytes of each row of the manifest or of `decisions`."""
        return images.read(self.locate(rows), self.config.images)

    def features(self, image_ids: Sequence[str], backbone: BackboneConfig | None) -> np.ndarray:
        """A row per ID, all by `backbone`, computing only what is not stored. None means `embedded`."""
        from autoset.features import store

        ids = pa.array(image_ids, pa.string())
        shards, found = shard_of(ids, len(self.shards)), []
        has_stages = storage.exists(f"{self.work}/{self.record.stages['decisions']}")
        with progress.bar("embed", len(ids), "images") as advance:
            for shard in np.unique(shards).tolist():
                wanted = ids.filter(shards == shard)
                if backbone:
                    known = self.decisions(shard) if has_stages else self.manifest()
                    located = self.locate(columns.take(known, columns.rows_of(wanted, known["image_id"])))
                    part = store.embed(
                        located.append_column("image_id", wanted),
                        self.work,
                        backbone,
                        self.config.images,
                        advance,
                    )
                    for image_id, row in zip(
                        wanted.to_pylist(), part.select(["reason", "detail"]).to_pylist(), strict=True
                    ):
                        if row["reason"]:
                            raise UserError(
                                f"Cannot read the image {image_id!r} ({row['reason']}: {row['detail']})."
                            )
                    found.append(columns.to_matrix(part["features"], np.float16).astype(np.float32))
                else:
                    known_ids, vectors = self.embedded(shard)
                    rows = columns.rows_of(wanted, known_ids)
                    if (rows < 0).any():
                        raise UserError(f"The build has no features for {wanted[rows.argmin()].as_py()!r}.")
                    found.append(vectors[rows])
        return (
            np.concatenate(found)[np.argsort(np.argsort(shards, kind="stable"))]
            if found
            else np.zeros((0, 0), np.float32)
        )

    def locate(self, rows: pa.Table) -> pa.Table:
        """The exported file if there is one, which goes wherever the folder goes."""
        exported = rows["path"].is_valid()
        if "codec" not in rows.column_names and rows["path"].null_count:
            shards = np.unique(shard_of(rows["image_id"], len(self.shards))).tolist()
            known = pa.concat_tables(self.decisions(n, ["image_id", *images.LOCATION.names]) for n in shards)
            rows = columns.with_columns(
                rows,
                **columns.by_name(columns.take(known, columns.rows_of(rows["image_id"], known["image_id"]))),
            )
        here = {
            "file": pc.binary_join_element_wise(self.folder, rows["path"], "/"),
            "codec": pa.scalar("raw"),
        }
        return pa.table(
            {
                field.name: pc.if_else(
                    exported,
                    here.get(field.name, pa.scalar(None, field.type)),
                    rows[field.name] if field.name in rows.column_names else None,
                )
                for field in images.LOCATION
            }
        )

    def _path(self, stage: str, shard: int, name: str) -> str:
        path = Task(f"{self.work}/{self.record.stages[stage]}", shard).path(name)
        if not storage.exists(path):
            raise UserError(
                f"This needs the work folder of the build, {self.work}. Put it back, or build again."
            )
        return path
