"""The one protocol for all methods: choose on validation classes, train on all seen ones, test once."""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from autoset import progress
from autoset.config.zsl import ZslConfig
from autoset.errors import UserError
from autoset.models.examples import Examples
from autoset.models.seeding import seeded_device
from autoset.models.zsl import lookup
from autoset.models.zsl.default import Default
from autoset.models.zsl.method import Method
from autoset.models.zsl.problem import ZslProblem, take_shots
from autoset.zsl import chance
from autoset.zsl.data import ZslData
from autoset.zsl.metrics import Outcomes

ENOUGH_CLASSES = 20
"""Validation classes after which a further fold, which costs a whole training, is not worth its time."""

Scored = tuple[Tensor, Examples, int]
"""Scores, the test images that they are for, and the number of seen classes."""


@dataclass(frozen=True)
class Calibration:
    """What validation decides."""

    epochs: int
    offset: float
    """Subtracted from the scores of seen classes."""
    temperature: float
    """Divides the scores to make their softmax a probability."""

    def logits(self, scores: Tensor, seen: int) -> Tensor:
        return torch.cat([scores[:, :seen] - self.offset, scores[:, seen:]], 1) / self.temperature


@dataclass(frozen=True)
class Result:
    method: Method
    calibration: Calibration
    metrics: dict[str, Any]


def evaluate(data: ZslData, config: ZslConfig) -> Result:
    """Train `config.method` on `data` and score it."""
    started = time.process_time()
    with seeded_device(config) as device:
        problem = ZslProblem(data.train.to(device), data.semantics.vectors.to(device), data.seen)
        problem, test = take_shots(problem, data.test.to(device), config.shots)
        if config.shots and len(test) == len(data.test):
            raise UserError(
                "zsl.shots needs test images of unseen classes, two or more of each. Pass --test."
            )
        if lookup(config.method).transductive:
            given = data.unlabelled
            problem = replace(
                problem, unlabelled=_pool(test, problem, config) if given is None else given.to(device)
            )
        first = None if data.validation is None else data.validation.to(device)
        calibration, validation = validate(problem, config, first)
        method = next(
            method for epoch, method in _train(problem, config, "train") if epoch == calibration.epochs
        )
        method.place(problem.semantics)
        outcomes = Outcomes.of(_scores(method, test), test, problem.seen)
    metrics = {
        **outcomes.measures(calibration.offset),
        "method": config.method,
        "seed": config.seed,
        "transductive": method.transductive,
        "epochs": calibration.epochs,
        "validation": validation,
        "counts": {"train": len(problem.train), "test": len(test), **data.counts},
        "cpu_seconds": round(time.process_time() - started, 1),
        "curve": outcomes.curve(),
    }
    return Result(method, calibration, metrics)


def validate(
    problem: ZslProblem, config: ZslConfig, first: Tensor | None
) -> tuple[Calibration, dict[str, float | None]]:
    """The calibration with the best H when some seen classes play unseen, and its measures there."""
    kind = lookup(config.method)
    checkpoints: dict[int, list[Scored]] = defaultdict(list)
    validated = 0
    for fold, test in kind.split(problem, config.folds or kind.folds, config.shots, first):
        if kind.transductive:
            fold = replace(fold, unlabelled=_pool(test, fold, config))
        for epoch, method in _train(fold, config, "validate"):
            if epoch in {
                ceil(method.epochs * (n + 1) / config.checkpoints) for n in range(config.checkpoints)
            }:
                method.place(fold.semantics)
                checkpoints[epoch].append((_scores(method, test), test, fold.seen))
        validated += len(fold.semantics) - fold.seen
        if config.folds is None and validated >= ENOUGH_CLASSES:
            break
    candidates = []
    for epoch, scored in checkpoints.items():
        outcomes = Outcomes.pooled([Outcomes.of(*fold) for fold in scored])
        offset = outcomes.best_offset(kind.most_lost) if config.calibrate else 0.0
        candidates.append((Calibration(epoch, offset, 1.0), outcomes.measures(offset)))
    # An easy fold gives every epoch 100, and then the last is the safest.
    calibration, measures = max(reversed(candidates), key=lambda candidate: candidate[1]["H"] or 0)
    scored = checkpoints[calibration.epochs]
    calibration = _with_temperature(calibration, scored)
    # A published method is only warned of, so that its figures stay comparable.
    if chance.is_all_luck(scored) and config.calibrate and issubclass(kind, Default):
        calibration = replace(calibration, offset=chance.NEVER)
        measures = Outcomes.pooled([Outcomes.of(*fold) for fold in scored]).measures(chance.NEVER)
    return calibration, measures


def _train(problem: ZslProblem, config: ZslConfig, title: str) -> Iterator[tuple[int, Method]]:
    method = lookup(config.method)(config, problem.shape)
    with progress.bar(title, method.epochs, "epochs") as advance:
        for epoch in method.fit(problem):
            advance(1)
            yield epoch, method


def _pool(test: Examples, problem: ZslProblem, config: ZslConfig) -> Tensor:
    """The test images that a transductive method may look at."""
    if not (test.labels >= problem.seen).any():
        raise UserError(f"{config.method} needs images of the unseen classes. Pass --unlabelled or --test.")
    return test.features if config.unlabelled == "all" else test.features[test.labels >= problem.seen]


def _scores(method: Method, test: Examples) -> Tensor:
    scores = method.scores(test.features)
    if not scores.isfinite().all():
        raise UserError(f"Training {method.config.method} diverged. Lower its rate; see `autoset config`.")
    return scores


def _with_temperature(calibration: Calibration, scored: list[Scored]) -> Calibration:
    def surprise(candidate: Calibration) -> float:
        total = 0.0
        for scores, test, seen in scored:
            # As if one label were wrong: a small fold without mistakes must not lead to certainty.
            logits, doubt = candidate.logits(scores, seen).double(), 1 / len(test)
            losses = cross_entropy(logits, test.labels, reduction="none", label_smoothing=doubt)
            total += float(losses @ test.weights(seen))
        return total

    return min((replace(calibration, temperature=2 ** (step / 4)) for step in range(-32, 25)), key=surprise)
