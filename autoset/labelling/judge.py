"""Deciding each image's concept from its clicks and its looks together."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse, special

from autoset import cores
from autoset.arrays.matrices import gather, one_hot, scale_rows, scatter, shares
from autoset.config.labels import LabelsConfig
from autoset.labelling import trust
from autoset.labelling.cases import FOLDS, Cases, Verdicts
from autoset.labelling.scorer import Scorer, Scores
from autoset.labelling.trust import Trust

INDEPENDENCE = 0.7
"""Shrinks the log-odds, because a picture that misleads a person tends to mislead the backbone too."""


@dataclass(frozen=True)
class Judge:
    sample: Cases
    beliefs: sparse.csr_array
    """The sample's labels so far: probabilities by image and concept."""
    classes: int
    config: LabelsConfig
    trust: Trust

    @cached_property
    def _scorers(self) -> list[Scorer]:
        def without(fold: int) -> Scorer:
            rows = self.sample.folds != fold
            return Scorer(self.sample[rows], self.beliefs[rows], self.config)

        return cores.spread(without, range(FOLDS))

    def _score(self, cases: Cases) -> Scores:
        scorers = self._scorers
        parts = cores.spread(lambda fold: scorers[fold].score(cases[cases.folds == fold]), range(FOLDS))
        order = np.argsort(np.argsort(cases.folds, kind="stable"))
        return Scores(*(np.concatenate(field)[order] for field in zip(*parts, strict=True)))

    def _probabilities(self, cases: Cases, scores: Scores, how: Trust) -> np.ndarray:
        possible = (gather(cases.barred, scores.concepts) == 0) & ~cases.described[:, None]
        return trust.probabilities(cases, scores, how, self.classes) * possible

    def next_round(self) -> Judge:
        """Label the sample with the looks learned so far, and return the judge that those labels teach."""
        scores = self._score(self.sample)
        how = trust.fit(self.sample, scores, np.mean([s.prior for s in self._scorers], 0), self.classes)
        likely = self._probabilities(self.sample, scores, how)
        likely[(likely < 0.01) | (self.sample.marked >= 0)[:, None]] = 0
        width = self.beliefs.shape[1]
        beliefs = scatter(likely, scores.concepts, width) + one_hot(self.sample.marked, width)
        return replace(self, beliefs=beliefs, trust=how)

    def flows(self) -> sparse.csr_array:
        """For each concept, the share of the images clicked under it that went to each concept."""
        clicked = shares(self.sample.evidence)
        return scale_rows(clicked.T @ self.beliefs, clicked.sum(axis=0))

    def verdicts(self, cases: Cases) -> Verdicts:
        scores, rows = self._score(cases), np.arange(len(cases))
        likely, concepts = self._probabilities(cases, scores, self.trust), scores.concepts
        listed = (concepts >= 0) & (concepts < self.classes)
        best = np.where(listed, likely, -1).argmax(1)
        probability = np.where(listed[rows, best], likely[rows, best], 0)
        junk = 1 - likely.sum(1)
        likely[rows, best] *= ~listed[rows, best]
        shows_both = scores.shows_both & listed[:, :2].all(1) & (best < 2)
        second = np.where(shows_both, 1 - best, likely.argmax(1))
        return Verdicts(
            label=np.where(listed[rows, best], concepts[rows, best], -1),
            confidence=special.expit(INDEPENDENCE * special.logit(probability.clip(0, 1))),
            similarity=scores.cosines[rows, best],
            other=np.where(shows_both | (likely[rows, second] > junk), concepts[rows, second], -1),
            shows_both=shows_both,
        )


def fit(sample: Cases, classes: int, config: LabelsConfig) -> Judge:
    """Start from the clicks, and let looks and labels correct each other."""
    untaught = Trust(np.zeros(0), 0.0, np.zeros(0))
    judge = Judge(sample, shares(sample.evidence), classes, config, untaught)
    for _ in range(config.rounds):
        judge = judge.next_round()
    return judge
