"""`autoset predict`."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING

import pandas as pd
from PIL.Image import Image

from autoset import progress, storage
from autoset.config import Config, ConfigSource, Settings, load
from autoset.errors import UserError
from autoset.inputs.tables import frames
from autoset.prediction import photos, scorers
from autoset.prediction.photos import Photo
from autoset.prediction.predictor import UNKNOWN, Batch, Predictor, open_run, table
from autoset.storage import AnyPath
from autoset.training.run import Classifier

if TYPE_CHECKING:  # These import torch, which a few photos for a plain classifier do without.
    from autoset.prediction.attributes import Attributes
    from autoset.zsl.run import Run
    from autoset.zsl.semantics import NewClasses

FEW = 48
"""About as many photos as NumPy gets through while torch would be starting."""
_ROWS = 4096


@frames.accepted
def predict(
    run: AnyPath,
    images: Photo | Iterable[Photo] | None = None,
    *,
    features: AnyPath | None = None,
    top: int = 1,
    new_classes: NewClasses | None = None,
    explain: bool = False,
    attributes: AnyPath | None = None,
    patches: AnyPath | None = None,
    config: ConfigSource = None,
    settings: Settings = None,
) -> pd.DataFrame:
    """The `top` likeliest classes of each image: rows of `image`, `label`, `score` and `problem`.

    A score is a probability. An image that cannot be read has one row, with its `problem`, and so has one
    that is `unknown`. A run of a `multi_label` dataset adds `labels`: every class that the image shows.

    Args:
        run: The folder of `train` or `zsl_train`.
        images: Files, folders or archives, or whatever else the predictor of `load` takes.
        features: Parquet with `image_id` and `embedding`, instead of images.
        new_classes: Compete too, in a zero-shot run: a table of attributes or descriptions, names or specs.
        explain: Add an `explanation` to each image's first row, in terms of the classes' attributes.
        attributes: The table to explain by, for a run that was not trained on one. It implies `explain`.
        patches: A new PNG file, in which a run with attention draws where it looked in the first images.
    """
    resolved = load(config, settings)
    if (images is None or (isinstance(images, list | tuple) and not images)) == (features is None):
        raise UserError("Give either images or --features.")
    model = open_run(run, new_classes, resolved)
    explainer = _attributes(model, attributes, resolved) if explain or attributes else None
    sheet = None if patches is None else _check_patches(model, patches)
    if features is not None:
        return table(model, _of_features(model, features), top, explainer)
    assert images is not None
    return table(model, _of_photos(model, images, resolved, sheet), top, explainer)


def _of_photos(
    model: Run | Classifier, images: Photo | Iterable[Photo], config: Config, sheet: str | None
) -> Iterator[Batch]:
    contents = photos.named(images, config.images)
    first = list(islice(contents, FEW + 1)) if model.backbones else []
    predictor, any_read, problem = Predictor(model, config, few=len(first) <= FEW), False, ""
    with progress.bar("predict", unit="images") as advance:
        for batch in predictor.batches(chain(first, contents)):
            if sheet and batch.scored and not any_read:
                _draw(sheet, batch.pictures, batch.scored, model.classes)
            any_read, problem = any_read or bool(batch.scored), f" {batch.names[0]} is {batch.problems[0]}."
            advance(len(batch.names))
            yield batch
    if not any_read:
        raise UserError(f"None of the images can be read.{problem}")


def _of_features(model: Run | Classifier, source: AnyPath) -> Iterator[Batch]:
    from autoset.features import extract

    if isinstance(model, Classifier):
        if model.attention:
            raise UserError("A run with attention looks at patches, so it needs photos, not --features.")
    elif not model.backbone and model.method.config.projection.scaling != "whiten":
        raise UserError(
            "--features are read as unit vectors, and this run needs them unscaled. Train it with "
            "zsl.projection.scaling=whiten, or call Run.probabilities from Python."
        )
    found = extract.read_features(source)
    if isinstance(model, Classifier):
        extract.check_width(found.features, model.head.weight.shape[1])
    for start in range(0, len(found.names), _ROWS):
        names, features = found.names[start : start + _ROWS], found.features[start : start + _ROWS]
        yield Batch(names, [None] * len(names), scorers.of_features(model, features.numpy()), [])


def _attributes(model: Run | Classifier, table: AnyPath | None, config: Config) -> Attributes:
    from autoset.inputs.classes import ClassSpec
    from autoset.prediction.attributes import Attributes
    from autoset.zsl import semantics
    from autoset.zsl.class_table import ClassTable

    known = None if isinstance(model, Classifier) else model.semantics
    if table is not None:
        if not ClassTable.read(table).columns:
            raise UserError(
                f"{table} has no attributes. Give a row per class, and a column of numbers for each."
            )
        known = semantics.read(table, [ClassSpec(name=name) for name in model.classes], config.text_model)
    if known is None or not known.attributes:
        raise UserError(
            "--explain names attributes, and this run was trained without named ones. "
            "Add --attributes FILE: a table with a row per class and a column per attribute."
        )
    seen = len(model.classes) if isinstance(model, Classifier) else model.method.seen
    return Attributes(list(known.attributes), known.vectors, seen)


def _check_patches(model: Run | Classifier, out: AnyPath) -> str:
    if not (isinstance(model, Classifier) and model.attention):
        raise UserError("This run chooses no patches. For --patches, use `autoset train --attention`.")
    if storage.exists(path := storage.absolute(out)) or not path.lower().endswith(".png"):
        raise UserError(f"--patches must name a .png file that is not there yet, not {out}.")
    return path


def _draw(path: str, pictures: list[Image], scored: scorers.Scored, classes: list[str]) -> None:
    from autoset.training.attention import plot

    assert scored.patches
    guesses = zip(scored.probabilities.argmax(1), scored.margins < 0, strict=True)
    plot.draw(path, pictures, scored.patches, [UNKNOWN if refused else classes[n] for n, refused in guesses])
