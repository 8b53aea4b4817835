"""Each image's concept from its clicks and its pixels together, by expectation-maximisation.

E: the posteriors P(z | x, c) of `click_model`, with P(z | x) from scorers fitted without the image's fold.
M: those scorers and the click model, fitted again to the posteriors.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse, special

from autoset import cores
from autoset.arrays.matrices import gather, one_hot, padded, scale_rows, scatter, shares
from autoset.config.labels import LabelsConfig
from autoset.labelling.noise import click_model, visual_scorer
from autoset.labelling.noise.click_model import ClickModel
from autoset.labelling.noise.neighbours import Neighbours, Search
from autoset.labelling.noise.visual_scorer import VisualScorer, VisualScores
from autoset.labelling.observations import FOLDS, Observations, Predictions

INDEPENDENCE = 0.7
"""Shrinks the log-odds, because a picture that misleads a person tends to mislead the backbone too."""


@dataclass(frozen=True)
class LabelModel:
    sample: Observations
    posteriors: sparse.csr_array
    """The sample's labels so far: (images, concepts) probabilities."""
    classes: int
    config: LabelsConfig
    clicks: ClickModel
    ancestors: sparse.csr_array | None = None

    @cached_property
    def _scorers(self) -> list[VisualScorer]:
        return visual_scorer.by_fold(self.sample, self.posteriors, self.config)

    @cached_property
    def _neighbours(self) -> Neighbours:
        return Neighbours(self.sample.features, self.sample.folds)

    def _score(self, observed: Observations, search: Search) -> VisualScores:
        scorers, near = self._scorers, search.result()

        def score(fold: int) -> VisualScores:
            rows = observed.folds == fold
            return scorers[fold].score(observed[rows], near[rows])

        parts = cores.parallel_map(score, range(FOLDS))
        order = np.argsort(np.argsort(observed.folds, kind="stable"))
        return VisualScores(*(np.concatenate(field)[order] for field in zip(*parts, strict=True)))

    def _probabilities(self, observed: Observations, scores: VisualScores, clicks: ClickModel) -> np.ndarray:
        allowed = gather(observed.barred, scores.concepts) == 0
        return clicks.posteriors(observed, scores, self.classes) * allowed

    def em_step(self, near: Search) -> LabelModel:
        """Label the sample with what is learned so far, and return the model that those labels teach.

        `near` is `neighbours.within` the sample.
        """
        scores = self._score(self.sample, near)
        clicks = click_model.fit(
            self.sample, scores, np.mean([s.prior for s in self._scorers], 0), self.classes
        )
        likely = self._probabilities(self.sample, scores, clicks)
        likely[(likely < 0.01) | ((self.sample.marked >= 0) | self.sample.described)[:, None]] = 0
        width = self.posteriors.shape[1]
        posteriors = scatter(likely, scores.concepts, width) + one_hot(self.sample.marked, width)
        return replace(self, posteriors=posteriors, clicks=clicks)

    def flows(self) -> sparse.csr_array:
        """For each concept, the share of the images clicked under it that went to each concept."""
        clicked = shares(self.sample.evidence)
        return scale_rows(clicked.T @ self.posteriors, clicked.sum(axis=0))

    def _related(self, concepts: np.ndarray, best: np.ndarray) -> np.ndarray:
        """Which of each row's `concepts` are broader than its `best`, or kinds of it."""
        if self.ancestors is None:
            return np.zeros(concepts.shape, bool)
        both_ways = padded((self.ancestors + self.ancestors.T).tocsr(), self.posteriors.shape[1])
        return gather(both_ways[np.maximum(best, 0)], concepts) > 0

    def predict(self, observed: Observations) -> Predictions:
        near = cores.start(lambda: self._neighbours.search(observed.features, observed.folds))
        scores, rows = self._score(observed, near), np.arange(len(observed))
        likely, concepts = self._probabilities(observed, scores, self.clicks), scores.concepts
        listed = (concepts >= 0) & (concepts < self.classes)
        best = np.where(listed, likely, -1).argmax(1)
        related = self._related(concepts, concepts[rows, best])
        # A class does not compete with its kinds, so what they have is the likelier one's too.
        likely[rows, best] += (likely * related).sum(1)
        likely[related] = 0
        among_classes = likely[rows, best] / np.maximum((likely * listed).sum(1), 1e-30)
        likely[observed.described] = 0
        probability = np.where(listed[rows, best], likely[rows, best], 0)
        junk = 1 - likely.sum(1)
        any_listed = (likely * listed).sum(1)
        clicked = (likely * listed * (gather(observed.evidence, concepts) > 0)).sum(1)
        likely[rows, best] *= ~listed[rows, best]
        shows_both = scores.shows_both & listed[:, :2].all(1) & (best < 2) & ~related[:, :2].any(1)
        second = np.where(shows_both, 1 - best, likely.argmax(1))
        return Predictions(
            label=np.where(listed[rows, best], concepts[rows, best], -1),
            confidence=_tempered(probability),
            clicked=_tempered(clicked),
            listed=_tempered(any_listed),
            among_classes=_tempered(among_classes),
            similarity=scores.cosines[rows, best],
            other=np.where(shows_both | (likely[rows, second] > junk), concepts[rows, second], -1),
            shows_both=shows_both,
        )


def _tempered(probability: np.ndarray) -> np.ndarray:
    return special.expit(INDEPENDENCE * special.logit(probability.clip(0, 1)))


def fit(
    sample: Observations,
    near: Search,
    classes: int,
    config: LabelsConfig,
    ancestors: sparse.csr_array | None = None,
) -> LabelModel:
    """Start from the clicks, and let the scorers and the labels correct each other."""
    untaught = ClickModel(np.zeros(0), 0.0, np.zeros(0))
    model = LabelModel(sample, shares(sample.evidence), classes, config, untaught, ancestors)
    for _ in range(config.rounds):
        model = model.em_step(near)
    return model
