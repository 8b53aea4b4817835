"""What the cross-filter regulariser does to a tower's filters, and to its retrieval.

    python benchmarks/tower.py SET OUT [--regulariser 0 --regulariser 1] [--config FILE]

SET has clicks.tsv, images.tar, classes.txt and test.tar, which holds <class>/<image> photos that are not in
the log. Every class name ranks every test photo. The towers are kept in OUT, and one that is there is reused.
"""

import json
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer
from sklearn.metrics import average_precision_score
from torch.nn.functional import normalize

from autoset.config import load
from autoset.features import extract
from autoset.inputs.images import load_all
from autoset.models.text import embed_texts
from autoset.training import run_folder
from autoset.training.tower.train import BUILD_CONFIG, SPACE, train_tower


def retrieval(labelled_set: Path, tower: Path) -> dict[str, float]:
    config, space = load(tower / BUILD_CONFIG), run_folder.read_weights(str(tower), SPACE)
    classes = (labelled_set / "classes.txt").read_text().splitlines()
    found = extract.embed(
        load_all(str(labelled_set / "test.tar"), config.images), config.backbone, config.images
    )
    places = normalize((found.features - space["mean"]) @ space["projection"]).numpy()
    scores = places @ embed_texts(classes, config.text_model).T
    truth = extract.class_numbers(found.names, classes).numpy()[:, None] == np.arange(len(classes))
    random = np.random.default_rng(0).random((20, *scores.shape))
    return {
        "test_map": average_precision_score(truth, scores),
        "test_map_random": np.mean([average_precision_score(truth, order) for order in random]),
        "test_top1": truth[np.arange(len(truth)), scores.argmax(1)].mean(),
    }


def main(
    labelled_set: Path,
    out: Path,
    regulariser: Annotated[list[float] | None, typer.Option()] = None,
    config: Path | None = None,
) -> None:
    rows = {}
    for weight in regulariser or [0.0, load(config).tower.regulariser]:
        tower = out / f"regulariser-{weight:g}"
        if not (tower / run_folder.METRICS).exists():
            train_tower(
                labelled_set / "clicks.tsv",
                images=labelled_set / "images.tar",
                out=tower,
                config=config,
                settings={"tower.regulariser": weight},
            )
        rows[weight] = json.loads((tower / run_folder.METRICS).read_text()) | retrieval(labelled_set, tower)
    print(pd.DataFrame(rows).drop("counts").astype(float).round(4).to_string())


if __name__ == "__main__":
    typer.run(main)
