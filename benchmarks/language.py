"""Label quality on real text, beside keyword matching and SigLIP 2 with keywords.

    python benchmarks/language.py SET... [--masked SET]... [--work DIR]

A masked set stands in for sales copy: half of its texts lose their class's words, and only ten classes,
drawn at random, are listed. The first baseline takes an image's most clicked class name. The second adds
4 times a class's share of those clicks to SigLIP's logit, gives "none" -7, and keeps a probability of 0.5.
"""

import argparse
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from measure import read_tsv, score
from scipy.special import softmax

import autoset
from autoset.arrays import columns
from autoset.config.labels import SIGLIP
from autoset.features import store
from autoset.models.backbones import hub, siglip


@dataclass
class Log:
    folder: Path
    clicks: pd.DataFrame
    truth: pd.DataFrame
    classes: list[str]

    @classmethod
    def read(cls, folder: Path) -> Log:
        clicks = read_tsv(folder / "clicks.tsv").astype({"clicks": int})
        classes = (folder / "classes.txt").read_text().splitlines()
        return cls(folder, clicks, read_tsv(folder / "truth.tsv"), classes)

    def masked(self) -> Log:
        random, clicks = np.random.default_rng(0), self.clicks.copy()
        listed = sorted(random.choice(self.classes, 10, replace=False).tolist())
        labels = clicks.image_id.map(self.truth.set_index("image_id").label)
        for row in clicks.index[(random.random(len(clicks)) < 0.5) & (labels != "")]:
            words = "|".join(word.replace("-", r"\W?").removesuffix("s") for word in labels[row].split())
            clicks.loc[row, "query"] = re.sub(rf"(?i)\b({words})(e?s)?\b", "", clicks["query"][row])
        truth = self.truth.assign(label=self.truth.label.where(self.truth.label.isin(listed), ""))
        return Log(self.folder, clicks, truth, listed)

    def named(self) -> pd.DataFrame:
        """Images by classes: each name's share of the image's clicks on names."""
        names = "|".join(map(re.escape, sorted(self.classes, key=len, reverse=True)))
        label = self.clicks["query"].str.lower().str.extract(rf"\b({names})s?\b")[0]
        totals = self.clicks.groupby(["image_id", label]).clicks.sum().unstack(fill_value=0)
        shares = totals.div(totals.sum(axis=1), axis=0)
        return shares.reindex(index=self.clicks.image_id.unique(), columns=self.classes, fill_value=0)


def keywords(log: Log) -> pd.Series:
    named = log.named()
    return named[named.any(axis=1)].idxmax(axis=1)


def with_siglip(log: Log, dataset: Path, work: Path) -> pd.Series:
    built, named, weights = autoset.BuiltDataset(dataset), log.named(), hub.weights(SIGLIP)
    ids = pa.array(named.index, pa.string())
    located = built.locate(
        pa.table({"image_id": ids, "path": pa.nulls(len(ids), pa.string())})
    ).append_column("image_id", ids)
    embedded = store.embed(located, str(work), siglip.backbone(SIGLIP), built.config.images, lambda _: None)
    cosines = (
        columns.to_matrix(embedded["features"], np.float16) @ siglip.embed_names((*log.classes,), SIGLIP).T
    )
    logits = (
        cosines * weights("logit_scale").exp().item() + weights("logit_bias").item() + 4 * named.to_numpy()
    )
    likely = softmax(np.c_[logits, np.full(len(logits), -7)], axis=1)[:, :-1]
    return pd.Series(named.columns[likely.argmax(1)], named.index)[likely.max(1) >= 0.5]


def measure(log: Log, work: Path) -> dict[str, str]:
    result = autoset.build(
        log.clicks,
        images=log.folder / "images.tar",
        classes=log.classes,
        out=work / "dataset",
        work=work / "work",
        settings={"export_images": False},
    )
    row = {"autoset": f"{score(log.truth, work / 'dataset')} ({result.record.precision_range})"}
    baselines = {"keywords": keywords(log), "SigLIP 2": with_siglip(log, work / "dataset", work / "work")}
    for name, labels in baselines.items():
        labels.rename("label").rename_axis("image_id").reset_index().to_parquet(work / "manifest.parquet")
        row[name] = str(score(log.truth, work))
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", type=Path)
    parser.add_argument("--masked", action="append", type=Path, default=[])
    parser.add_argument("--work", type=Path, help="Keeps features between runs.")
    given = parser.parse_args()
    logs = {folder.name: Log.read(folder) for folder in given.sets}
    logs |= {f"{folder.name}, masked": Log.read(folder).masked() for folder in given.masked}
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(given.work or scratch).resolve()
        rows = {name: measure(log, work / log.folder.name) for name, log in logs.items()}
    print("Precision / recall / F1 (estimated precision)")
    print(pd.DataFrame(rows).T.to_string())


if __name__ == "__main__":
    main()
