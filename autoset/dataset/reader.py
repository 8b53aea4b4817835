"""Reading a built dataset, and the work folder behind it."""

import json
import posixpath
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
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
from autoset.dataset.format import MANIFEST, BuildRecord, BuildSettings
from autoset.errors import UserError
from autoset.inputs import images
from autoset.labelling.queries.lexicon import Lexicon
from autoset.labelling.space import Space
from autoset.storage import versions
from autoset.workdir import records
from autoset.workdir.folder import beside
from autoset.workdir.stage import Task

_IN_WORK = r"/(?P<inside>unpacked/[0-9a-f]{32}-\d+\.pack|downloads/[0-9a-f]{2}/[0-9a-f]{30})$"


class BuiltDataset:
    """The manifest, rejects and exported images need only the folder. The rest needs its work folder."""

    def __init__(self, folder: storage.AnyPath, run: dict[str, Any] | None = None) -> None:
        """`run` stands in for run.json while the build that wrote the folder is still finishing."""
        self.folder = storage.absolute(folder)
        if run is None and not all(
            storage.exists(f"{self.folder}/{name}") for name in ("manifest.parquet", "run.json")
        ):
            raise UserError(f"{folder} is not a finished dataset. Give the --out folder of `autoset build`.")
        with _reading(self.folder):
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
        return pa.concat_tables(self.manifest_parts(names))

    def manifest_parts(self, names: list[str] | None = None) -> Iterator[pa.Table]:
        """The manifest, a shard at a time. `path` comes with `digest`, by which the file is checked."""
        names = list(dict.fromkeys([*names, *["digest"] * ("path" in names)])) if names else list(MANIFEST)
        with _reading(self.folder), storage.open_file(f"{self.folder}/manifest.parquet") as file:
            manifest = pq.ParquetFile(file)
            stored = [name for name in manifest.schema_arrow.names if name in (*names, "label")]
            for group in range(manifest.num_row_groups):
                yield _completed(manifest.read_row_group(group, stored)).select(names)

    @property
    def shards(self) -> range:
        return range(self.record.shards)

    def shard_of(self, image_id: str) -> int:
        return int(shard_of(pa.array([image_id]), len(self.shards))[0])

    def decisions(self, shard: int, names: list[str] | None = None) -> pa.Table:
        """A row per image of the log, in order of ID: the manifest's columns, `reason` (null if kept),
        `detail`, `similarity`, `clicked` and `other` (concept names), `original` and the image's location.
        For a dropped image, `label` is the best guess."""
        return self._read(storage.read_table, "decisions", shard, "decisions.parquet", names)

    def clicks(self, shard: int) -> pa.Table:
        """`row` in `decisions`, `query` and `clicks`. These may be personal."""
        return self._read(storage.read_table, "clicks", shard, "clicks.parquet")

    def listed(self, shard: int) -> pa.Table:
        """`image_id` and its location in the source. `decisions` locates only the images that were read."""
        return self._read(
            storage.read_table, "clicks", shard, "images.parquet", ["image_id", *images.LOCATION.names]
        )

    def embedded(self, shard: int) -> tuple[pa.ChunkedArray, np.ndarray]:
        """The IDs that the build embedded, and the features of its first look, or the given ones."""
        table = self.embedded_column(shard, "features")
        return table["image_id"], columns.to_matrix(table["features"], np.float16).astype(np.float32)

    def embedded_column(self, shard: int, name: str) -> pa.Table:
        """`image_id` and one column of `store.EMBEDDED`, for the images that have it."""
        return self._read(
            storage.read_table, "embedded", shard, "embedded.parquet", ["image_id", name]
        ).drop_null()

    @property
    def embedded_by(self) -> BackboneConfig | None:
        """What made the features that `embedded` returns and `space` expects. None if they were given."""
        size = self.record.feature_size
        return self.config.backbone.model_copy(update={"size": size}) if size else None

    @cached_property
    def lexicon(self) -> Lexicon:
        return self._read(records.load, "model", 0, "lexicon.npz", Lexicon)

    @cached_property
    def space(self) -> Space:
        return self._read(records.load, "model", 0, "space.npz", Space)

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
        if "codec" not in rows.column_names and rows["path"].null_count:
            rows = columns.with_columns(rows, **columns.by_name(self._sources(rows["image_id"])))
        wanted = images.LOCATION.append(pa.field("digest", pa.string()))
        found = {
            f.name: rows[f.name] if f.name in rows.column_names else pa.nulls(len(rows), f.type)
            for f in wanted
        }
        digests = found.pop("digest")
        # Downloads and unpacked archives go wherever the work folder goes.
        kept = pc.extract_regex(found["file"], _IN_WORK)
        found["file"] = pc.coalesce(
            pc.binary_join_element_wise(self.work, pc.struct_field(kept, 0), "/"), found["file"]
        )
        here = {"file": pc.binary_join_element_wise(self.folder, rows["path"], "/"), "codec": "raw"}
        located = {
            name: pc.if_else(rows["path"].is_valid(), here.get(name), column)
            for name, column in found.items()
        }
        return pa.table(located | {"digest": digests})

    def _sources(self, ids: pa.ChunkedArray) -> pa.Table:
        """One shard at a time: all of a large dataset's paths do not fit in one Arrow array."""
        shards, parts = shard_of(ids, len(self.shards)), []
        for shard in np.unique(shards).tolist():
            known = self.decisions(shard, ["image_id", *images.LOCATION.names])
            rows = columns.rows_of(ids.filter(shards == shard), known["image_id"])
            parts.append(columns.take(known.drop_columns("image_id"), rows))
        return columns.take_large(pa.concat_tables(parts), np.argsort(np.argsort(shards, kind="stable")))

    def _read[T](self, load: Callable[..., T], stage: str, shard: int, name: str, *options: object) -> T:
        path = Task(f"{self.work}/{self.record.stages[stage]}", shard).path(name)
        if not storage.info(path).size:
            raise UserError(
                f"This needs the work folder of the build, {self.work}. Put it back, or build again."
            )
        with _reading(self.work):
            return load(path, *options)


@contextmanager
def _reading(folder: str) -> Iterator[None]:
    try:
        yield
    except (json.JSONDecodeError, pa.ArrowInvalid, zipfile.BadZipFile) as error:
        raise UserError(f"A file in {folder} is damaged ({error}). Run its build again.") from None


def _completed(manifest: pa.Table) -> pa.Table:
    """With the columns that the first release lacked."""
    alone = pa.ListArray.from_arrays(np.arange(len(manifest) + 1), manifest["label"].combine_chunks())
    return pa.table(
        {"labels": alone, "digest": pa.nulls(len(manifest), pa.string())} | columns.by_name(manifest)
    )
