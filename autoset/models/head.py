"""A linear softmax over a backbone's features."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from autoset.arrays import geometry
from autoset.models.backbones.backbone import DEVICE
from autoset.models.examples import Examples

PENALTIES = 0.3, 0.03, 0.003
"""On the squared distance of the weights from their start, against the loss summed over the images."""
SHRINKAGE = 1.0
LEAD = 6.0
"""The logit of old neurons on their own classes' images. Unit features have lost the true scale."""
_STEPS, _STEPS_FROM_NEAR = 20, 12
_CHUNK = 4096


class Head(NamedTuple):
    weight: Tensor
    """(classes, features)"""
    bias: Tensor

    def logits(self, features: Tensor) -> Tensor:
        return features @ self.weight.T + self.bias

    def probabilities(self, features: Tensor) -> Tensor:
        return self.logits(features).softmax(-1)


class Fit(NamedTuple):
    held_out: Head
    """Has not learned from the validation images, so it can be judged on them."""
    final: Head


def fit(train: Examples, validation: Examples, classes: int, old: Tensor | None = None) -> Fit:
    """Classes count equally. Validation chooses the penalty and the temperature.

    `old` is (classes, features): the neurons to start from and stay near, and zeros for a class without one.
    """
    mean, means = train.features.mean(0), train.sums(classes) / train.counts(classes).clamp(min=1)[:, None]
    within = train.features - means[train.labels]
    whitening = torch.from_numpy(geometry.whitening((within.T @ within).numpy(), len(train), SHRINKAGE))
    whitening /= ((train.features - mean) @ whitening).square().sum(1).mean().sqrt().clamp(min=1e-12)
    start = torch.zeros_like(means)
    if old is not None and (known := old.any(1)).any():
        start = old * LEAD / ((means - mean) * old).sum(1)[known].mean().abs().clamp(min=1e-6)

    def solve(examples: Examples, penalty: float, near: Head | None) -> Head:
        centred = examples.features - mean
        return _minimise(centred @ whitening, centred, start, examples.labels, penalty, near)

    def finished(change: Head) -> Head:
        weight = start + change.weight @ whitening.T
        return Head(weight, change.bias - weight @ mean)

    def surprise(logits: Tensor) -> float:
        # As if one label were wrong: a small split without mistakes must not lead to certainty.
        return float(cross_entropy(logits, validation.labels, label_smoothing=1 / (len(validation) + 1)))

    changes, change = {}, None
    for penalty in PENALTIES:
        changes[penalty] = change = solve(train, penalty, change)
    _, penalty, sharpness = min(
        (surprise(logits * sharpness), penalty, sharpness)
        for penalty, change in changes.items()
        for logits in [finished(change).logits(validation.features)]
        for sharpness in (2 ** (step / 4) for step in range(-8, 17))
    )
    chosen = map(finished, (changes[penalty], solve(train + validation, penalty, changes[penalty])))
    return Fit(*(Head(head.weight * sharpness, head.bias * sharpness) for head in chosen))


def _minimise(
    points: Tensor, centred: Tensor, start: Tensor, labels: Tensor, penalty: float, near: Head | None
) -> Head:
    """The head over whitened `points` to add to the logits that `start` gives.

    From the solution of a `near` problem, it takes far fewer steps.
    """
    points, centred, start, labels = (part.to(DEVICE) for part in (points, centred, start, labels))
    counts, reused = labels.bincount(minlength=len(start)), bool(start.any())
    importance = len(labels) / len(start) / counts.clamp(min=1)
    # A point's coordinates are far below 1. A smaller input for the biases, too, speeds the search.
    unit, steps = points.shape[1] ** -0.25, _STEPS_FROM_NEAR if near else _STEPS
    first = (near.weight, near.bias / unit) if near else (torch.zeros_like(start), torch.zeros(len(start)))
    change, bias = (part.to(DEVICE, copy=True).requires_grad_() for part in first)
    optimiser = torch.optim.LBFGS(
        [change, bias], max_iter=steps, history_size=10, line_search_fn="strong_wolfe"
    )

    def objective() -> Tensor:
        optimiser.zero_grad()
        total = penalty / 2 * (change.square().sum() + bias.square().sum())
        total.backward()
        for rows in (slice(row, row + _CHUNK) for row in range(0, len(labels), _CHUNK)):
            logits = points[rows] @ change.T + unit * bias + (centred[rows] @ start.T if reused else 0)
            loss = cross_entropy(logits, labels[rows], importance, reduction="sum")
            loss.backward()
            total = total + loss
        return total.detach()

    optimiser.step(objective)
    return Head(change.detach().cpu(), unit * bias.detach().cpu())
