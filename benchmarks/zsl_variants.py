"""What the default method's gate is worth, and whether another method would add to it.

    python benchmarks/zsl_variants.py SET [--seed N]

SET is in the xlsa17 layout. Every figure is on its validation classes: no test image is scored.
"""

from pathlib import Path

import pandas as pd
import torch
import typer
from torch import Tensor

from autoset.config import load
from autoset.models.seeding import seeded_device
from autoset.models.zsl import lookup
from autoset.models.zsl.problem import ZslProblem, folds
from autoset.zsl import sources
from autoset.zsl.metrics import Outcomes

PARTNERS = "gmmn", "ale"
"""A generator of features, and an embedding."""


def main(benchmark: Path, seed: int = 0) -> None:
    config = load(None, {"zsl.seed": seed, "zsl.device": "cpu"})
    data = sources.read(benchmark, config)
    with seeded_device(config.zsl):
        problem, test = next(
            folds(ZslProblem(data.train, data.semantics.vectors, data.seen), 1, 0, data.validation)
        )

        def scores(name: str) -> Tensor:
            method = lookup(name)(config.zsl, problem.shape)
            list(method.fit(problem))
            method.place(problem.semantics)
            return method.scores(test.features)

        default = scores("default")
        # The gate adds one number to all the scores of a group, so a softmax within each removes it.
        groups = default.tensor_split([problem.seen], 1)
        variants = {
            "default": default,
            "without its gate": torch.cat([group.log_softmax(1) for group in groups], 1),
        }
        for name in PARTNERS:
            partner = scores(name)
            variants[f"with {name}"] = default / default.std(1).mean() + partner / partner.std(1).mean()
    outcomes = {name: Outcomes.of(scored, test, problem.seen) for name, scored in variants.items()}
    table = pd.DataFrame({name: found.measures(found.best_offset()) for name, found in outcomes.items()})
    print(table.T.round(1).to_string())


if __name__ == "__main__":
    typer.run(main)
