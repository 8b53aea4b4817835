"""Classes by name alone: `zsl train` beside its vision-language model by itself.

    python benchmarks/zsl_by_name.py SET DATASET [--seeds N] [--set KEY=VALUE]...

SET has test.tar and classes.txt. The unseen classes are those of its unseen.txt, or else every fourth.
DATASET is its build. Setting backbone.size to `feature_size` of run.json reuses the build's features.
`lost` is how many points of accuracy the unseen classes cost the seen ones.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import pandas as pd

from autoset.cli.options import parse
from autoset.config import Config, load
from autoset.inputs import classes
from autoset.zsl import sources
from autoset.zsl.data import ZslData
from autoset.zsl.metrics import Outcomes
from autoset.zsl.protocol import evaluate
from autoset.zsl.run import Run
from autoset.zsl.train import method_config

ADDED = 5


def alone(data: ZslData) -> dict:
    names = data.semantics.vectors
    cosines = data.test.features[:, -names.shape[1] :] @ names.T
    return Outcomes.of(cosines, data.test, data.seen).measures(0)


def trained(data: ZslData, config: Config, seed: int) -> dict[str, dict]:
    """Knowing all unseen classes from the start, and knowing one, with `ADDED` more added afterwards."""
    result = evaluate(data, method_config(config, data).model_copy(update={"seed": seed}))
    # Training never looks at the unseen classes, so this is the run that one of them would have given.
    known = data.seen + 1
    semantics = replace(data.semantics, vectors=data.semantics.vectors[:known])
    run = Run(data.classes[:known], semantics, result.method, result.calibration, data.backbone)
    run = run.with_classes(data.classes[known : known + ADDED])
    test = data.test[data.test.labels < len(run.classes)]
    added = Outcomes.of(run.method.scores(test.features), test, data.seen).measures(run.calibration.offset)
    return {
        "zsl train": result.metrics | {"validation_H": result.metrics["validation"]["H"]},
        f"{ADDED} added to 1": added,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="SET")
    parser.add_argument("dataset")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", action="append", dest="assignments", metavar="KEY=VALUE")
    arguments = parser.parse_args()
    folder, config = arguments.folder, load(None, parse(arguments.assignments))
    listed = folder / "unseen.txt"
    unseen = classes.read(listed) if listed.exists() else classes.read(folder / "classes.txt")[3::4]
    data = sources.read(
        arguments.dataset,
        config,
        unseen=[spec.name for spec in unseen],
        semantics="names",
        test=folder / "test.tar",
        by_name=True,
    )
    rows = [("model alone", alone(data))]
    rows += [row for seed in range(arguments.seeds) for row in trained(data, config, seed).items()]
    runs = pd.DataFrame({"run": name, **measures} for name, measures in rows)
    runs["lost"] = runs["seen_accuracy"] - runs["s"]
    by_run = runs.groupby("run", sort=False)
    table = by_run[["u", "s", "H", "validation_H", "zsl_accuracy", "lost", "cpu_seconds"]].mean()
    print(table.assign(H_sd=by_run["H"].std(), most_lost=by_run["lost"].max()).round(1).to_string())


if __name__ == "__main__":
    main()
