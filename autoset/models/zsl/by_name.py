"""The default method for classes that are known by words, with a vision-language model's cues added.

An image's features are the backbone's, followed by that model's. The class vectors are that model's too, so
a cosine between the two compares a photo with a name. The model is slow and sees only some training images.
The others have zeros in its place, and teach through the backbone alone.
"""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from autoset.errors import UserError
from autoset.models.examples import Examples
from autoset.models.zsl.default import Default, Views
from autoset.models.zsl.problem import ZslProblem, folds
from autoset.models.zsl.view import Evidence

SHARPNESS = 100.0
"""Turns cosines between photos and names into logits. Such models are trained to about this scale."""


class NamedViews(Views):
    shown: Tensor
    labels: Tensor
    names: Tensor
    typical: Tensor
    hubness: Tensor

    def __init__(self, seen: int, width: int, has_shots: bool) -> None:
        """`width` is that of the vision-language model's features."""
        super().__init__(seen)
        self.width, self.has_shots = width, has_shots

    def fit(self, train: Examples, exemplars: int) -> None:
        super().fit(replace(train, features=train.features[:, : -self.width]), exemplars)
        shown = train[_was_shown(train, self.width) & (train.labels < self.seen)]
        self.shown, self.labels = shown.features[:, -self.width :], shown.labels

    def place(self, semantics: Tensor) -> None:
        super().place(semantics)
        # Names differ in how well they match their own photos, and in how many others they attract.
        cosines = self.shown @ semantics.T
        own = self.labels[:, None] == torch.arange(len(semantics))
        self.names, self.typical = semantics, (cosines * own).sum(0) / own.sum(0).clamp(min=1)
        self.hubness = cosines.masked_fill(own, -1).topk(1 + len(cosines) // 50, dim=0).values.mean(0)

    def forward(self, features: Tensor) -> Evidence:
        looks = super().forward(features[:, : -self.width])
        cosines = features[:, -self.width :] @ self.names.T
        cues = torch.stack([cosines, self.hubness.expand_as(cosines), self.typical.expand_as(cosines)], -1)
        seen, unseen = cues[:, : self.seen], cues[:, self.seen :, :2]
        # The model's own log-odds that the class is unseen.
        for_seen, for_unseen = ((SHARPNESS * group[..., 0]).logsumexp(1) for group in (seen, unseen))
        return Evidence(
            torch.cat([looks.seen, seen], -1),
            # Prototypes that come from words alone add only noise to the model's opinion.
            torch.cat([looks.unseen, unseen], -1) if self.has_shots else unseen,
            torch.cat([looks.image, (for_unseen - for_seen)[:, None]], -1),
        )


class ByName(Default):
    most_lost = 3.0

    def new_views(self, seen: int) -> Views:
        return NamedViews(seen, self.shape.semantics, self.config.shots > 0)

    def _weigh(self, evidence: Evidence) -> tuple[Tensor, Tensor, Tensor]:
        """Without the last cue, the best unseen class's share: it is high whenever those classes are few."""
        seen, unseen, cues = super()._weigh(evidence)
        return seen, unseen, cues[..., :-1]

    @staticmethod
    def split(
        problem: ZslProblem, count: int, shots: int, first: Tensor | None = None
    ) -> Iterator[tuple[ZslProblem, Examples]]:
        """Only images that the vision-language model saw can test. The others always train."""
        width = problem.semantics.shape[1]
        shown = _was_shown(problem.train, width)
        lengths = problem.train.features[shown, -width:].norm(dim=1)
        if problem.shape.features <= width or (lengths - 1).abs().max() > 0.01:
            raise UserError("Only `zsl train` on a dataset's photos and words goes by name. Use `default`.")
        rest = problem.train[~shown]
        # With the classes' numbers as their semantics, each fold tells how it has reordered them.
        numbered = ZslProblem(problem.train[shown], torch.arange(problem.seen), problem.seen)
        for fold, test in folds(numbered, count, shots, first):
            others = replace(rest, labels=fold.semantics.argsort()[rest.labels])
            train = fold.train + others[others.labels < fold.seen]
            yield ZslProblem(train, problem.semantics[fold.semantics], fold.seen), test


def _was_shown(examples: Examples, width: int) -> Tensor:
    return examples.features[:, -width:].any(1)
