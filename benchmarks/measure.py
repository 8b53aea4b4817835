"""What the benchmarks share: running a command, and scoring a dataset against a truth table."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

CONFIGS = Path(__file__).parents[1] / "configs"


class Cost(NamedTuple):
    seconds: float
    gigabytes: float
    """Peak resident memory."""

    def __str__(self) -> str:
        return f"{self.seconds:.0f} s, {self.gigabytes:.1f} GB"


def run(*command: object) -> Cost:
    """Run Python with these arguments."""
    start, process = (
        time.perf_counter(),
        subprocess.Popen([sys.executable, *map(str, command)], stdout=subprocess.DEVNULL),
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Failed: {command}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 2**20)


def build(folder: Path, out: Path, *options: object) -> Cost:
    """`autoset build` on a folder with clicks.tsv, classes.txt, and images or features."""
    [source] = [*folder.glob("images*"), *folder.glob("features.parquet")]
    inputs = folder / "clicks.tsv", f"--{source.stem}", source, "--classes", folder / "classes.txt"
    return run("-m", "autoset", "build", *inputs, "--out", out, *options)


def read_run(out: Path) -> dict[str, Any]:
    return json.loads((out / "run.json").read_bytes())


def read_tsv(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False, quoting=3)


class Score(NamedTuple):
    """In percent. A picture counts once towards recall, however many of its copies are kept."""

    precision: float
    recall: float
    f1: float
    copies: int
    leaks: int
    thin: int
    """Classes with under 30% of their pictures."""

    def __str__(self) -> str:
        return f"{self.precision:.1f} / {self.recall:.1f} / {self.f1:.1f}"


def score(truth: pd.DataFrame, out: Path) -> Score:
    """`truth` has `image_id`, `label` (empty for no listed class) and `original`."""
    kept, known = pd.read_parquet(out / "manifest.parquet"), truth.set_index("image_id")
    picture, is_right = kept.image_id.map(known.original), kept.image_id.map(known.label) == kept.label
    found = picture[is_right].groupby(kept.label).nunique()
    there = known[known.label != ""].groupby("label").original.nunique()
    precision, recall = 100 * is_right.mean(), 100 * found.sum() / there.sum()
    leaks = (kept.split.groupby(picture).nunique() > 1).sum() if "split" in kept else 0
    thin = (found.reindex(there.index, fill_value=0) < 0.3 * there).sum()
    return Score(
        precision,
        recall,
        2 * precision * recall / (precision + recall),
        picture.duplicated().sum(),
        leaks,
        thin,
    )
