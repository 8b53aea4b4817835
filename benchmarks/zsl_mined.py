"""What a click log's wrong labels cost a zero-shot classifier, with and without cleaning.

    python benchmarks/zsl_mined.py SET DATASET [--seeds N] [--set KEY=VALUE]...

SET has clicks.tsv, truth.tsv, unseen.txt, attributes.csv and test.tar. DATASET is its build, with the
work folder. The default method trains on the mined labels, the true ones and the most-clicked ones.
Setting backbone.size to `feature_size` of run.json reuses the features that the build stored.
"""

import argparse
import re
from dataclasses import replace
from pathlib import Path

import pandas as pd
import torch

from autoset.cli.options import parse
from autoset.config import load
from autoset.dataset.reader import BuiltDataset
from autoset.models.examples import Examples
from autoset.zsl import sources
from autoset.zsl.data import ZslData
from autoset.zsl.protocol import evaluate


def read_tsv(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", dtype={"image_id": str, "original": str}, keep_default_na=False)


def true_labels(folder: Path) -> pd.Series:
    """One copy of each picture: a copy on each side of a validation split would flatter the seen classes."""
    return read_tsv(folder / "truth.tsv").drop_duplicates("original").set_index("image_id")["label"]


def most_clicked_labels(folder: Path, classes: list[str]) -> pd.Series:
    clicks = read_tsv(folder / "clicks.tsv")
    names = "|".join(map(re.escape, sorted(classes, key=len, reverse=True)))
    clicks["label"] = clicks["query"].str.lower().str.extract(rf"\b({names})s?\b")
    return clicks.groupby(["image_id", "label"])["clicks"].sum().unstack().idxmax(axis=1)


def relabelled(data: ZslData, dataset: BuiltDataset, labels: pd.Series) -> ZslData:
    numbers = labels.map({name: number for number, name in enumerate(data.classes[: data.seen])}).dropna()
    features = torch.tensor(dataset.features(numbers.index.tolist(), data.backbone))
    return replace(data, train=Examples(features, torch.tensor(numbers.to_numpy(int))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="SET")
    parser.add_argument("dataset")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", action="append", dest="assignments", metavar="KEY=VALUE")
    arguments = parser.parse_args()
    folder, dataset = arguments.folder, BuiltDataset(arguments.dataset)
    config = load(None, parse(arguments.assignments))
    mined = sources.read(
        arguments.dataset,
        config,
        unseen=folder / "unseen.txt",
        semantics=folder / "attributes.csv",
        test=folder / "test.tar",
    )
    problems = {
        "mined": mined,
        "true": relabelled(mined, dataset, true_labels(folder)),
        "most-clicked": relabelled(mined, dataset, most_clicked_labels(folder, mined.classes)),
    }
    runs = pd.DataFrame(
        {
            "labels": name,
            "images": len(data.train),
            **evaluate(data, config.zsl.model_copy(update={"seed": seed})).metrics,
        }
        for name, data in problems.items()
        for seed in range(arguments.seeds)
    ).groupby("labels", sort=False)
    table = runs[["images", "u", "s", "H", "zsl_accuracy", "ausuc", "cpu_seconds"]].mean()
    print(table.assign(H_sd=runs["H"].std()).round(1).to_string())


if __name__ == "__main__":
    main()
