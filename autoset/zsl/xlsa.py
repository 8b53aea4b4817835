"""Benchmarks in the xlsa17 layout (Xian et al., 2017): res101.mat and att_splits.mat."""

import io

import numpy as np
import scipy.io
import torch

from autoset import storage
from autoset.errors import UserError
from autoset.inputs.classes import ClassSpec
from autoset.models.examples import Examples
from autoset.zsl import semantics
from autoset.zsl.data import ZslData

FEATURES, SPLITS = "res101.mat", "att_splits.mat"
_LOCATIONS = "trainval_loc", "train_loc", "val_loc", "test_seen_loc", "test_unseen_loc"


def recognise(folder: str) -> bool:
    return any(storage.exists(f"{folder}/{name}") for name in (FEATURES, SPLITS))


def read(folder: str, semantics_source: storage.AnyPath | None, text_model: str) -> ZslData:
    images = _load(f"{folder}/{FEATURES}", "features", "labels")
    splits = _load(f"{folder}/{SPLITS}", "att", "trainval_loc", "test_seen_loc", "test_unseen_loc")
    features, vectors = images["features"].T, splits["att"].T
    labels = _from_one(images["labels"], len(vectors), f"`labels` in {folder}/{FEATURES}", "columns of `att`")
    if len(features) != len(labels):
        raise UserError(f"In {folder}/{FEATURES}, `features` must have a column for each of the labels.")
    trainval, train, val, test_seen, test_unseen = (
        _from_one(splits.get(name, np.empty(0)), len(labels), f"`{name}` in {folder}/{SPLITS}", "images")
        for name in _LOCATIONS
    )
    test = np.union1d(test_seen, test_unseen)
    # In older files, train_loc and val_loc hold every seen test image. Only their classes are used.
    leaked = np.intersect1d(np.concatenate([trainval, train, val]), test)
    trainval = np.setdiff1d(trainval, test)
    seen, unseen = np.unique(labels[trainval]), np.unique(labels[test_unseen])
    if np.isin(unseen, seen).any() or not np.isin(labels[test_seen], seen).all() or not len(unseen):
        raise UserError(
            f"In {folder}/{SPLITS}, test_seen_loc must hold only classes of trainval_loc, and "
            "test_unseen_loc only, and at least one of, the others."
        )
    order = np.concatenate([seen, unseen])
    numbers = np.full(len(vectors), -1)
    numbers[order] = np.arange(len(order))
    all_names = [
        str(np.ravel(name)[0]).strip() for name in splits.get("allclasses_names", np.empty(0)).ravel()
    ]
    named = len(all_names) == len(vectors)
    names = [all_names[number] if named else f"class {number + 1}" for number in order]
    if semantics_source is not None:
        if not named:
            raise UserError(f"--semantics needs a name for each class in `allclasses_names` of {SPLITS}.")
        meanings = semantics.read(semantics_source, [ClassSpec(name=name) for name in names], text_model)
    else:
        meanings = semantics.Semantics(torch.tensor(vectors[order]).float())
    validation = np.intersect1d(numbers[labels[val]], np.arange(len(seen)))
    # Some files split images and not classes between train_loc and val_loc.
    by_class = 0 < len(validation) <= len(seen) - max(3, len(seen) / 2)

    def examples(rows: np.ndarray) -> Examples:
        return Examples(torch.tensor(features[rows]).float(), torch.tensor(numbers[labels[rows]]))

    return ZslData(
        names,
        len(seen),
        meanings,
        examples(trainval),
        examples(test),
        validation=torch.tensor(validation) if by_class else None,
        counts={"leaked_into_training": len(leaked), "in_no_split": len(labels) - len(trainval) - len(test)},
    )


def _load(path: str, *needed: str) -> dict[str, np.ndarray]:
    try:
        content = scipy.io.loadmat(io.BytesIO(storage.read_bytes(path)))
    except Exception as error:  # scipy raises many types on a damaged file.
        raise UserError(
            f"Cannot read {path}: {error}. It must be a MATLAB file of version 7 or older."
        ) from None
    for name in needed:
        if not isinstance(content.get(name), np.ndarray) or content[name].dtype.kind not in "biuf":
            raise UserError(f"{path} has no numeric array `{name}`, which the xlsa17 layout needs.")
    return content


def _from_one(numbers: np.ndarray, count: int, what: str, counted: str) -> np.ndarray:
    indices = numbers.ravel().astype(np.int64) - 1
    if ((indices < 0) | (indices >= count)).any():
        raise UserError(f"{what} must count from 1 to {count}, the number of {counted}.")
    return indices
