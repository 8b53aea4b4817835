"""Which attributes of an image set its class apart from the runner-up."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

NAMED = 3
RIDGE = 0.3
"""In mean variances of the classes' attributes."""


@dataclass(frozen=True)
class Attributes:
    names: Sequence[str]
    values: Tensor
    """(classes, attributes)"""
    seen: int
    """How many of the first classes had training images."""

    def evidence(self, probabilities: Tensor) -> Tensor:
        """(images, attributes): how far each image raises the classes that have an attribute above the rest.

        It is the ridge regression of the classes' log-probabilities on their attributes, so it asks only the
        classifier itself, whichever kind it is. Seen and unseen classes each get their own intercept.
        """
        scores, values = (
            torch.cat([group - group.mean(0) for group in rows.double().tensor_split([self.seen])])
            for rows in (probabilities.clamp(min=1e-38).log().T, self.values)
        )
        left, strengths, right = torch.linalg.svd(values, full_matrices=False)
        shrunk = strengths / (strengths**2 + RIDGE * strengths.square().mean() + 1e-12)
        return (scores.T @ left * shrunk @ right).float()

    def decisive(self, probabilities: Tensor) -> list[list[int]]:
        """For each image, the attributes that it shows and that add most to the winner's lead, most first."""
        winner, runner_up = probabilities.topk(2).indices.T
        lead = (self.values[winner] - self.values[runner_up]).relu()
        typical = self.values[winner] > self.values.mean(0)
        best = (self.evidence(probabilities) * lead * typical).topk(min(NAMED, len(self.names)))
        return [row[shares > 0].tolist() for shares, row in zip(*best, strict=True)]

    def sentences(self, scores: Tensor | np.ndarray, classes: Sequence[str]) -> list[str]:
        probabilities = torch.as_tensor(scores)
        sentences, pairs = [], probabilities.topk(2).indices.tolist()
        for (winner, runner_up), named in zip(pairs, self.decisive(probabilities), strict=True):
            *first, last = [_in_words(self.names[number]) for number in named] or [""]
            listed = f"{', '.join(first)} and {last}" if first else last
            reason = (
                f"because it shows {listed}" if named else "but no attribute that it shows sets them apart"
            )
            sentences.append(f"This is {classes[winner]} rather than {classes[runner_up]}, {reason}.")
        return sentences


def _in_words(column: str) -> str:
    """A column such as has_sleeve::long, as "sleeve (long)"."""
    name, _, value = re.sub(r"^(has|is)[_ ]", "", column).replace("_", " ").partition("::")
    return f"{name} ({value})" if value else name
