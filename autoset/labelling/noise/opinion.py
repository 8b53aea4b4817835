"""The second opinion, for logs whose text often fails to name what an image shows.

The label model takes an image that describes something and names no class for something else. Here such an
image is unlabelled, not negative. For an image x and a class k:

    likeness   r = the share of x's neighbours that have the label k, by kernel ridge
    correction d = z - r, with z a vision-language model's cosine between x and the class's name
    log-likelihood ratio against "no listed class" = LIKENESS r + MEANING m - EVEN + CORRECTION d + CHECKED

r and z are scaled to be 0 for an unrelated image and 1 for a usual one of the class, and m is the cosine
between what x's text and the class's name mean. Only a few images are shown to the vision-language model,
and kernel ridge carries their d to the others; if none is, the last two terms are 0. How many images are of
any class is then learned by EM, apart for those that name a class or not, and that the label model would
keep or not.
Shapes: N images, C classes.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special

from autoset.arrays.kriging import Kriging
from autoset.arrays.matrices import one_hot, shares
from autoset.labelling.noise.label_model import LabelModel
from autoset.labelling.observations import Observations, Predictions

_LIKENESS, _CORRECTION, _MEANING, _EVEN = 8.0, 5.0, 3.0, 5.0
_CHECKED = 0.5
"""Comes off EVEN once the vision-language model has had its chance to object."""
_NAMED, _LABELLED = 3.0, 0.5
"""Log-odds among the classes, for one that the text names and for the label model's choice."""
_MOST_FOR, _MOST_AGAINST = 3.0, 5.0
"""Bounds on the log-likelihood ratio: some things resemble a class closely, and some images hide theirs."""
_FEWEST = 4
"""Images that it takes to tell what is usual for a class."""
EXAMPLES, _ROUNDS = 4, 3
_DOUBT = 0.05
_GROUPS = 3
_KEPT = 1.5
"""Log-odds for an image that names no class, if the label model would keep it all the same."""

type Ask = Callable[[np.ndarray], np.ndarray]
"""From rows of the pilot to the vision-language model's (rows, C) cosines, or NaN if it saw nothing."""


class Evidence(NamedTuple):
    """What the second opinion starts from, a row per image."""

    observed: Observations
    first: Predictions
    meaning: np.ndarray
    """(N, C)"""
    added: np.ndarray | bool = False
    """Whether the user marked it as of a class, where no text names one."""

    @property
    def kept(self) -> np.ndarray:
        return (self.first.confidence > 0.5) & (self.first.label >= 0)

    @property
    def named(self) -> sparse.csr_array:
        return shares(self.observed.evidence[:, : self.meaning.shape[1]])

    @property
    def groups(self) -> np.ndarray:
        return np.where(self.added, 0, self.named.sum(axis=1) > 0) * (1 + self.kept)


@dataclass(frozen=True)
class Opinion:
    sample: Kriging
    labels: sparse.csr_array
    """(sample, C), scaled so that kernel ridge gives r."""
    prior: np.ndarray
    """(GROUPS,) log-odds that an image is of some class."""
    asked: Kriging | None = None
    corrections: np.ndarray | None = None
    """(asked, C)"""
    known: np.ndarray | None = None
    """(C,): from 0 to 1, how well the vision-language model knows each class by its name."""

    def likeness(self, features: np.ndarray) -> np.ndarray:
        return (self.sample.weights(features, leave_out=True) @ self.labels).toarray()

    def posteriors(self, evidence: Evidence, likeness: np.ndarray) -> np.ndarray:
        """(N, C). What a row lacks of 1 is the probability of no listed class."""
        ratio, among_classes = self._ratios(evidence, likeness)
        # Look-alikes are for the label model to tell apart, since it has learned how far to trust the clicks.
        first = evidence.first
        is_its = first.label[:, None] == np.arange(likeness.shape[1])
        most = np.where(is_its, first.among_classes[:, None], 1 - first.among_classes[:, None])
        among_classes = np.minimum(among_classes, np.maximum(most, 0 if self.known is None else self.known))
        return special.expit(ratio + self.prior[evidence.groups])[:, None] * among_classes

    def revise(self, evidence: Evidence) -> Predictions:
        found, first = self.posteriors(evidence, self.likeness(evidence.observed.features)), evidence.first
        label, confidence = found.argmax(1), found.max(1)
        # The label model knows better why an image is dropped, and it alone knows the smallest classes.
        is_small = (self.labels.sum(axis=0) == 0)[first.label]
        stands = np.where(evidence.kept, is_small | (self.asked is None), confidence < 0.5)
        return first._replace(
            label=np.where(stands, first.label, label),
            confidence=np.where(stands, first.confidence, confidence),
            listed=found.sum(1),
        )

    def with_prior(self, evidence: Evidence, likeness: np.ndarray) -> Opinion:
        ratio, groups, prior = self._ratios(evidence, likeness)[0], evidence.groups, np.zeros(_GROUPS)
        for _ in range(50):
            members = np.bincount(
                groups, np.maximum(special.expit(ratio + prior[groups]), evidence.added), _GROUPS
            )
            prior = special.logit((members + 0.5) / (np.bincount(groups, minlength=_GROUPS) + 1))
        return replace(self, prior=prior)

    def _ratios(self, evidence: Evidence, likeness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log-likelihood ratio for any class, (N,), and how the classes share that, (N, C)."""
        observed, classes = evidence.observed, likeness.shape[1]
        logits = _LIKENESS * likeness + _MEANING * evidence.meaning - _EVEN
        if self.asked and self.corrections is not None:
            carried = self.asked.weights(observed.features, leave_out=False) @ self.corrections
            logits += _CORRECTION * carried + _CHECKED
        chosen = one_hot(np.where(evidence.kept, evidence.first.label, -1), classes)
        text = (
            _NAMED * evidence.named.sign()
            + _LABELLED * chosen * special.logit(evidence.first.confidence.clip(0.5, 0.999))[:, None]
        ).toarray()
        logits += (
            text
            - text.max(1, keepdims=True)
            - (1e3 * observed.barred + observed.skipped)[:, :classes].toarray()
        )
        ratio = special.logsumexp(logits, axis=1).clip(-_MOST_AGAINST, _MOST_FOR) + _KEPT * (
            evidence.kept & (evidence.groups == 0)
        )
        return ratio, special.softmax(logits, axis=1)


def fit(model: LabelModel, pilot: Evidence) -> tuple[Opinion, np.ndarray]:
    """The opinion without the vision-language model, and its (N, C) likeness for `pilot`."""
    support, classes = model.sample.features, slice(model.classes)
    # Text and label model each count for half, so that neither's mistakes are learned whole.
    labels = (shares(model.sample.evidence[:, classes]) + (model.posteriors[:, classes] > 0.5)) / 2
    sample = Kriging(support.mean(0), support)
    raw = Opinion(sample, labels, np.zeros(_GROUPS)).likeness(pilot.observed.features)
    usual = _usual(raw, pilot)
    scales = np.where(labels.sum(axis=0) >= _FEWEST, 1 / np.maximum(usual, 0.15), 0).astype(np.float32)
    opinion = Opinion(sample, (labels * scales).tocsr(), np.zeros(_GROUPS))
    return opinion.with_prior(pilot, raw * scales), raw * scales


def missed(opinion: Opinion, pilot: Evidence, likeness: np.ndarray) -> int:
    """How many images of the classes the label model drops, or would without the user's marks."""
    return int(((opinion.posteriors(pilot, likeness).max(1) > 0.5) & ~pilot.kept | pilot.added).sum())


def teach(opinion: Opinion, pilot: Evidence, likeness: np.ndarray, ask: Ask, budget: int) -> Opinion:
    """Ask about a few examples of each class, and then in rounds about the images most in doubt."""
    cosines, tried = np.full(likeness.shape, np.nan, np.float32), np.zeros(len(likeness), bool)
    examples = np.flatnonzero((pilot.groups == _GROUPS - 1) & (pilot.observed.marked < 0))
    turns = pd.Series(examples).groupby(pilot.first.label[examples]).cumcount().to_numpy()
    rows = examples[np.argsort(turns, kind="stable")][: min((turns < EXAMPLES).sum(), budget // 2)]
    is_example = np.isin(np.arange(len(likeness)), rows)
    for rounds_left in range(_ROUNDS, -1, -1):
        if len(rows):
            cosines[rows], tried[rows] = ask(rows), True
        if (seen := ~np.isnan(cosines[:, 0])).any():
            corrections, known = _corrections(cosines, likeness, pilot, is_example & seen)
            asked = Kriging(opinion.sample.mean, pilot.observed.features[seen])
            opinion = replace(opinion, asked=asked, corrections=corrections[seen], known=known).with_prior(
                pilot, likeness
            )
        found = opinion.posteriors(pilot, likeness)
        doubt = (1 - np.maximum(found.max(1), 1 - found.sum(1))) * ~tried
        count = min((budget - tried.sum()) // max(rounds_left, 1), (doubt > _DOUBT).sum())
        rows = np.argsort(-doubt, kind="stable")[:count]
    return opinion


def _corrections(
    cosines: np.ndarray, likeness: np.ndarray, pilot: Evidence, examples: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """d, (N, C), and `Opinion.known`. A name that does not pick out its examples corrects nothing."""
    own = examples[:, None] & (pilot.first.label[:, None] == np.arange(cosines.shape[1]))
    unrelated = np.ma.masked_array(cosines, np.isnan(cosines) | (likeness > 0.5))
    low = np.ma.median(unrelated, axis=0).filled(np.nan)
    gap = _median(cosines - low, own)
    known = np.nan_to_num(np.clip(gap / np.maximum(unrelated.std(axis=0).filled(np.inf), 1e-6) - 1, 0, 1))
    return np.nan_to_num(known * ((cosines - low) / np.maximum(gap, 1e-6) - likeness)).astype(
        np.float32
    ), known


def _usual(values: np.ndarray, pilot: Evidence) -> np.ndarray:
    return _median(values, pilot.kept[:, None] & (pilot.first.label[:, None] == np.arange(values.shape[1])))


def _median(values: np.ndarray, own: np.ndarray) -> np.ndarray:
    """(C,): the median of each class's `own` values, pulled towards that of all where they are few."""
    overall, counts = np.median(values[own]) if own.any() else 0, own.sum(0)
    return (counts * np.ma.median(np.ma.masked_array(values, ~own), axis=0).filled(0) + overall) / (
        counts + 1
    )
