"""Are explanations faithful? Remove the attributes that they name, and see how far the winner's lead falls.

    python benchmarks/explanations.py SET DATASET [--size N]

SET has unseen.txt and attributes.csv, and DATASET is its build. The default zero-shot method explains the
dataset's test split and its images of unseen classes. Attributes are removed from an image's features by
detectors that are fitted here on the training images, and that the explanations never see: the features move,
in the way that features vary with those attributes, until the detectors read the training images' mean.
"""

from pathlib import Path

import pandas as pd
import torch
import typer
from torch import Tensor
from torch.nn.functional import normalize

from autoset.config import load
from autoset.prediction.attributes import Attributes
from autoset.zsl import sources
from autoset.zsl.protocol import evaluate
from autoset.zsl.run import Run

DRAWS = 3


class Eraser:
    def __init__(self, features: Tensor, attributes: Tensor) -> None:
        self.mean = features.mean(0)
        centred = features - self.mean
        scatter = centred.T @ centred
        self.patterns = centred.T @ (attributes - attributes.mean(0))
        self.detectors = torch.linalg.solve(
            scatter + scatter.diag().mean() * torch.eye(len(scatter)), self.patterns
        )

    def without(self, features: Tensor, named: list[int]) -> Tensor:
        patterns, detectors = self.patterns[:, named], self.detectors[:, named]
        amounts = torch.linalg.pinv(detectors.T @ patterns, rtol=1e-3) @ (
            detectors.T @ (features - self.mean)
        )
        return features - patterns @ amounts


def main(labelled_set: Path, dataset: Path, size: int = 224) -> None:
    config = load(settings={"backbone.size": size})
    data = sources.read(
        dataset, config, unseen=labelled_set / "unseen.txt", semantics=labelled_set / "attributes.csv"
    )
    result, values, features = evaluate(data, config.zsl), data.semantics.vectors, data.test.features
    run = Run(data.classes, data.semantics, result.method, result.calibration, data.backbone)
    attributes = Attributes(list(data.semantics.attributes or []), values, data.seen)
    probabilities = run.probabilities(features)
    pairs, named = probabilities.topk(2).indices, attributes.decisive(probabilities)
    eraser = Eraser(data.train.features, values[data.train.labels])

    def leads(removed: list[list[int]]) -> Tensor:
        changed = torch.stack([eraser.without(*image) for image in zip(features, removed, strict=True)])
        logits = run.probabilities(normalize(changed)).clamp(min=1e-38).log().gather(1, pairs)
        return logits[:, 0] - logits[:, 1]

    def as_many(priorities: Tensor) -> list[list[int]]:
        return [row.topk(len(own)).indices.tolist() for row, own in zip(priorities, named, strict=True)]

    torch.manual_seed(0)
    gaps = values[pairs[:, 0]] - values[pairs[:, 1]]
    favours = (gaps > 0) & (values[pairs[:, 0]] > values.mean(0))
    after = {
        "none": leads([[]] * len(named))[None],
        "named": leads(named)[None],
        "random": torch.stack([leads(as_many(torch.rand_like(gaps))) for _ in range(DRAWS)]),
        "random, of the winner's": torch.stack(
            [leads(as_many(torch.rand_like(gaps) + favours)) for _ in range(DRAWS)]
        ),
        "largest gaps in the table": leads(as_many(gaps * favours))[None],
    }
    table = {
        removed: {
            "lead": float(lead.mean()),
            "standard error of the fall": float((after["none"] - lead).mean(0).std() / len(named) ** 0.5),
            "runner-up wins, %": 100 * float((lead < 0).float().mean()),
            "named lowers it more, %": 100 * float((after["named"] < lead).float().mean()),
        }
        for removed, lead in after.items()
    }
    print(f"{len(named):,} images, {sum(map(bool, named)):,} with named attributes")
    print(pd.DataFrame(table).T.round(2).to_string())
    print(*attributes.sentences(probabilities[:3], data.classes), sep="\n")


if __name__ == "__main__":
    typer.run(main)
