from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import recall_score, roc_auc_score

from autoset.config import load
from autoset.errors import UserError
from autoset.models.examples import Examples
from autoset.models.zsl.ale import Ale
from autoset.models.zsl.problem import ZslProblem, folds
from autoset.zsl import protocol, sources
from autoset.zsl.metrics import Outcomes
from autoset.zsl.protocol import evaluate

sizes = st.lists(st.integers(1, 9), min_size=4, max_size=12)


def numbered(sizes):
    """Examples whose one feature is their row number."""
    labels = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    return Examples(torch.arange(len(labels)).float()[:, None], labels)


@given(sizes, st.integers(0, 99), st.floats(-2, 2))
def test_measures_agree_with_their_definitions(sizes, seed, offset):
    test, seen = numbered(sizes), len(sizes) // 2
    scores = torch.tensor(np.random.default_rng(seed).normal(size=(len(test), len(sizes))))
    scores[torch.arange(len(test)), test.labels] += 1
    measures = Outcomes.of(scores, test, seen).measures(offset)

    def per_class(predicted, classes):
        return 100 * recall_score(test.labels, predicted, labels=list(classes), average="macro")

    predicted = (scores - offset * (torch.arange(len(sizes)) < seen)).argmax(1)
    u, s = per_class(predicted, range(seen, len(sizes))), per_class(predicted, range(seen))
    margins = scores[:, :seen].amax(1) - scores[:, seen:].amax(1)
    expected = {
        "u": u,
        "s": s,
        "H": 2 * u * s / (u + s or 1),
        "zsl_accuracy": per_class(scores[:, seen:].argmax(1) + seen, range(seen, len(sizes))),
        "auroc": 100 * roc_auc_score(test.labels < seen, margins, sample_weight=test.weights(seen)),
    }
    assert {name: measures[name] for name in expected} == pytest.approx(expected, abs=0.01)
    assert (
        u * s / 100 - 0.01
        <= measures["ausuc"]
        <= measures["zsl_accuracy"] * measures["seen_accuracy"] / 100 + 0.02
    )


def test_calibration_undoes_a_bias_towards_seen_classes():
    test = numbered([3, 5, 2, 4])
    outcomes = Outcomes.of(torch.eye(4)[test.labels] + torch.tensor([9, 9, 0, 0]), test, 2)
    assert outcomes.measures(0)["H"] == 0
    assert outcomes.measures(outcomes.best_offset()) == dict.fromkeys(outcomes.measures(0), 100)


def test_a_group_without_test_images_has_no_figure():
    test = numbered([2, 2])
    measures = Outcomes.of(torch.eye(3)[test.labels], test, 2).measures(0)
    assert (measures["s"], measures["u"], measures["H"]) == (100, None, None)


@given(sizes, st.integers(0, 2))
def test_folds_partition_the_images_and_hide_their_unseen_classes(sizes, shots):
    train = numbered(sizes)
    problem = ZslProblem(train, torch.arange(len(sizes) + 2.0)[:, None], len(sizes))
    hidden = []
    for fold, test in folds(problem, 3, shots):
        both = fold.train + test
        rows = both.features.flatten().long()
        assert sorted(rows.tolist()) == list(range(len(train)))
        assert fold.semantics[both.labels].flatten().tolist() == train.labels[rows].tolist()
        counts = fold.train.counts(len(sizes))
        assert counts[: fold.seen].min() >= 1
        assert counts[fold.seen :].max() <= shots
        hidden += fold.semantics[fold.seen :].flatten().tolist()
    assert len(set(hidden)) == len(hidden)


@given(sizes, st.integers(1, 12))
def test_per_class_takes_equally_many_and_repeats_only_when_it_must(sizes, images):
    taken = numbered(sizes).per_class(torch.tensor([2, 0]), images)
    assert taken.labels.tolist() == [2] * images + [0] * images
    assert len(taken.features.unique()) == min(images, sizes[2]) + min(images, sizes[0])


@pytest.mark.parametrize("method", ["default", "f-clswgan"])
def test_the_seed_decides_the_model_and_the_test_set_does_not(method, benchmark_folder, brief):
    config = load(None, {**brief, "zsl.method": method, "zsl.checkpoints": 2, "zsl.f_clswgan.epochs": 2})
    data, before = sources.read(benchmark_folder, config), torch.get_rng_state()
    scrambled = replace(data, test=Examples(data.test.features * 3, data.test.labels.flip(0)))
    first, second = evaluate(data, config.zsl), evaluate(scrambled, config.zsl)
    assert first.calibration == second.calibration
    assert torch.equal(first.method.scores(data.test.features), second.method.scores(data.test.features))
    assert torch.equal(before, torch.get_rng_state())
    assert evaluate(data, config.zsl.model_copy(update={"seed": 1})).calibration != first.calibration


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"zsl.device": "cuda:99"}, "has only cpu"),
        ({"zsl.method": "cada-vae", "zsl.cada_vae.rate": 1e6}, "Lower its rate"),
    ],
)
def test_settings_that_cannot_work_are_named(settings, message, benchmark_folder, brief):
    config = load(None, {**brief, **settings})
    with pytest.raises(UserError, match=message):
        evaluate(sources.read(benchmark_folder, config), config.zsl)


@pytest.mark.parametrize(("enough", "asked", "expected"), [(20, None, 3), (4, None, 2), (1, 2, 2)])
def test_validation_stops_at_enough_classes_unless_folds_are_set(
    enough, asked, expected, benchmark_folder, brief, monkeypatch
):
    config = load(None, {**brief, "zsl.method": "ale", "zsl.ale.epochs": 1}).zsl
    data, fitted, fit = sources.read(benchmark_folder, load()), [], Ale.fit
    monkeypatch.setattr(protocol, "ENOUGH_CLASSES", enough)
    monkeypatch.setattr(Ale, "folds", 3)
    monkeypatch.setattr(Ale, "fit", lambda self, problem: fitted.append(problem) or fit(self, problem))
    problem = ZslProblem(data.train, data.semantics.vectors, data.seen)
    protocol.validate(problem, config.model_copy(update={"folds": asked}), None)
    assert [len(fold.semantics) - fold.seen for fold in fitted] == [3] * expected
