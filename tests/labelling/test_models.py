"""The label model, the click model and query formation, on arrays and without a build."""

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

from autoset import ClassSpec
from autoset.arrays.geometry import unit, whitened
from autoset.arrays.matrices import one_hot, row_argmax
from autoset.config.labels import LabelsConfig
from autoset.labelling.noise import click_model, label_model, neighbours, visual_scorer
from autoset.labelling.observations import FOLDS, Observations
from autoset.labelling.queries import concepts, lexicon
from autoset.labelling.queries.visual_stats import TermVisualStats


def features(truth, random):
    return unit(
        random.standard_normal((truth.max() + 1, 32))[truth] + random.normal(0, 0.7, (len(truth), 32))
    )


def observations(pixels, clicked, concepts, random):
    nothing = sparse.csr_array((len(clicked), concepts), dtype=np.float32)
    return Observations(
        features=pixels,
        folds=random.integers(FOLDS, size=len(clicked)),
        evidence=one_hot(clicked, concepts),
        skipped=nothing,
        described=np.zeros(len(clicked), bool),
        barred=nothing,
        marked=np.full(len(clicked), -1),
    )


def fitted(noise):
    """The truth, and a model of clicks of which a share `noise` is for any other of four classes."""
    random, truth = np.random.default_rng(0), np.arange(400) % 4
    clicked = np.where(random.random(400) < noise, (truth + random.integers(1, 4, 400)) % 4, truth)
    observed = observations(features(truth, random), clicked, 4, random)
    near = neighbours.within(whitened(observed.features)[2], observed.folds)
    return truth, label_model.fit(observed, near, 4, LabelsConfig())


@pytest.mark.parametrize("noise", [0, 0.2, 0.4])
def test_the_label_model_corrects_wrong_clicks(noise):
    truth, model = fitted(noise)
    assert np.mean(row_argmax(model.posteriors) == truth) > 0.97
    assert model.flows().diagonal().mean() == pytest.approx(1 - noise, abs=0.05)


def test_among_many_classes_a_shortlist_gives_the_labels_of_a_full_search(monkeypatch):
    random, classes = np.random.default_rng(0), visual_scorer.FEW_CONCEPTS + 44
    truth = np.arange(20 * classes) % classes
    centres = random.normal(size=(classes // 3, 64)).repeat(3, 0) + 0.6 * random.normal(size=(classes, 64))
    # A wrong click is for a look-alike, or for anything. The last class is clicked for anything at all.
    wrong = [truth // 3 * 3, random.integers(classes, size=len(truth)), classes - 1]
    clicked = np.select([random.random(len(truth)) < share for share in (0.1, 0.1, 0.02)], wrong, truth)
    pixels = unit(centres[truth] + 0.6 * random.normal(size=(len(truth), 64)))
    observed = observations(pixels, clicked, classes, random)
    near = neighbours.within(whitened(pixels)[2], observed.folds)
    model = label_model.fit(observed, near, classes, LabelsConfig())
    quick = model.predict(observed)
    monkeypatch.setattr(visual_scorer, "FEW_CONCEPTS", classes)
    full = model.predict(observed)
    assert np.mean(full.label == truth) > 0.95 and np.mean(quick.label == full.label) > 0.999
    assert 0 < np.abs(quick.confidence - full.confidence).mean() < 0.002


def test_the_click_model_trusts_noisy_clicks_less():
    def odds(noise):
        weights = click_model.Weights(*fitted(noise)[1].clicks.weights)
        return weights.clicked + weights.per_share - weights.unclicked

    assert odds(0) > odds(0.2) + 1 > odds(0.4) + 1.5


def test_query_formation_gives_each_term_its_role():
    random, truth = np.random.default_rng(0), np.arange(240) % 3
    rows = [(n, ["dog", "puppy" if n % 2 else "dog", "car"][thing]) for n, thing in enumerate(truth)]
    rows += [(n, "photo") for n in range(0, 240, 2)] + [(n, "dog grass") for n in range(0, 240, 9)]
    numbers, queries = zip(*rows, strict=True)
    clicks = pa.table({"row": numbers, "query": queries, "clicks": [9] * 240 + [1] * (len(rows) - 240)})
    known = lexicon.with_spellings([ClassSpec(name="dog")], sorted(set(" ".join(queries).split())), {})
    pixels, documents = features(truth // 2, random), known.vocabulary.documents(clicks, 240)
    stats = TermVisualStats(pixels - pixels.mean(0), documents)
    held = known.vocabulary.holds(pa.array(queries))
    found = concepts.form(
        known.vocabulary, known.concepts, documents, held, stats, unit(documents.T @ pixels)
    )
    roles = dict(zip(known.vocabulary.terms, found.of_term.tolist(), strict=True))
    assert roles == {"dog": 0, "puppy": 0, "car": 1, "grass": concepts.DESCRIBES, "photo": concepts.VAGUE}


def test_an_image_gets_no_vote_from_its_own_fold_whether_or_not_it_is_in_the_sample():
    random = np.random.default_rng(0)
    truth, folds = np.arange(400) % 4, random.integers(0, FOLDS, 400)
    points = features(truth, random)
    weights = neighbours.within(whitened(points)[2], folds).result()
    rows, voters = weights.nonzero()
    assert (folds[rows] != folds[voters]).all() and (truth[rows] == truth[voters]).mean() > 0.9
    assert np.allclose(weights.sum(axis=1), 1) and np.bincount(rows).max() == 10
    again = neighbours.Neighbours(points, folds).search(points[:50], folds[:50])
    assert np.allclose(again.toarray(), weights[:50].toarray(), atol=1e-4)
