"""Seconds for every command, in a new process and as a call in a Python that has done its imports.

    python benchmarks/commands.py [--only small|large] [--old CHECKOUT]

The small input has 192 drawn pictures, and goes through the backbone. The large one has 1.15 million rows,
50,000 image files, 300 classes and given features. Use a quiet machine.
With --old, only the CPU time of two short commands is measured, beside that of an earlier commit.
"""

import argparse
import contextlib
import io
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import generated
import numpy as np
import pandas as pd
from measure import read_tsv, run

import autoset
from autoset.cli import app
from autoset.mining.demo import catalogue, clicks

BOTH = {
    "discover": "discover ../clicks.tsv {source} --out found.yaml",
    "build": "build ../clicks.tsv {source} --classes ../classes.txt --out data",
    "build, new cut": "build ../clicks.tsv {source} --classes ../classes.txt --out data --set precision=0.98",
    "build, multi_label": "build ../clicks.tsv {source} --classes ../classes.txt --out several "
    "--set multi_label=true --set export_images=false",
    "build, events": "build ../events.jsonl {source} --classes ../classes.txt --out events "
    "--set export_images=false",
    "diff": "diff data several",
    "thumbnails": "thumbnails several",
    "explain": "explain data {image}",
    "words": "words data {name}",
    "search": "search data {name}",
    "search, unknown word": "search data quixotically",
    "rank": "rank data ../pairs.tsv",
    "evaluate": "evaluate data --truth ../truth.tsv",
    **{
        f"export {layout}": f"export data --format {layout} --out {layout}"
        for layout in ("imagefolder", "webdataset", "parquet", "xlsa17")
    },
    "train": "train data --out run",
    "predict": "predict run {photos}",
    "zsl train": "zsl train data --unseen ../unseen.txt --out zsl",
    "zsl compare": "zsl compare data --unseen ../unseen.txt --method ale --seeds 1 --out compared",
}
ON_PIXELS = {
    "predict, one photo": "predict run ../images/0.jpg",
    "export onnx": "export run --format onnx --out onnx",
    "train --attention": "train data --attention --out attention",
    "tower": "tower ../clicks.tsv {source} --out tower",
    "draw train": "draw train data --out drawing",
    "draw text": "draw text drawing {name} --out text.png",
    "draw between": "draw between drawing {name} heart --out between.png",
    "zsl train, f-clswgan": "zsl train data --unseen ../unseen.txt --method f-clswgan --out gan",
    "draw features": "draw features gan data --out features",
    "demo": "demo",
}
SHORT = "search, unknown word", "predict, one photo"


def small(folder: Path) -> tuple[pd.DataFrame, dict[str, str]]:
    names, random, rows = {name: [name] for name in catalogue.OUTLINES}, np.random.default_rng(1), []
    truth = pd.DataFrame({"label": [*names] * 24}).rename(str).reset_index(names="image_id")
    for image_id, thing in truth.itertuples(index=False):
        catalogue.draw(thing, random).save(folder / f"images/{image_id}.jpg")
        rows += [(image_id, *query) for query in clicks.queries(thing, names, 0.15, random)]
    log = pd.DataFrame(rows, columns=["image_id", "query", "clicks"])
    log.to_csv(folder / "clicks.tsv", sep="\t", index=False)
    (folder / "classes.txt").write_text("\n".join(names))
    return truth, {"source": "--images ../images", "photos": "../images"}


def large(folder: Path) -> tuple[pd.DataFrame, dict[str, str]]:
    truth = generated.write(folder, 50_000, 300)
    catalogue.draw("star", np.random.default_rng(0)).save(file := io.BytesIO(), "JPEG")
    for image_id in truth.image_id:
        (folder / f"images/{image_id}.jpg").write_bytes(file.getvalue())
    features = "--features ../features.parquet"
    return truth, {"source": f"--images ../images {features}", "photos": features}


def write_events(folder: Path) -> None:
    """The log as JSON lines: for each row, one person is shown the image, and clicks it."""
    log, random = read_tsv(folder / "clicks.tsv").drop(columns="clicks"), np.random.default_rng(0)
    log["user_id"], log["position"] = (random.integers(1, most, len(log)) for most in (len(log) // 5, 10))
    events = pd.concat([log.assign(event_type=kind) for kind in ("impression", "click")])
    events.sort_index(kind="stable").to_json(folder / "events.jsonl", orient="records", lines=True)


def in_python(*arguments: str) -> float:
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        app(arguments, standalone_mode=False)
    return time.perf_counter() - start


def as_command(*arguments: str) -> float:
    return run("-m", "autoset", *arguments).seconds


def measure(size: str, folder: Path) -> pd.DataFrame:
    (folder / "images").mkdir()
    truth, parts = small(folder) if size == "small" else large(folder)
    truth.to_csv(folder / "truth.tsv", sep="\t", index=False)
    names = (folder / "classes.txt").read_text().splitlines()
    (folder / "unseen.txt").write_text("\n".join(names[-len(names) // 4 :]))
    pairs = truth[truth.label != ""][["label", "image_id"]].rename(columns={"label": "query"})
    pairs.assign(relevance="Good").to_csv(folder / "pairs.tsv", sep="\t", index=False)
    write_events(folder)
    table = pd.DataFrame()
    for title, line in (BOTH | ON_PIXELS if size == "small" else BOTH).items():
        arguments = shlex.split(line.format(image=truth.image_id.iloc[0], name=names[0], **parts))
        for way, call in ("command", as_command), ("Python", in_python):
            (folder / way).mkdir(exist_ok=True)
            with contextlib.chdir(folder / way):
                table.loc[title, f"{size}, {way}"] = call(*arguments)
        print(f"{title}, {size}: {table.loc[title].round(1).tolist()}", flush=True)
    return table


def beside_old(old: Path, folder: Path) -> pd.DataFrame:
    """The earlier commit builds and trains, so that both can read the result."""
    (folder / "images").mkdir()
    (folder / "old").mkdir()
    parts, lines = small(folder)[1], BOTH | ON_PIXELS

    def cpu_seconds(checkout: Path, title: str) -> float:
        command = sys.executable, "-m", "autoset", *shlex.split(lines[title].format(**parts))
        environment, start = os.environ | {"PYTHONPATH": str(checkout.resolve())}, sum(os.times()[2:4])
        subprocess.run(command, cwd=folder / "old", env=environment, stdout=subprocess.DEVNULL, check=True)
        return sum(os.times()[2:4]) - start

    cpu_seconds(old, "build")
    cpu_seconds(old, "train")
    checkouts = {"old": old, "new": Path(autoset.__file__).parents[1]}
    table = pd.DataFrame(
        {
            name: {title: min(cpu_seconds(path, title) for _ in range(2)) for title in SHORT}
            for name, path in checkouts.items()
        }
    )
    return table.assign(ratio=table["new"] / table["old"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=["small", "large"])
    parser.add_argument("--old", type=Path)
    arguments = parser.parse_args()
    if arguments.old:
        with tempfile.TemporaryDirectory() as folder:
            print(beside_old(arguments.old, Path(folder)).round(2))
        return
    sizes, tables = arguments.only or ["small", "large"], []
    for name in autoset.__all__:
        getattr(autoset, name)
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            tables.append(measure(size, Path(folder)))
    print(pd.concat(tables, axis=1).to_string(float_format="%.1f", na_rep=""))


if __name__ == "__main__":
    main()
