"""Fitting a linear layer to a backbone's features."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from autoset.arrays import geometry
from autoset.models.backbones.backbone import DEVICE
from autoset.models.examples import Examples
from autoset.models.final import Head

PENALTIES = 0.3, 0.03, 0.003
"""On the squared distance of the weights from their start, against the loss summed over the images."""
SHRINKAGE = 1.0
LEAD = 6.0
"""The logit of old neurons on their own classes' images. Unit features have lost the true scale."""
_STEPS, _STEPS_FROM_NEAR = 20, 12
_CHUNK = 4096


class Fit(NamedTuple):
    held_out: Head
    """Has not learned from the validation images, so it can be judged on them."""
    final: Head


def whitener(train: Examples, classes: int) -> tuple[Tensor, Tensor]:
    """The mean, and the matrix that evens out the spread within classes and leaves lengths of about 1."""
    mean, within = train.features.mean(0), train.features - _means(train, classes)[train.labels]
    whitening = torch.from_numpy(geometry.whitening((within.T @ within).numpy(), len(train), SHRINKAGE))
    return mean, whitening / ((train.features - mean) @ whitening).square().sum(1).mean().sqrt().clamp(
        min=1e-12
    )


def fit(train: Examples, validation: Examples, classes: int, old: Tensor | None = None) -> Fit:
    """A softmax, in which classes count equally. Validation chooses the penalty and the temperature.

    `old` is (classes, features): the neurons to start from and stay near, and zeros for a class without one.
    """
    (mean, whitening), means = whitener(train, classes), _means(train, classes)
    start = torch.zeros_like(means)
    if old is not None and (known := old.any(1)).any():
        start = old * LEAD / ((means - mean) * old).sum(1)[known].mean().abs().clamp(min=1e-6)

    def solve(examples: Examples, penalty: float, near: Head | None) -> Head:
        centred, labels = examples.features - mean, examples.labels.to(DEVICE)
        importance = len(labels) / classes / labels.bincount(minlength=classes).clamp(min=1)

        def loss(logits: Tensor, rows: slice) -> Tensor:
            if old is not None:
                logits = logits + centred[rows].to(DEVICE) @ start.to(DEVICE).T
            return cross_entropy(logits, labels[rows], importance, reduction="sum")

        return _minimise(centred @ whitening, classes, loss, penalty, near)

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


def fit_several(examples: Examples, shown: Tensor, validates: Tensor) -> Fit:
    """A sigmoid for each class, from the (images, classes) truths `shown`. Validation chooses the penalty."""
    mean, whitening = whitener(examples[~validates], shown.shape[1])
    points, shown = (examples.features - mean) @ whitening, shown.float()
    prior = ((shown[~validates].sum(0) + 1) / ((~validates).sum() + 2)).logit()

    def solve(chosen: Tensor, penalty: float, near: Head | None) -> Head:
        targets, start = shown[chosen].to(DEVICE), prior.to(DEVICE)

        def loss(logits: Tensor, rows: slice) -> Tensor:
            return binary_cross_entropy_with_logits(logits + start, targets[rows], reduction="sum")

        return _minimise(points[chosen], len(prior), loss, penalty, near)

    def finished(change: Head) -> Head:
        weight = change.weight @ whitening.T
        return Head(weight, change.bias + prior - weight @ mean)

    def surprise(penalty: float) -> float:
        logits = finished(changes[penalty]).logits(examples.features[validates])
        return float(binary_cross_entropy_with_logits(logits, shown[validates]))

    changes, change = {}, None
    for penalty in PENALTIES:
        changes[penalty] = change = solve(~validates, penalty, change)
    best = min(changes, key=surprise)
    return Fit(finished(changes[best]), finished(solve(torch.ones_like(validates), best, changes[best])))


def _means(examples: Examples, classes: int) -> Tensor:
    return examples.sums(classes) / examples.counts(classes).clamp(min=1)[:, None]


def _minimise(
    points: Tensor, classes: int, loss: Callable[[Tensor, slice], Tensor], penalty: float, near: Head | None
) -> Head:
    """The head over whitened `points` with the least `loss`, which takes the logits of some of the rows.

    From the solution of a `near` problem, it takes far fewer steps.
    """
    points, zeros = points.to(DEVICE), torch.zeros(classes, points.shape[1])
    # A point's coordinates are far below 1. A smaller input for the biases, too, speeds the search.
    unit, steps = points.shape[1] ** -0.25, _STEPS_FROM_NEAR if near else _STEPS
    first = (near.weight, near.bias / unit) if near else (zeros, torch.zeros(classes))
    change, bias = (part.to(DEVICE, copy=True).requires_grad_() for part in first)
    optimiser = torch.optim.LBFGS(
        [change, bias], max_iter=steps, history_size=10, line_search_fn="strong_wolfe"
    )

    def objective() -> Tensor:
        optimiser.zero_grad()
        total = penalty / 2 * (change.square().sum() + bias.square().sum())
        total.backward()
        for rows in (slice(row, row + _CHUNK) for row in range(0, len(points), _CHUNK)):
            (part := loss(points[rows] @ change.T + unit * bias, rows)).backward()
            total = total + part
        return total.detach()

    optimiser.step(objective)
    return Head(change.detach().cpu(), unit * bias.detach().cpu())
