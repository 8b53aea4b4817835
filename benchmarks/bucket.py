"""A build from tar shards in a Google bucket with a delay on each request, against the same from disk.

    python benchmarks/bucket.py SET

SET has clicks.tsv, classes.txt and images.tar. The bucket is the tests' emulator, on loopback.
"""

import argparse
import os
import re
import shutil
import sys
import tarfile
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from autoset import Config, storage
from autoset.arrays.hashing import shard_of
from autoset.inputs import images
from autoset.models.backbones import hub

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import buckets
import processes

TARS = 4


def write_inputs(source: Path, folder: Path) -> None:
    for name in "clicks.tsv", "classes.txt":
        shutil.copy(source / name, folder)
    with tarfile.open(source / "images.tar") as whole:
        members = whole.getmembers()
        for number, rows in enumerate(np.array_split(range(len(members)), TARS)):
            with tarfile.open(folder / f"{number}.tar", "w") as shard:
                for row in rows:
                    shard.addfile(members[row], whole.extractfile(members[row]))


def build(root: str, settings: list[str]) -> dict:
    inputs = f"{root}/clicks.tsv", "--images", f"{root}/*.tar", "--classes", f"{root}/classes.txt"
    sets = [f"--set={each}" for each in ("export_images=false", "labels.second_opinion=null", *settings)]
    with processes.started(processes.command, ["build", *inputs, "--out", f"{root}/out", *sets]) as process:
        process.join()
    return storage.read_json(f"{root}/out/run.json")


def compare_builds(disk: str, bucket: str, emulator: buckets.Emulator, settings: list[str]) -> None:
    local = build(disk, settings)
    emulator.requests.clear()
    remote = build(bucket, settings)
    places = (re.search(r"\.tar|out\.work|$", request)[0] or "out" for request in emulator.requests)
    requests, count = Counter(places), remote["counts"]["embedded"]
    print(f"{count} images embedded. Requests an image: {requests['.tar'] / count:.3f} to tar shards.")
    print(f"All requests: {dict(requests)}")
    for stage in "embed", "embed full size", "total":
        slow, fast = (run["seconds"].get(stage, np.nan) for run in (remote, local))
        print(f"{stage}: {fast} s from disk, {slow} s from the bucket ({slow / fast - 1:+.0%})")
    names = ["image_id", "label", "split", "confidence"]
    first, second = (storage.read_table(f"{root}/out/manifest.parquet", names) for root in (disk, bucket))
    print(f"The same labels: {first.equals(second)}")


def count_by_shards(bucket: str, emulator: buckets.Emulator) -> None:
    """A larger log has more shards, and each task's images then lie further apart."""
    limits = Config().images
    parts = images.plan(f"{bucket}/*.tar", limits)
    table = pa.concat_tables(table for part in parts for table in images.scan(part, bucket))
    for shards in 1, 4, 16, 64, 256:
        own = table.filter(shard_of(table["name"], shards) == 0)
        emulator.requests.clear()
        read = sum(1 for _ in images.read(own.take(images.reading_order(own)), limits))
        print(f"One task of {shards}: {len(emulator.requests) / max(read, 1):.3f} requests an image")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("--delay", type=float, default=0.025, help="seconds")
    parser.add_argument("--set", action="append", default=[], help="a setting for both builds")
    options = parser.parse_args()
    for model in Config().backbone.model, Config().text_model:
        hub.folder(model)
    processes.loopback_only(pytest.MonkeyPatch())
    with tempfile.TemporaryDirectory() as scratch, buckets.emulator() as running:
        os.environ["STORAGE_EMULATOR_HOST"] = running.address
        write_inputs(options.source, Path(scratch))
        uploaded, running.delay = buckets.copy(scratch, running.new_bucket("bucket")), options.delay
        count_by_shards(uploaded, running)
        compare_builds(scratch, uploaded, running, options.set)
