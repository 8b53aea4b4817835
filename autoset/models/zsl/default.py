"""autoset's own method: closed-form evidence, weighed as pseudo-unseen folds of the seen classes advise.

P(class) = P(its group) * P(class | group). All three factors are logistic in the cues of `view.py`.
Their few dozen weights are fitted on folds where seen classes play unseen, so the gate learns what an
image of a class without training images really looks like, and no features need to be generated.
"""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from autoset.config.zsl import ZslConfig
from autoset.models.examples import Examples
from autoset.models.zsl.method import Fitted, Method
from autoset.models.zsl.problem import Shape, ZslProblem
from autoset.models.zsl.projection import Root
from autoset.models.zsl.view import Evidence, View

SHRINKAGES = 0.5, 5.0
"""Strong whitening tells seen classes apart; weak whitening carries over better to unseen ones."""
FOLD_IMAGES = 1000
"""Most test images of one fold: plenty for so few weights."""


class Views(Fitted):
    def __init__(self, seen: int) -> None:
        super().__init__()
        self.seen, self.root = seen, Root()
        self.members = [View(seen, shrinkage) for shrinkage in SHRINKAGES]
        self.saved = nn.ModuleList(self.members)

    def fit(self, train: Examples, exemplars: int) -> None:
        train = Examples(self.root.fit(train.features)(train.features), train.labels)
        seen = train[train.labels < self.seen]
        means = seen.sums(self.seen) / seen.counts()[:, None]
        within = seen.features - means[seen.labels]
        covariance = within.T @ within / len(within)
        for view in self.members:
            view.fit(train, means.mean(0), covariance, exemplars)

    def place(self, semantics: Tensor) -> None:
        for view in self.members:
            view.place(semantics)

    def forward(self, features: Tensor) -> Evidence:
        features = self.root(features)
        parts = zip(*(view(features) for view in self.members), strict=True)
        return Evidence(*(torch.cat(cues, -1) for cues in parts))


class Default(Method):
    folds = 3
    seen_weights: Tensor
    unseen_weights: Tensor
    gate_weights: Tensor

    def __init__(self, config: ZslConfig, shape: Shape) -> None:
        super().__init__(config, shape)
        self.views = self.new_views(shape.seen)

    def new_views(self, seen: int) -> Views:
        return Views(seen)

    def fit(self, problem: ZslProblem) -> Iterator[int]:
        settings = self.config.default
        by_fold, truths, importances = [], [], []
        for fold, test in self.split(problem, settings.folds, self.config.shots):
            views, test = self.new_views(fold.seen), test.at_most(max(FOLD_IMAGES, 2 * problem.seen))
            views.fit(fold.train, settings.exemplars // 2)  # Far quicker, and no worse weights.
            views.place(fold.semantics)
            by_fold.append(views(test.features))
            truths.append(test.labels)
            importances.append(test.weights(fold.seen).float())
        evidence = Evidence(*map(torch.cat, zip(*by_fold, strict=True)))
        labels, weights, seen = torch.cat(truths), torch.cat(importances), evidence.seen.shape[1]
        unseen = labels >= seen
        # The evidence about unseen classes grows with the classes held out, more than with their images.
        held_out = min(problem.seen, settings.folds * evidence.unseen.shape[1])
        self.seen_weights = _logistic(evidence.seen[~unseen], labels[~unseen], weights[~unseen], 1e-3)
        self.unseen_weights = _logistic(
            evidence.unseen[unseen], labels[unseen] - seen, weights[unseen], 0.15 / held_out
        )
        self.gate_weights = _logistic(self._weigh(evidence)[2], unseen.long(), weights, 0.025 / held_out)
        self.views.fit(problem.train, settings.exemplars)
        yield 1

    def place(self, semantics: Tensor) -> None:
        self.views.place(semantics)

    def forward(self, features: Tensor) -> Tensor:
        seen, unseen, cues = self._weigh(self.views(features))
        gate = (cues @ self.gate_weights).log_softmax(1)
        return torch.cat([seen + gate[:, :1], unseen + gate[:, 1:]], 1)

    def _weigh(self, evidence: Evidence) -> tuple[Tensor, Tensor, Tensor]:
        """Log-probabilities within each group, and the gate's cues: those of each group's likely classes."""
        seen = (evidence.seen @ self.seen_weights).log_softmax(1)
        unseen = (evidence.unseen @ self.unseen_weights).log_softmax(1)
        cues = [torch.ones(len(seen), 1), evidence.image]
        for group, group_cues in (seen, evidence.seen), (unseen, evidence.unseen):
            cues += [torch.einsum("ic,ick->ik", group.exp(), group_cues), group.amax(1, keepdim=True)]
        for_unseen = torch.cat(cues, 1) / 2
        return seen, unseen, torch.stack([-for_unseen, for_unseen], 1)


def _logistic(cues: Tensor, choices: Tensor, weights: Tensor, penalty: float) -> Tensor:
    """The w under which softmax(cues @ w) best predicts `choices`. `cues` is (images, options, cues)."""
    cues = cues - cues.mean((0, 1))
    spreads = cues.square().mean((0, 1)).sqrt() + 1e-4
    cues /= spreads
    solution = torch.zeros(len(spreads), requires_grad=True)
    optimiser = torch.optim.LBFGS([solution], max_iter=40, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimiser.zero_grad()
        losses = cross_entropy(cues @ solution, choices, reduction="none")
        loss = losses @ weights / weights.sum() + penalty * solution.square().sum()
        loss.backward()
        return loss.detach()

    optimiser.step(objective)
    return solution.detach() / spreads
