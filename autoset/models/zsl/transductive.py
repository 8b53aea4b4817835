"""The default method, corrected by the clusters in unlabelled images of any class."""

from collections.abc import Iterator
from math import ceil

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from autoset.models.zsl.default import Default
from autoset.models.zsl.method import CHUNK
from autoset.models.zsl.problem import ZslProblem
from autoset.models.zsl.projection import TINY

POOL = 20_000
"""Most unlabelled images used: each is compared with all the others."""
ROUNDS = 20
NEIGHBOURS = 10
NEIGHBOUR_WEIGHT = 3.0
CENTRE_WEIGHT = 30.0
PROTOTYPE_WORTH = 2.0
"""For how many images a predicted prototype counts in its class's centre."""
BALANCE = 0.8
"""How far unseen classes are pushed towards equal sizes, from 0 to 1."""


class Transductive(Default):
    """Mean-field inference: an image's class should also suit its neighbours and the class's centre."""

    unlabelled: Tensor
    points: Tensor
    beliefs: Tensor
    centres: Tensor
    bias: Tensor
    transductive = True

    def fit(self, problem: ZslProblem) -> Iterator[int]:
        assert problem.unlabelled is not None
        self.unlabelled = problem.unlabelled[:: ceil(len(problem.unlabelled) / POOL)]
        return super().fit(problem)

    def place(self, semantics: Tensor) -> None:
        super().place(semantics)
        view = self.views.members[-1]
        prior = torch.cat([Default.forward(self, chunk) for chunk in self.unlabelled.split(CHUNK)])
        self.points = points = self._points(self.unlabelled)
        # An image's nearest neighbour is itself, and its own belief is no evidence.
        neighbours = torch.cat([self._neighbours(chunk) for chunk in points.split(CHUNK)])[:, 1:]
        to_seen = points @ normalize(view.means).T
        self._believe(prior)
        for _ in range(ROUNDS):
            shares = self.beliefs[:, self.seen :]
            sums = shares.T @ points + PROTOTYPE_WORTH * view.prototypes
            # The cosine to each centre, with the image's own share in it taken out.
            products = points @ sums.T
            lengths = (sums.square().sum(1) - 2 * shares * products + shares**2).clamp(min=TINY).sqrt()
            cosines = torch.cat([to_seen, (products - shares) / lengths], 1)
            self._believe(self._combine(prior, neighbours, cosines))
        self.centres = normalize(torch.cat([view.means, sums]))

    def forward(self, features: Tensor) -> Tensor:
        points = self._points(features)
        scores = self._combine(super().forward(features), self._neighbours(points), points @ self.centres.T)
        return self._balanced(scores).log_softmax(1)

    def _points(self, features: Tensor) -> Tensor:
        return self.views.members[-1].whiten(self.views.root(features))[0]

    def _neighbours(self, points: Tensor) -> Tensor:
        return (points @ self.points.T).topk(min(NEIGHBOURS + 1, len(self.points))).indices

    def _combine(self, prior: Tensor, neighbours: Tensor, cosines: Tensor) -> Tensor:
        votes = embedding_bag(neighbours, self.beliefs, mode="mean")
        return prior + NEIGHBOUR_WEIGHT * votes + CENTRE_WEIGHT * cosines

    def _believe(self, scores: Tensor) -> None:
        """Find the bias that stops a few unseen classes from taking all, and the beliefs under it."""
        self.bias = torch.zeros(scores.shape[1] - self.seen)
        for _ in range(10):
            sizes = self._balanced(scores).softmax(1)[:, self.seen :].sum(0) + 1e-3
            self.bias = BALANCE * (self.bias - (sizes / sizes.mean()).log())
        self.beliefs = self._balanced(scores).softmax(1)

    def _balanced(self, scores: Tensor) -> Tensor:
        """Apply the bias among the unseen classes, leaving their total as it was."""
        seen, unseen = scores.tensor_split([self.seen], 1)
        return torch.cat([seen, (unseen + self.bias).log_softmax(1) + unseen.logsumexp(1, keepdim=True)], 1)
