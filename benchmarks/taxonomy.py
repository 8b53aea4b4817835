"""What listing a parent costs its kinds, and how many of a photo's tags `multi_label=true` finds.

    python benchmarks/taxonomy.py parents SET [--work DIR]
    python benchmarks/taxonomy.py tags SET [--work DIR]

parents: a last word that three class names share, such as "warbler", becomes a class. A simulated click for
it goes to half of its kinds' images. It is listed once with `parent:`, and once without.

tags: the log holds each photo's true tags. Its ten commonest unlisted tags become classes too, and then a
third of its rows are hidden.
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd
from measure import read_tsv

import autoset
from autoset.inputs.classes import ClassSpec

SETTINGS = {"export_images": False, "labels.doubt": 0.5, "labels.second_opinion": None}


def mine(log: pd.DataFrame, classes: list, folder: Path, work: Path, **settings: object) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as out:
        inputs = {"images": folder / "images.tar", "classes": classes, "work": work}
        autoset.build(log, **inputs, out=out, settings=SETTINGS | settings)
        return pd.read_parquet(f"{out}/manifest.parquet").set_index("image_id")


def parents(log: pd.DataFrame, names: list[str], folder: Path, work: Path) -> None:
    truth = read_tsv(folder / "truth.tsv").set_index("image_id").label
    last = pd.Series({name: name.split()[-1] for name in names if " " in name})
    parent = last[last.map(last.value_counts()) >= 3]
    broad = truth.map(parent).dropna().sample(frac=0.5, random_state=0)
    log = pd.concat([log, broad.rename("query").reset_index().assign(clicks="2")])
    lists = {
        "no parents": names,
        "given": [*(ClassSpec(name=name, parent=parent.get(name)) for name in names), *parent.unique()],
        "recognised": [*names, *parent.unique()],
    }
    for title, classes in lists.items():
        kept = mine(log, classes, folder, work)
        kinds = kept[kept.label.isin(parent.index)]
        right = kinds[kinds.label == truth[kinds.index]]
        both = sum(parent[row.label] in row.labels for row in right.itertuples())
        print(
            f"{title}: {len(parent)} kinds keep {len(kinds):,} images, {len(right):,} rightly, and "
            f"{both:,} of those list their parent. {kept.label.isin(parent).sum()} have only the parent.",
            flush=True,
        )


def tags(log: pd.DataFrame, names: list[str], folder: Path, work: Path) -> None:
    names = [*names, *log["query"][~log["query"].isin(names)].value_counts().index[:10]]
    shown = log.sample(frac=2 / 3, random_state=0)
    kept = mine(shown, names, folder, work, multi_label=True).labels.explode()
    pairs = {
        "tagged": (log.image_id, log["query"]),
        "shown": (shown.image_id, shown["query"]),
        "found": (kept.index, kept),
    }
    tagged, seen, found = (
        pd.crosstab(*map(list, pair)).reindex(index=shown.image_id.unique(), columns=names, fill_value=0) > 0
        for pair in pairs.values()
    )
    hits, hidden = (tagged & found).sum(), tagged & ~seen
    table = {
        "precision": hits / found.sum(),
        "recall": hits / tagged.sum(),
        "F1": 2 * hits / (found.sum() + tagged.sum()),
        "F1 of the log": 2 * seen.sum() / (seen.sum() + tagged.sum()),
        "hidden tags found": (hidden & found).sum() / hidden.sum(),
    }
    percent = 100 * pd.DataFrame(table)
    percent.loc["mean"] = percent.mean()
    print(percent.round(1).to_string())
    print(
        f"Found {(hidden & found).sum().sum()} of {hidden.sum().sum()} hidden tags, "
        f"and {(found & ~tagged).sum().sum()} that no one gave."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["parents", "tags"])
    parser.add_argument("set", type=Path)
    parser.add_argument("--work", type=Path, help="Keeps features between runs.")
    given = parser.parse_args()
    log, names = read_tsv(given.set / "clicks.tsv"), (given.set / "classes.txt").read_text().splitlines()
    with tempfile.TemporaryDirectory() as scratch:
        {"parents": parents, "tags": tags}[given.part](log, names, given.set, given.work or Path(scratch))


if __name__ == "__main__":
    main()
