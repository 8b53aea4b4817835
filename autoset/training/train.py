"""`autoset train`."""

import os
import time
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from autoset import storage
from autoset.config import ConfigSource, Settings, load
from autoset.config.backbone import BackboneConfig
from autoset.errors import UserError
from autoset.features import extract
from autoset.inputs import images
from autoset.inputs.tables import frames
from autoset.models import familiarity, head, neurons
from autoset.models.examples import Examples
from autoset.models.seeding import seeded
from autoset.training import new_photos, run_folder
from autoset.training.attention import fusion as attending
from autoset.training.attention import plot
from autoset.training.data import TrainingData, labels_of, require_all
from autoset.training.finetune import finetune
from autoset.training.run import KIND, SHOWN, TUNED, Classifier, for_new_photos

SHEET = "patches.png"
CUT_SET_BY = 300
"""The most validation images that are embedded again, to set the cut between known and unknown."""
Metrics = dict[str, Any]
Levels = dict[str, Tensor] | None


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
    if data.multi_label and resolved.train.attention.enabled:
        raise UserError("--attention looks for one object, and this dataset has multi_label. Leave it out.")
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
    if data.multi_label:
        whole = head.fit_several(Examples(features, data.labels), data.shown(data.learning), data.validates)
        reused = dict[str, str]()
    else:
        whole, _, reused = _fit_head(data, features)
    model = Classifier(data.names, backbone, whole.final, multi_label=data.multi_label, parents=data.parents)
    held_out = replace(model, head=whole.held_out).probabilities(features[data.validates])
    validation = _measures(data, held_out, data.shown(data.learning[data.validates.numpy()]))
    model = _with_familiarity(model, data, features)
    return model, {"validation": validation, "reused": reused, "epochs": epochs}


def _with_familiarity(model: Classifier, data: TrainingData, features: Tensor) -> Classifier:
    if not data.config.train.unknown:
        return model
    training, validation = data.split(features)
    # The build stored nothing about patches, so its rejects are no use to attention.
    rejects = None if model.attention else data.rejects(model.backbone, familiarity.REJECTS)
    rejects, known = features[:0] if rejects is None else rejects, validation
    if model.backbone:  # Stored features are rougher than those of new photos, which the cut is for.
        rows = data.learning[data.validates.numpy()]
        rows = rows.iloc[rows.groupby("label").cumcount().argsort(kind="stable")[:CUT_SET_BY]]
        found, _ = _look(model, data, data.contents(rows))
        require_all(found.unreadable)
        known = Examples(found.features, labels_of(rows))
    data.counts.update(examples_of_unknown=len(rejects))
    return replace(
        model, familiarity=familiarity.fit(training, known, rejects, data.config.train.known_refused)
    )


def _look(model: Classifier, data: TrainingData, photos: extract.Contents) -> tuple[extract.Photos, Levels]:
    """As `predict` does. With attention, the features are those of the object's best patch."""
    assert model.backbone
    arguments = photos, for_new_photos(model.backbone, data.config.backbone), data.config.images
    if not model.attention:
        return new_photos.embed(*arguments), None
    selected = model.attention.selector.select(*arguments)
    found = extract.Photos(selected.names, selected.patches.objects[:, 0], selected.unreadable)
    return found, model.attention.probabilities(selected.patches, model.head)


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
    model = _with_familiarity(
        Classifier(data.names, backbone, whole.final, final), data, patches.objects[:, 0]
    )
    patches = patches.rows(data.validates)
    levels = held_out.probabilities(patches, whole.held_out)
    shown, guesses = data.learning[data.validates.numpy()], levels["fused"].argmax(1).tolist()
    batches = extract.decoded(data.contents(shown[: plot.MOST]), plot.SIDE, data.config.images, [], "draw")
    pictures = [picture for _, batch in batches for picture in batch]
    plot.draw(f"{out}/{SHEET}", pictures, patches, [data.names[n] for n in guesses])
    metrics = {
        "validation": _measures(data, levels["fused"], data.shown(shown), levels),
        "reused": reused,
        "parts": int(useful.sum()),
        "fusion": dict(zip(levels, final.fusion.double().round(decimals=3).tolist(), strict=False)),
    }
    return model, metrics


def _test(model: Classifier, data: TrainingData, test: storage.AnyPath | None) -> Metrics:
    """A photo of a class that came out empty counts as a mistake. One that is called unknown need not."""
    if test is None and not len(data.test):
        return {"accuracy": None, "top5_accuracy": None}
    levels: Levels = None
    if test is None and model.attention:
        found, levels = _look(model, data, data.contents(data.test))
    elif test is None:
        found = extract.Photos([], data.features(data.test, model.backbone), [])
    elif model.backbone:
        found, levels = _look(model, data, images.load_all(storage.absolute(test), data.config.images))
    else:
        found = extract.read_features(test)
        extract.check_width(found.features, model.head.weight.shape[1])
    if test is None:
        require_all(found.unreadable)
        shown, listed = data.shown(data.test), torch.ones(len(data.test), dtype=torch.bool)
    else:
        labels = extract.class_numbers(found.names, data.names + data.empty)
        shown, listed = labels[:, None] == torch.arange(len(data.names)), labels >= 0
    data.counts.update(
        test=int(listed.sum()),
        test_of_no_listed_class=int((~listed).sum()),
        test_unreadable=len(found.unreadable),
    )
    scores = levels["fused"] if levels else model.probabilities(found.features)
    levels = levels and {name: each[listed] for name, each in levels.items()}
    metrics = _measures(data, scores[listed], shown[listed], levels)
    if model.familiarity and test is not None:
        refused = model.familiarity.margin(found.features) < 0
        groups = {"known": shown.any(1), "other": ~shown.any(1)}
        metrics["refused"] = {name: _percent(refused[rows]) for name, rows in groups.items() if rows.any()}
    return metrics


def _measures(data: TrainingData, probabilities: Tensor, shown: Tensor, levels: Levels = None) -> Metrics:
    """A guess is right if the image shows it. With several labels, `f1` is over image and class pairs."""

    def within(top: int, scores: Tensor) -> float:
        return _percent(shown.gather(1, scores.topk(min(top, scores.shape[1])).indices).any(1))

    metrics: Metrics = {"accuracy": within(1, probabilities), "top5_accuracy": within(5, probabilities)}
    if levels:
        metrics["levels"] = {name: within(1, scores) for name, scores in levels.items()}
    if data.multi_label:
        named = (probabilities >= SHOWN) | (probabilities == probabilities.amax(1, keepdim=True))
        metrics["f1"] = _percent(2 * (named & shown).sum() / (named.sum() + shown.sum()))
    return metrics


def _percent(shares: Tensor) -> float:
    return round(100 * float(shares.double().mean()), 2)
