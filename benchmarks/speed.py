"""Speed and memory, as ratios within one run. Use a quiet machine.

    python benchmarks/speed.py [--only PART]... [--set SET]... [--peer peer.py] [--config fast]
                               [--old CHECKOUT] [--shrink N]

A set is a folder with clicks.tsv, classes.txt, images.tar and truth.tsv. `peer.py SET OUT` is a baseline.
"""

import argparse
import contextlib
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import faiss
import generated
import jpegs
import numpy as np
import pandas as pd
from measure import CONFIGS, build, read_run, read_tsv, run, score

from autoset.arrays import geometry

LITE = 1_000_000


def peer(folder: Path, given: argparse.Namespace) -> Iterator[str]:
    for source in given.set:
        truth, out = read_tsv(source / "truth.tsv"), folder / source.name
        theirs = run(given.peer, source, out / "peer").seconds
        yield f"{source.name}, peer: {theirs:.0f} s, {score(truth, out / 'peer')}"
        for name in "default", *given.config:
            options = () if name == "default" else ("--config", CONFIGS / f"{name}.yaml")
            cold = build(source, out / name, *options).seconds
            yield f"{source.name}, {name}: {cold:.0f} s, {theirs / cold:.1f}x, {score(truth, out / name)}"
            yield f"  estimated precision {read_run(out / name)['estimated_precision']}"
        again = build(source, out / "default", "--set", "precision=0.99").seconds
        yield f"  default with a new cut: {again:.0f} s, {score(truth, out / 'default')}"


def scale(folder: Path, given: argparse.Namespace) -> Iterator[str]:
    """Clickture-Lite's size, a tenth of it, and a tenth with a hot query and a hot image."""
    for images, hot in (LITE // 10, False), (LITE // 10, True), (LITE, False):
        truth = generated.write(folder / "log", images // given.shrink, 1000 // given.shrink, hot)
        cost, done = build(folder / "log", folder / "out"), read_run(folder / "out")
        rows, seconds = done["counts"]["rows"], done["seconds"]
        yield f"{len(truth):,} images, {rows:,} rows{', hot' * hot}: {cost}, {score(truth, folder / 'out')}"
        yield f"  ingest {rows / (seconds['read log'] + seconds['join']):,.0f} rows/s; {seconds}"
        shutil.rmtree(folder / "out")
    if given.old:
        with contextlib.chdir(given.old):  # Python looks for autoset in the current folder first.
            old = build(folder / "log", folder / "out")
        yield f"  {given.old}: {old}, {score(truth, folder / 'out')}"
        yield f"  ratio {cost.seconds / old.seconds:.2f}"


def index(folder: Path, given: argparse.Namespace) -> Iterator[str]:
    """The approximate index against the exact one, on the generated embeddings."""
    generated.write(folder, 82_000, 1000)
    vectors = geometry.unit(
        np.stack(pd.read_parquet(folder / "features.parquet").embedding).astype(np.float32)
    )
    for count in geometry.EXACT_UP_TO + 1, 80_000:
        known, asked = vectors[:count], vectors[80_000:]
        built, start = geometry.index(known), time.perf_counter()
        found, middle = geometry.nearest(built, asked, 10)[1], time.perf_counter()
        exact = faiss.knn(asked, known, 10, faiss.METRIC_INNER_PRODUCT)[1]
        ratio = (time.perf_counter() - middle) / (middle - start)
        recall = (found[:, :, None] == exact[:, None]).any(2).mean()
        yield f"{count:,} vectors: {ratio:.1f}x as fast, recall of 10 neighbours {recall:.2f}"


def shapes(folder: Path, given: argparse.Namespace) -> Iterator[str]:
    """Collections unlike the sets: large photos, many files, and few candidates."""
    # With so small a look, the backbone does not hide the cost of the files.
    glance = "--set", "backbone.size=28"
    cases = {
        "128 px": (200, 128, 1, ()),
        "3 to 12 megapixels": (200, 4000, 1, ()),
        "small files": (100_000, 32, 1, glance),
        "small files, 1% listed": (100_000, 32, 0.01, glance),
    }
    for name, (count, side, listed, options) in cases.items():
        jpegs.write(folder / name, count := count // given.shrink, side, listed)
        cost = build(folder / name, folder / name / "out", *options)
        done = read_run(folder / name / "out")
        yield f"{name}: {count:,} images, {done['counts']['embedded']:,} embedded, {cost}; {done['seconds']}"
        shutil.rmtree(folder / name)


PARTS = {part.__name__: part for part in (peer, scale, index, shapes)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=PARTS)
    parser.add_argument("--set", action="append", type=Path, default=[])
    parser.add_argument("--config", action="append", default=[], help="Also time this one of configs/.")
    parser.add_argument("--peer", type=Path)
    parser.add_argument("--old", type=Path, help="A checkout to time too, on the largest generated log.")
    parser.add_argument("--shrink", type=int, default=1, help="Divides the size of generated inputs.")
    given = parser.parse_args()
    for name in given.only or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            for line in PARTS[name](Path(folder), given):
                print(line, flush=True)


if __name__ == "__main__":
    main()
