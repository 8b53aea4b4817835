"""`autoset train`."""

import os
import time
from typing import Any

from torch import Tensor

from autoset import storage
from autoset.config import ConfigSource, Settings, load
from autoset.config.backbone import BackboneConfig
from autoset.errors import UserError
from autoset.features import extract
from autoset.inputs import images
from autoset.inputs.tables import frames
from autoset.models import head, neurons
from autoset.models.seeding import seeded
from autoset.training import run_folder
from autoset.training.attention import fusion as attending
from autoset.training.attention import plot
from autoset.training.data import TrainingData, labels_of, require_all
from autoset.training.finetune import finetune
from autoset.training.run import KIND, TUNED, Classifier, Scored

SHEET = "patches.png"
Metrics = dict[str, Any]


@frames.accepted
def train(
    dataset: storage.AnyPath,
    out: storage.AnyPath,
    *,
    attention: bool = False,
    test: storage.AnyPath | None = None,
    config: ConfigSource = None,
    settings: Settings = None,
) -> Metrics:
    """Train a classifier on a built dataset, save it in `out` for `predict`, and return its metrics.

    `attention` also classifies from patches that show the object and its parts. `test` holds
    `<class>/<image>`; without it, the dataset's test split is held out. Accuracies are in percent.
    """
    started = time.process_time()
    resolved = load(config, {**(settings or {}), **({"train.attention.enabled": True} if attention else {})})
    tunes = resolved.train.finetune.epochs > 0
    out = run_folder.check(out, KIND, local=tunes)
    data = TrainingData(dataset, resolved, keep_test_split=test is None)
    if data.backbone is None and (tunes or resolved.train.attention.enabled):
        raise UserError(
            "This dataset was built from --features. To learn from its pixels, set backbone.model."
        )
    if data.backbone and storage.absolute(data.backbone.model) == f"{out}/{TUNED}":
        raise UserError(
            f"The backbone is part of the run in {out}, which would be replaced. Choose a new --out."
        )
    if test is not None:
        _check_test(test, data)
    run_folder.begin(out, KIND)
    for stale in TUNED, SHEET:
        storage.remove(f"{out}/{stale}")
    with seeded(resolved.train.seed):
        model, learned = _learn(data, out)
    metrics = _test(model, data, test) | learned
    validating = int(data.validates.sum())
    metrics["counts"] = {"train": len(data.learning) - validating, "validation": validating, **data.counts}
    metrics["cpu_seconds"] = round(time.process_time() - started, 1)
    model.save(out, resolved.train, metrics)
    return metrics


def _check_test(test: storage.AnyPath, data: TrainingData) -> None:
    """Before the training, which may be long."""
    if data.backbone is not None:
        listed = images.load_all(storage.absolute(test), data.config.images)
        extract.class_numbers([name for name, _ in listed], data.names + data.empty)
    elif not os.fspath(test).endswith(".parquet"):
        raise UserError("The dataset was built from --features, so --test must be such a .parquet too.")


def _learn(data: TrainingData, out: str) -> tuple[Classifier, Metrics]:
    settings, backbone, epochs = data.config.train, data.backbone, 0
    if backbone and settings.finetune.epochs:
        start = _fit_head(data, data.features(data.learning, backbone))[0].held_out
        if epochs := finetune(data, backbone, start, f"{out}/{TUNED}"):
            backbone = backbone.model_copy(update={"model": f"{out}/{TUNED}"})
    if backbone and settings.attention.enabled:
        model, metrics = _with_attention(data, backbone, out)
        return model, metrics | {"epochs": epochs}
    features = data.features(data.learning, backbone)
    whole, _, reused = _fit_head(data, features)
    validation = _measures(
        whole.held_out.probabilities(features[data.validates]), data.labels[data.validates]
    )
    metrics = {"validation": validation, "reused": reused, "epochs": epochs}
    return Classifier(data.names, backbone, whole.final), metrics


def _fit_head(data: TrainingData, features: Tensor) -> tuple[head.Fit, Tensor | None, dict[str, str]]:
    """Also the old neurons that it started from, and their labels by class."""
    (training, validation), old, reused = data.split(features), None, dict[str, str]()
    if data.backbone and data.config.train.reuse:
        old, reused = neurons.related(data.backbone.model, data.classes, training)
    return head.fit(training, validation, len(data.classes), old), old, reused


def _with_attention(data: TrainingData, backbone: BackboneConfig, out: str) -> tuple[Classifier, Metrics]:
    selector, patches = attending.find(data, backbone)
    whole, old, reused = _fit_head(data, patches.whole)
    useful = attending.useful_parts(data, patches)
    selector, patches = selector.with_parts(useful), patches.with_parts(useful)
    held_out, final = attending.fit(data, selector, patches, whole.held_out, old)
    patches = patches.rows(data.validates)
    levels = held_out.probabilities(patches, whole.held_out)
    shown, guesses = data.learning[data.validates.numpy()], levels["fused"].argmax(1).tolist()
    plot.draw(
        f"{out}/{SHEET}", data.contents(shown), patches, [data.names[n] for n in guesses], data.config.images
    )
    metrics = {
        "validation": _measures(levels["fused"], data.labels[data.validates], levels),
        "reused": reused,
        "parts": int(useful.sum()),
        "fusion": dict(zip(levels, final.fusion.double().round(decimals=3).tolist(), strict=False)),
    }
    return Classifier(data.names, backbone, whole.final, final), metrics


def _test(model: Classifier, data: TrainingData, test: storage.AnyPath | None) -> Metrics:
    """A photo of a class that came out empty counts as a mistake."""
    limits = data.config.images
    if test is None:
        if not len(data.test):
            return {"accuracy": None, "top5_accuracy": None}
        if model.backbone and model.attention:
            scored = model.score(data.contents(data.test), model.backbone, limits)
            require_all(scored.unreadable)
        else:
            scored = Scored([], model.probabilities(data.features(data.test, model.backbone)), [])
        labels = labels_of(data.test)
    else:
        if model.backbone:
            scored = model.score(images.load_all(storage.absolute(test), limits), model.backbone, limits)
        else:
            found = extract.read_features(test)
            scored = Scored.of(found, model.probabilities(found.features))
        labels = extract.class_numbers(scored.names, data.names + data.empty)
    data.counts.update(
        test=int((labels >= 0).sum()),
        test_of_no_listed_class=int((labels < 0).sum()),
        test_unreadable=len(scored.unreadable),
    )
    return _measures(scored.probabilities, labels, scored.levels)


def _measures(probabilities: Tensor, labels: Tensor, levels: dict[str, Tensor] | None = None) -> Metrics:
    """Of the images whose label is not -1."""

    def within(top: int, scores: Tensor) -> float:
        right = (scores.topk(min(top, scores.shape[1])).indices == labels[:, None]).any(1)
        return round(100 * float(right[labels >= 0].double().mean()), 2)

    by_level = {"levels": {name: within(1, scores) for name, scores in levels.items()}} if levels else {}
    return {"accuracy": within(1, probabilities), "top5_accuracy": within(5, probabilities), **by_level}
