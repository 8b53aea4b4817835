"""How far this log's clicks can be trusted, learned from how well they agree with the pictures.

An image has a hidden concept z, which may also be junk. Its pixels x and its clicks c each give a
distribution over z, and are taken as independent given z:

    P(z, c | x) ∝ P(z | x) P(z | c) / P(z)

The few weights of P(z | c), and the share of junk, are those that maximise Σ log P(c | x) over the sample.
Shapes: N images, K candidate concepts of each, and C concepts in all.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy import optimize
from torch import Tensor
from torch.nn.functional import logsigmoid, pad

from autoset.arrays.matrices import gather, shares
from autoset.labelling.noise.visual_scorer import VisualScores
from autoset.labelling.observations import Observations


class Weights[T](NamedTuple):
    """All but the last are log-odds against junk."""

    clicked: T
    """For a concept that the image was clicked under. The next three are added to this."""
    per_log_weight: T
    per_share: T
    rival: T
    unclicked: T
    """For all other concepts together, if the image was clicked under some concept."""
    nameless: T
    """The same if it was clicked under none."""
    typical: T
    """By its pixels, for an image of average typicality."""
    habit: T
    """The log-odds that a wrong click repeats a confusion seen before, rather than falling anywhere."""


_USUAL = torch.tensor(Weights(1.0, 0.5, 2.0, rival=0.0, unclicked=0.0, nameless=0.0, typical=4.0, habit=1.0))
_PULL = 0.3
"""Weight of the squared distance from `_USUAL`, where a small log's weights therefore stay."""
_IMPOSSIBLE = -50
ODD, BENEFIT = 0.05, 4.0
"""A few right images of any class look odd. Where no larger a share of a log disagrees with its clicks,
looking odd is therefore little evidence, and a clicked class gets up to this benefit of the doubt."""
_MOST_IMAGES, _FEWEST = 30_000, 100
_APART = 4
"""Standard deviations between two groups that hardly overlap. One bell, cut in half, gives 2.7."""


@dataclass(frozen=True)
class ClickModel:
    weights: np.ndarray
    """In the order of `Weights`."""
    typicality: float
    """Of an average image."""
    totals: np.ndarray
    """(C + 1,): P(z) by clicks alone, with junk last."""
    benefit: float = 0.0
    """Log-odds added to each listed class that the image was clicked under."""
    slope: float = 1.0
    """Multiplies typicality."""

    def posteriors(self, observed: Observations, scores: VisualScores, classes: int) -> np.ndarray:
        """(N, K): P(z | x, c). What a row lacks of 1 is the probability of junk."""
        likelihood = _Likelihood(observed, scores, classes, self.typicality, self.slope)
        joint = likelihood.joint(Weights(*torch.tensor(self.weights)), torch.tensor(self.totals))
        return (joint + self.benefit * likelihood.named - likelihood.skipped).softmax(1)[:, :-1].numpy()


class _Likelihood:
    def __init__(
        self, observed: Observations, scores: VisualScores, classes: int, typicality: float, slope: float
    ) -> None:
        def tensor(values: np.ndarray) -> Tensor:
            return torch.tensor(values, dtype=torch.float32)

        weight, concepts = gather(observed.evidence, scores.concepts), scores.concepts
        share = gather(shares(observed.evidence), concepts)
        self.signs = tensor(np.stack([weight > 0, np.log(weight + 1e-9), share, concepts >= classes], -1))
        self.clicked = torch.from_numpy(weight > 0)
        self.named = pad(self.clicked & torch.from_numpy(concepts < classes), (0, 1))
        self.visual, self.mistakes = tensor(scores.log_probs), tensor(scores.mistakes)
        self.skipped = pad(tensor(gather(observed.skipped, concepts)), (0, 1))
        self.typicality = tensor(slope * (scores.typicality - typicality))[:, None]
        self.states = pad(torch.from_numpy(concepts), (0, 1), value=-1)

    def by_clicks(self, w: Weights[Tensor]) -> tuple[Tensor, Tensor]:
        """log P(z | c): (N, K + 1) for clicked candidates and junk, and (N, 1) for all unclicked concepts."""
        odds = self.signs @ torch.stack([w.clicked, w.per_log_weight, w.per_share, w.rival])
        named = pad(torch.where(self.clicked, odds, _IMPOSSIBLE), (0, 1))
        unnamed = torch.where(self.clicked[:, :1], w.unclicked, w.nameless)
        total = torch.cat([named, unnamed], 1).logsumexp(1, keepdim=True)
        return named - total, unnamed - total

    def totals(self, w: Weights[Tensor], prior: Tensor) -> Tensor:
        """(C + 1,): the mean of P(z | c), with the unclicked concepts sharing theirs as in `prior`."""
        named, unnamed = self.by_clicks(w)
        spread = pad(prior, (0, 1)) * (unnamed.exp().sum() + 1)
        return spread.index_add(0, self.states.flatten() % len(spread), named.exp().flatten()) / len(named)

    def joint(self, w: Weights[Tensor], totals: Tensor) -> Tensor:
        """(N, K + 1): log P(z | x) + log P(z | c) - log P(z), with junk last."""
        named, unnamed = self.by_clicks(w)
        usual, habit = totals[self.states], w.habit.sigmoid()
        mistakes = habit * self.mistakes + (1 - habit) * usual[:, :-1] / (1 - totals[-1])
        clicks = torch.logaddexp(named, pad(unnamed + mistakes.log(), (0, 1), value=_IMPOSSIBLE))
        typical = self.typicality + w.typical
        visual = torch.cat([self.visual + logsigmoid(typical), logsigmoid(-typical)], 1) - usual.log()
        return visual + clicks


def _slope(typicality: np.ndarray) -> float:
    """Above 1 if the images fall into two clearly separate groups: looks then tell junk more surely.

    The clicks cannot teach this, since junk and a misfiled image are clicked alike.
    """
    is_low = typicality < typicality.mean()
    for _ in range(10):  # Two-means.
        if min(is_low.sum(), (~is_low).sum()) < _FEWEST:
            return 1.0
        low, high = typicality[is_low].mean(), typicality[~is_low].mean()
        is_low = typicality < (low + high) / 2
    spread = np.std(typicality - np.where(is_low, low, high))
    return float(np.clip((high - low) / max(spread, 1e-6) / _APART, 1, 3))


def fit(observed: Observations, scores: VisualScores, prior: np.ndarray, classes: int) -> ClickModel:
    rows = np.flatnonzero(~observed.described)
    if not len(rows):
        return ClickModel(_USUAL.numpy(), 0.0, np.append(prior, 1))
    rows = rows[:: len(rows) // _MOST_IMAGES + 1]
    typicality, base = float(scores.typicality[rows].mean()), torch.tensor(prior, dtype=torch.float32)
    scores, slope = VisualScores(*(field[rows] for field in scores)), _slope(scores.typicality[rows])
    likelihood = _Likelihood(observed[rows], scores, classes, typicality, slope)

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        weights = torch.tensor(values, dtype=torch.float32, requires_grad=True)
        joint = likelihood.joint(named := Weights(*weights), likelihood.totals(named, base))
        value = (_PULL * (weights - _USUAL).square().sum() - joint.logsumexp(1).double().sum()) / len(rows)
        return value.item(), torch.autograd.grad(value, weights)[0].double().numpy()

    stop = {"maxiter": 40, "ftol": 1e-6}  # The default is finer than float32 can tell.
    best = optimize.minimize(loss, _USUAL.numpy(), jac=True, method="L-BFGS-B", options=stop).x
    weights = torch.tensor(best, dtype=torch.float32)
    totals, named = likelihood.totals(Weights(*weights), base), likelihood.named
    agreeing = (likelihood.joint(Weights(*weights), totals).softmax(1) * named).sum() / named.any(
        1
    ).sum().clamp(1)
    benefit = BENEFIT * (ODD / max(1 - float(agreeing), ODD)) ** 3
    return ClickModel(weights.numpy(), typicality, totals.numpy(), benefit, slope)
