"""What starting from an ImageNet backbone's output neurons gives, at one or two images a class.

    python benchmarks/reuse.py SET [--model NAME] [--size N] [--draws N]

SET has classes.txt and test.tar, which holds <class>/<image> photos. Each draw takes two photos of each
class to learn from, and tests on the others.
"""

from pathlib import Path

import pandas as pd
import torch
import typer

from autoset.config import load
from autoset.features import extract
from autoset.inputs.classes import ClassSpec
from autoset.inputs.images import load_all
from autoset.models import head, neurons
from autoset.models.examples import Examples


def main(labelled_set: Path, model: str = "microsoft/resnet-50", size: int = 128, draws: int = 4) -> None:
    config = load(None, {"backbone.model": model, "backbone.size": size})
    names = (labelled_set / "classes.txt").read_text().splitlines()
    found = extract.embed(
        load_all(str(labelled_set / "test.tar"), config.images), config.backbone, config.images
    )
    photos, rows = Examples(found.features, extract.class_numbers(found.names, names)), []
    torch.manual_seed(0)
    for _ in range(draws):
        ranks = photos.ranks()
        train, validation, test = photos[ranks == 0], photos[ranks == 1], photos[ranks > 1]
        old, _ = neurons.related(model, [ClassSpec(name=name) for name in names], train)
        known = old.any(1)[test.labels]
        for start, weights in ("zero", None), ("old neurons", old):
            # The first head has not learned from the validation photo, and the second has.
            for images, fitted in enumerate(head.fit(train, validation, len(names), weights), 1):
                right = 100.0 * (fitted.logits(test.features).argmax(1) == test.labels)
                figures = right[known].mean(), right[~known].mean(), right.mean(), old.any(1).sum()
                rows.append((images, start, *map(float, figures)))
    table = pd.DataFrame(rows, columns=["images", "start", "known", "others", "all", "known classes"])
    print(table.groupby(["images", "start"]).mean().round(1).to_string())


if __name__ == "__main__":
    typer.run(main)
