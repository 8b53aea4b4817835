"""How far this log's clicks can be trusted, learned from how well they agree with looks.

Looks and clicks are two witnesses of an image's hidden concept z, which may also be junk. Each gives a
distribution over z, and P(clicks | image) ∝ Σ P(z | image) P(z | clicks) / P(z). The few weights of
P(z | clicks), and the share of junk, are those that make the log most likely.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import optimize
from torch import Tensor
from torch.nn.functional import logsigmoid, pad

from autoset.arrays.matrices import gather, shares
from autoset.labelling.cases import Cases
from autoset.labelling.scorer import Scores

_USUAL = torch.tensor([1.0, 0.5, 2.0, 0.0, 0.0, 0.0, 4.0, 1.0])
"""Where a small log's weights stay. In log-odds against junk:

a clicked concept, plus its log weight, its share of the image's clicks, and being a rival;
some unclicked concept, on an image with concept clicks and on one without;
and, by looks, an image of average typicality.
The last is the log-odds that a wrong click repeats a confusion seen before, rather than falling anywhere.
"""
_MOST_IMAGES = 30_000


@dataclass(frozen=True)
class Trust:
    weights: np.ndarray
    typicality: float
    """Of an average image."""
    totals: np.ndarray
    """P(z) by clicks alone, with junk last."""


class _Witnesses:
    def __init__(self, cases: Cases, scores: Scores, classes: int, typicality: float) -> None:
        def tensor(values: np.ndarray) -> Tensor:
            return torch.tensor(values, dtype=torch.float32)

        weight, concepts = gather(cases.evidence, scores.concepts), scores.concepts
        share = gather(shares(cases.evidence), concepts)
        self.signs = tensor(np.stack([weight > 0, np.log(weight + 1e-9), share, concepts >= classes], -1))
        self.clicked = torch.from_numpy(weight > 0)
        self.looks, self.mistakes = tensor(scores.looks), tensor(scores.mistakes)
        self.typicality = tensor(scores.typicality - typicality)[:, None]
        self.states = pad(torch.from_numpy(concepts), (0, 1), value=-1)

    def by_clicks(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Log-probabilities of each clicked candidate and then junk, and of all unclicked concepts."""
        named = pad(torch.where(self.clicked, self.signs @ weights[:4], -50), (0, 1))
        unnamed = torch.where(self.clicked[:, :1], weights[4], weights[5])
        total = torch.cat([named, unnamed], 1).logsumexp(1, keepdim=True)
        return named - total, unnamed - total

    def totals(self, weights: Tensor, prior: Tensor) -> Tensor:
        named, unnamed = self.by_clicks(weights)
        spread = pad(prior, (0, 1)) * (unnamed.exp().sum() + 1)
        return spread.index_add(0, self.states.flatten() % len(spread), named.exp().flatten()) / len(named)

    def joint(self, weights: Tensor, totals: Tensor) -> Tensor:
        named, unnamed = self.by_clicks(weights)
        usual, habit = totals[self.states], weights[7].sigmoid()
        mistakes = habit * self.mistakes + (1 - habit) * usual[:, :-1] / (1 - totals[-1])
        clicks = torch.logaddexp(named, pad(unnamed + mistakes.log(), (0, 1), value=-50))
        typical = self.typicality + weights[6]
        looks = torch.cat([self.looks + logsigmoid(typical), logsigmoid(-typical)], 1)
        return looks + clicks - usual.log()


def fit(cases: Cases, scores: Scores, prior: np.ndarray, classes: int) -> Trust:
    rows = np.flatnonzero(~cases.described)
    if not len(rows):
        return Trust(_USUAL.numpy(), 0.0, np.append(prior, 1))
    rows = rows[:: len(rows) // _MOST_IMAGES + 1]
    typicality, base = float(scores.typicality[rows].mean()), torch.tensor(prior, dtype=torch.float32)
    witnesses = _Witnesses(cases[rows], Scores(*(field[rows] for field in scores)), classes, typicality)

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        weights = torch.tensor(values, dtype=torch.float32, requires_grad=True)
        likelihood = witnesses.joint(weights, witnesses.totals(weights, base)).logsumexp(1).double().sum()
        value = (0.3 * (weights - _USUAL).square().sum() - likelihood) / len(rows)
        return value.item(), torch.autograd.grad(value, weights)[0].double().numpy()

    best = optimize.minimize(loss, _USUAL.numpy(), jac=True, method="L-BFGS-B", options={"maxiter": 40}).x
    weights = torch.tensor(best, dtype=torch.float32)
    return Trust(weights.numpy(), typicality, witnesses.totals(weights, base).numpy())


def probabilities(cases: Cases, scores: Scores, trust: Trust, classes: int) -> np.ndarray:
    """Of each of the candidates in `scores`. What a row lacks of 1 is the probability of junk."""
    witnesses = _Witnesses(cases, scores, classes, trust.typicality)
    joint = witnesses.joint(torch.tensor(trust.weights), torch.tensor(trust.totals))
    return joint.softmax(1)[:, :-1].numpy()
