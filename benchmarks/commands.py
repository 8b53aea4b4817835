"""Seconds for every command, in a new process and as a call in a Python that has done its imports.

    python benchmarks/commands.py [--only small|large]

The small input has 192 drawn pictures, and goes through the backbone. The large one has 1.15 million rows,
50,000 image files, 300 classes and given features. Use a quiet machine.
"""

import argparse
import contextlib
import io
import shlex
import tempfile
import time
from pathlib import Path

import generated
import numpy as np
import pandas as pd
from measure import run

import autoset
from autoset.cli import app
from autoset.mining.demo import catalogue, clicks

BOTH = {
    "discover": "discover ../clicks.tsv {source} --out found.yaml",
    "build": "build ../clicks.tsv {source} --classes ../classes.txt --out data",
    "build, new cut": "build ../clicks.tsv {source} --classes ../classes.txt --out data --set precision=0.98",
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
    "train --attention": "train data --attention --out attention",
    "tower": "tower ../clicks.tsv {source} --out tower",
    "draw train": "draw train data --out drawing",
    "draw text": "draw text drawing {name} --out text.png",
    "draw between": "draw between drawing {name} heart --out between.png",
    "zsl train, f-clswgan": "zsl train data --unseen ../unseen.txt --method f-clswgan --out gan",
    "draw features": "draw features gan data --out features",
    "demo": "demo",
}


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
    table = pd.DataFrame()
    for title, line in (BOTH | ON_PIXELS if size == "small" else BOTH).items():
        arguments = shlex.split(line.format(image=truth.image_id.iloc[0], name=names[0], **parts))
        for way, call in ("command", as_command), ("Python", in_python):
            (folder / way).mkdir(exist_ok=True)
            with contextlib.chdir(folder / way):
                table.loc[title, f"{size}, {way}"] = call(*arguments)
        print(f"{title}, {size}: {table.loc[title].round(1).tolist()}", flush=True)
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=["small", "large"])
    sizes, tables = parser.parse_args().only or ["small", "large"], []
    for name in autoset.__all__:
        getattr(autoset, name)
    import sentence_transformers  # noqa: F401

    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            tables.append(measure(size, Path(folder)))
    print(pd.concat(tables, axis=1).to_string(float_format="%.1f", na_rep=""))


if __name__ == "__main__":
    main()
