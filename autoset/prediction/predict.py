"""`autoset predict`."""

import os
from collections.abc import Iterator, Sequence

import pandas as pd

from autoset import storage
from autoset.config import Config, ConfigSource, Settings, load
from autoset.errors import UserError
from autoset.features import extract
from autoset.inputs.classes import ClassSpec
from autoset.inputs.images import Unreadable, load_all
from autoset.inputs.tables import frames
from autoset.prediction.attributes import Attributes
from autoset.storage import AnyPath
from autoset.training import run as classifiers
from autoset.training import run_folder
from autoset.training.attention import plot
from autoset.training.run import Classifier, Scored
from autoset.zsl import semantics
from autoset.zsl.class_table import ClassTable
from autoset.zsl.run import Run
from autoset.zsl.semantics import NewClasses


@frames.accepted
def predict(
    run: AnyPath,
    images: AnyPath | Sequence[AnyPath] = (),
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

    A score is a probability. An image that cannot be read has one row, with its `problem`.

    Args:
        run: The folder of `train` or `zsl_train`.
        images: Files, folders or archives.
        features: Parquet with `image_id` and `embedding`, instead of images.
        new_classes: Compete too, in a zero-shot run: a table of attributes or descriptions, names or specs.
        explain: Add an `explanation` to each image's first row, in terms of the classes' attributes.
        attributes: The table to explain by, for a run that was not trained on one. It implies `explain`.
        patches: A new PNG file, in which a run with attention draws where it looked in the first images.
    """
    resolved = load(config, settings)
    sources = storage.several(images)
    if bool(sources) == (features is not None):
        raise UserError("Give either images or --features.")
    if top < 1:
        raise UserError(f"--top is how many classes to list for each image, so it cannot be {top}.")
    model = _open(storage.absolute(run), new_classes, resolved)
    explainer = _attributes(model, attributes, resolved) if explain or attributes else None
    drawing = None if patches is None else _check_patches(model, patches)
    scored = _score_photos(model, sources, resolved) if features is None else _score_features(model, features)
    scores, labels = scored.probabilities.topk(min(top, len(model.classes)))
    rows: list[tuple] = [
        (name, model.classes[label], score, None)
        for name, *best in zip(scored.names, labels.tolist(), scores.tolist(), strict=True)
        for label, score in zip(*best, strict=True)
    ]
    rows += [(name, None, None, problem) for name, problem in scored.unreadable]
    table = pd.DataFrame(rows, columns=["image", "label", "score", "problem"])
    if explainer:
        firsts = range(0, labels.numel(), labels.shape[1])
        table["explanation"] = pd.Series(explainer.sentences(scored.probabilities, model.classes), firsts)
    if drawing and scored.patches:
        captions = [model.classes[label] for label in labels[:, 0]]
        plot.draw(drawing, _load(sources, resolved), scored.patches, captions, resolved.images)
    return table


def _open(path: str, new_classes: NewClasses | None, config: Config) -> Run | Classifier:
    if run_folder.kind_of(path) != classifiers.KIND:
        model = Run.load(path, config.zsl.device)
        return model if new_classes is None else model.with_classes(new_classes)
    if new_classes is not None:
        raise UserError(
            "This run knows classes only by their images. For --new-classes, use `autoset zsl train`."
        )
    return Classifier.load(path)


def _attributes(model: Run | Classifier, table: AnyPath | None, config: Config) -> Attributes:
    known = model.semantics if isinstance(model, Run) else None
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
    seen = model.method.seen if isinstance(model, Run) else len(model.classes)
    return Attributes(list(known.attributes), known.vectors, seen)


def _check_patches(model: Run | Classifier, out: AnyPath) -> str:
    if isinstance(model, Run) or not model.attention:
        raise UserError("This run chooses no patches. For --patches, use `autoset train --attention`.")
    if storage.exists(path := storage.absolute(out)) or not path.lower().endswith(".png"):
        raise UserError(f"--patches must name a .png file that is not there yet, not {out}.")
    return path


def _score_features(model: Run | Classifier, source: AnyPath) -> Scored:
    if isinstance(model, Run) and not model.backbone and model.method.config.projection.scaling != "whiten":
        raise UserError(
            "--features are read as unit vectors, and this run needs them unscaled. Train it with "
            "zsl.projection.scaling=whiten, or call Run.probabilities from Python."
        )
    return _by_features(model, extract.read_features(source))


def _score_photos(model: Run | Classifier, sources: list[str], config: Config) -> Scored:
    if model.backbone is None:
        raise UserError(
            "This run was trained on ready-made features, so it cannot read photos. Use --features."
        )
    arguments = _load(sources, config), extract.backbone(model.backbone, config), config.images
    return (
        _by_features(model, extract.embed(*arguments)) if isinstance(model, Run) else model.score(*arguments)
    )


def _by_features(model: Run | Classifier, found: extract.Photos) -> Scored:
    return Scored.of(found, model.probabilities(found.features))


def _load(sources: list[str], config: Config) -> Iterator[tuple[str, bytes | Unreadable]]:
    """Images named by the path that leads to them, as two sources may hold the same name."""
    for source in sources:
        for name, content in load_all(source, config.images):
            is_file = source.endswith(name) and not os.path.isdir(source)
            yield source if is_file else f"{source.rstrip('/')}/{name}", content
