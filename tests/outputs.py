"""What a build left in its folder."""

import shutil
from pathlib import Path

import pandas as pd


def work(out):
    return Path(f"{out}.work")


def manifest(out):
    return pd.read_parquet(Path(out) / "manifest.parquet").set_index("image_id").sort_index()


def rejects(out):
    return pd.read_parquet(Path(out) / "rejects.parquet").set_index("image_id").sort_index()


def labels(out):
    return manifest(out)[["label", "split", "confidence"]].to_dict("index")


def copy(out, to):
    """The dataset and its work folder."""
    shutil.copytree(work(out), work(to))
    return shutil.copytree(out, to)


def files(out):
    """The content of every file that would be shared, by path."""
    paths = {path.relative_to(out).as_posix(): path for path in Path(out).rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in paths.items() if not name.startswith(".autoset/")}


def assert_whole(out, world, others=()):
    """The folder holds the dataset, with the right bytes in each image, and besides that only `others`."""
    found, kept = files(out), manifest(out).path.dropna()
    assert found.keys() == {"manifest.parquet", "rejects.parquet", "report.html", "run.json", *kept, *others}
    for image_id, path in kept.items():
        assert found[path] == (world.images / f"{image_id}.png").read_bytes()
