"""Features, class vectors and zero-shot splits in the layout of Xian et al. (2017)."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.io

from autoset import storage
from autoset.arrays.hashing import hash_uniform
from autoset.arrays.sampling import per_class
from autoset.config import Config
from autoset.dataset.reader import BuiltDataset
from autoset.errors import UserError, suggest
from autoset.exports import rows
from autoset.inputs import classes as class_lists
from autoset.inputs.queries import normalise_one
from autoset.storage import versions

MOST_NUMBERS = 1 << 28
"""In the one matrix of features: 1 GiB, which its readers load whole."""


def write(
    dataset: BuiltDataset,
    out: Path,
    config: Config | None = None,
    unseen: storage.AnyPath | None = None,
    source: storage.AnyPath | None = None,
) -> dict[str, int]:
    # These load torch, which the other formats can do without.
    from autoset.arrays.geometry import unit
    from autoset.features import extract
    from autoset.zsl import semantics, xlsa

    config, names = config or Config(), [spec.name for spec in dataset.classes]
    backbone = None
    if config.backbone.model_fields_set:
        backbone = extract.backbone(dataset.embedded_by or dataset.config.backbone, config)
    first = next(part["image_id"][0].as_py() for part in dataset.manifest_parts() if len(part))
    limit = MOST_NUMBERS // (dataset.features([first], backbone).size * len(names))
    table = per_class(dataset.manifest_parts(), "label_id", limit).sort_by("label_id")
    labels = table["label_id"].to_numpy()
    locations = _locations(labels, table["split"].to_numpy() == "test", names, unseen)
    text_model = (config if "text_model" in config.model_fields_set else dataset.config).text_model
    vectors = semantics.read(source, dataset.classes, text_model).vectors.numpy()
    images = {
        "features": dataset.features(table["image_id"].to_pylist(), backbone).T,
        "labels": labels + 1,
        "image_files": rows.described(table)["image_id"].to_numpy(),
    }
    splits = {
        "att": unit(vectors).T.astype(float),
        "original_att": vectors.T.astype(float),
        "allclasses_names": np.array(names, object),
        **{name: np.flatnonzero(chosen).astype(np.int32) + 1 for name, chosen in locations.items()},
    }
    for name, content in (xlsa.FEATURES, images), (xlsa.SPLITS, splits):
        scipy.io.savemat(
            out / name, content | {"autoset_format": versions.current("export")}, oned_as="column"
        )
    pq.write_table(rows.described(table), out / "metadata.parquet")
    counts = {name: int(locations[f"{name}_loc"].sum()) for name in ("trainval", "test_seen", "test_unseen")}
    return counts | {f"left out, beyond {limit:,} of a class": dataset.record.counts.kept - len(table)}


def _locations(
    labels: np.ndarray, is_test: np.ndarray, names: list[str], unseen: storage.AnyPath | None
) -> dict[str, np.ndarray]:
    """A mask of the images for each index array. As in the benchmarks, validation takes whole classes."""
    trained = np.unique(labels[~is_test])
    seen = trained[hash_uniform(pa.array(names).take(trained), "unseen").argsort()]
    seen = seen[max(len(seen) // 5, 1) :] if unseen is None else seen[~np.isin(seen, _listed(unseen, names))]
    is_seen, validates = np.isin(labels, seen), np.isin(labels, seen[: len(seen) // 4])
    if is_seen.all() or not is_seen.any():
        raise UserError("xlsa17 needs images of both seen and unseen classes. Change --unseen, or mine more.")
    trainval = is_seen & ~is_test
    return {
        "trainval_loc": trainval,
        "train_loc": trainval & ~validates,
        "val_loc": trainval & validates,
        "test_seen_loc": is_seen & is_test,
        "test_unseen_loc": ~is_seen,
    }


def _listed(path: storage.AnyPath, names: list[str]) -> list[int]:
    numbers, specs = {normalise_one(name): n for n, name in enumerate(names)}, class_lists.read(path)
    for spec in specs:
        if normalise_one(spec.name) not in numbers:
            raise UserError(f"{path} lists {spec.name!r}, which is no class.{suggest(spec.name, names)}")
    return [numbers[normalise_one(spec.name)] for spec in specs]
