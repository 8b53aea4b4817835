"""Broader classes, and images of several things."""

import datasets
import numpy as np
import outputs
import pandas as pd
import pytest
import torch
import webdataset
import worlds

import autoset
from autoset import ClassSpec
from autoset.arrays.matrices import one_hot
from autoset.exports import FORMATS
from autoset.labelling.queries import taxonomy
from autoset.labelling.queries.concepts import Concepts
from autoset.labelling.queries.visual_stats import TermVisualStats

ANIMALS, OTHERS = ["tiger", "zebra", "horse"], ["van", "oak", "cup", "jet"]


@pytest.fixture(scope="module")
def build(tmp_path_factory, tiny_models):
    """From classes to a folder. Animals, unlisted foxes among them, are also clicked for "animal"."""
    folder, random = tmp_path_factory.mktemp("taxonomy"), np.random.default_rng(0)
    looks = {thing: random.standard_normal(64) for thing in ["animal", "fox", *ANIMALS, *OTHERS]}
    vectors, rows = {}, []
    for name, count in [*((thing, 30) for thing in ["fox", *ANIMALS, *OTHERS]), ("van+oak", 6)]:
        for n in range(count):
            things, is_animal = name.split("+"), name in ("fox", *ANIMALS)
            look = sum(looks[thing] for thing in things) + 0.6 * is_animal * looks["animal"]
            vectors[f"{name}/{n}"] = look + random.normal(0, 0.6, 64)
            rows += [(f"{name}/{n}", query, 3) for query in things + ["animal"] * (is_animal and n < 20)]
    log = pd.DataFrame(rows, columns=["image_id", "query", "clicks"])
    features = pd.DataFrame({"image_id": list(vectors), "embedding": list(vectors.values())})
    for name in vectors:
        (path := folder / f"images/{name}.png").parent.mkdir(parents=True, exist_ok=True)
        worlds.picture(0, random, 16).save(path)

    def build(classes, out, **settings):
        inputs = {"images": folder / "images", "features": features, "work": folder / "work"}
        autoset.build(log, **inputs, classes=classes, out=folder / out, settings=tiny_models | settings)
        return folder / out

    return build


def labels(out, name):
    kept = outputs.manifest(out)
    return [list(found) for found in kept.labels[kept.index.str.startswith(f"{name}/")]]


@pytest.mark.parametrize("parent", ["animal", None], ids=["given", "recognised"])
def test_a_parent_takes_nothing_from_its_kinds_and_gets_the_unlisted_ones(build, parent):
    out = build([*(ClassSpec(name=name, parent=parent) for name in ANIMALS), *OTHERS, "animal"], str(parent))
    for name in ANIMALS:
        assert labels(out, name) == [[name, "animal"]] * 30
    assert labels(out, "fox") == [["animal"]] * 30
    assert labels(out, "van") == [["van"]] * 30
    assert [entry.parent for entry in autoset.BuiltDataset(out).classes] == ["animal"] * 3 + [None] * 5
    assert set(outputs.rejects(out).reason.filter(like="van+oak")) == {"two_classes"}


def test_a_name_that_ends_in_another_is_a_kind_only_if_the_images_agree():
    names, random = ["dog", "sled dog", "hot dog", "van", "oak"], np.random.default_rng(0)
    looks = random.standard_normal((5, 64))
    looks[1] += looks[0]
    features = looks.repeat(30, 0) + random.normal(0, 0.6, (150, 64))
    stats = TermVisualStats(features, one_hot(np.arange(150) // 30, 5))
    found = Concepts.given([[n] for n in range(5)], 5)
    assert taxonomy._by_name([ClassSpec(name=name) for name in names], found, stats).T.tolist() == [[1, 0]]


def test_multi_label_keeps_images_of_two_things_and_every_export_says_both(build, tmp_path):
    out = build([*ANIMALS, *OTHERS], "several", multi_label=True)
    assert [sorted(found) for found in labels(out, "van+oak")] == [["oak", "van"]] * 6
    assert labels(out, "van") == [["van"]] * 30
    wanted = outputs.manifest(out).labels.map(list).to_dict()
    for name in FORMATS:
        autoset.export(out, name, tmp_path / name)
    shards = [*map(str, tmp_path.glob("webdataset/*.tar"))]
    loaded = datasets.load_dataset("imagefolder", data_dir=tmp_path / "imagefolder", cache_dir=tmp_path)
    for rows in (
        (sample["json"] for sample in webdataset.WebDataset(shards, shardshuffle=False).decode()),
        (row for part in loaded.values() for row in part.remove_columns("image")),
        pd.read_parquet(tmp_path / "parquet/data").to_dict("records"),
        pd.read_parquet(tmp_path / "xlsa17/metadata.parquet").to_dict("records"),
    ):
        assert {row["image_id"]: list(row["labels"]) for row in rows} == wanted
    images = autoset.ImageDataset(out, None, size=8, multi_label=True)
    _, targets = next(iter(torch.utils.data.DataLoader(images, len(images))))
    for name, target in zip(images.image_ids.to_pylist(), targets, strict=True):
        assert target.tolist() == [each in wanted[name] for each in images.classes]
