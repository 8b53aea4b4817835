"""How many errors are removed by answering a build's questions, and by as many marks on random images.

    python benchmarks/questions.py SET... [--work DIR] [--answers N]

The answers come from the set's truth. A word is a kind of a class if four in five of its images are of
that class. An error is a wrong label that is kept, or a picture of a class that is not kept under it.
"""

import argparse
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from measure import read_tsv

import autoset
from autoset.dataset.format import Question

type Row = dict[str, str]


def errors(truth: pd.DataFrame, out: Path) -> int:
    kept = pd.read_parquet(out / "manifest.parquet")
    is_right = kept.image_id.map(truth.label) == kept.label
    found = kept.image_id[is_right].map(truth.original).nunique()
    return int((~is_right).sum() + truth.original[truth.label != ""].nunique() - found)


def marks(image: str, shown: str | None, truth: pd.DataFrame) -> Iterator[Row]:
    """What a user saves who sees `image` offered as `shown`, and picks its class."""
    if shown and shown != truth.label[image]:
        yield {"image_id": image, "label": shown, "mark": "wrong"}
    if truth.label[image]:
        yield {"image_id": image, "label": truth.label[image], "mark": "right"}


def answer(question: Question, truth: pd.DataFrame, log: pd.DataFrame) -> Iterator[Row]:
    if question.term:
        pattern = rf"\b{re.escape(question.term).replace(r'\ ', r'\W+')}(?:e?s)?\b"
        under = log.image_id[log["query"].str.contains(pattern, case=False)].drop_duplicates()
        is_kind = (under.map(truth.label) == question.label).mean() >= 0.8
        yield {"term": question.term, "label": question.label, "mark": "right" if is_kind else "wrong"}
    elif question.others:
        groups = question.examples, question.others
        wrong, right = sorted(groups, key=lambda group: (truth.label[group] == question.label).mean())
        for image in *wrong, *right:
            yield {"image_id": image, "label": question.label, "mark": "right" if image in right else "wrong"}
    else:
        yield from marks(question.examples[0], question.label, truth)


def measure(folder: Path, work: Path, count: int) -> str:
    truth, log = read_tsv(folder / "truth.tsv").set_index("image_id"), read_tsv(folder / "clicks.tsv")

    def build(rows: list[Row]) -> autoset.BuildResult:
        table = pd.DataFrame(rows, columns=["image_id", "label", "mark", "term"], dtype=str).fillna("")
        return autoset.build(
            folder / "clicks.tsv",
            images=folder / "images.tar",
            classes=folder / "classes.txt",
            marks=table if rows else None,
            out=work / "dataset",
            work=work / "work",
            settings={"export_images": False},
        )

    asked, before = build([]).record.questions[:count], errors(truth, work / "dataset")
    labels = pd.read_parquet(work / "dataset/manifest.parquet").set_index("image_id").label
    build([row for question in asked for row in answer(question, truth, log)])
    answered = before - errors(truth, work / "dataset")
    drawn = truth.sample(count, random_state=0).index
    build([row for image in drawn for row in marks(image, labels.get(image), truth)])
    at_random = before - errors(truth, work / "dataset")
    words = sum(question.kind == "word" for question in asked)
    return (
        f"{folder.name}: {before} errors. {len(asked)} answers ({words} about words) remove {answered} "
        f"({answered / before:.0%}), and {count} marks on random images {at_random}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--work", type=Path, help="Keeps features between runs.")
    parser.add_argument("--answers", type=int, default=50)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for folder in given.sets:
            print(measure(folder, Path(given.work or scratch, folder.name), given.answers), flush=True)


if __name__ == "__main__":
    main()
