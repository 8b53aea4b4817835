import json
import shutil

import numpy as np
import outputs
import pandas as pd
import pytest
import torch
import worlds
from PIL import Image

from autoset.config import load
from autoset.errors import UserError
from autoset.exports import export
from autoset.models import patches
from autoset.prediction.predict import predict
from autoset.training.data import TrainingData

SIDE, OBJECT = 112, 42


def scene(name, random):
    """The thing, small, on large blotches of the colours that no class has."""
    canvas = Image.fromarray(
        random.integers([0, 0, 120], [256, 110, 256], (3, 3, 3)).astype(np.uint8)
    ).resize((SIDE, SIDE))
    thing = worlds.picture(list(worlds.NAMES).index(name) / len(worlds.NAMES), random, OBJECT)
    corner = random.integers(0, SIDE - OBJECT, 2)
    canvas.paste(thing, corner.tolist())
    return canvas


@pytest.mark.parametrize(
    ("settings", "size"),
    [
        ({}, 28),
        ({"train.attention.enabled": True}, 56),
        ({"train.attention.enabled": True, "backbone.size": 42}, 42),
    ],
)
def test_attention_looks_closer_than_a_small_first_look(built, settings, size):
    assert TrainingData(built, load(None, settings), keep_test_split=True).backbone.size == size


def test_attention_beats_the_whole_image_in_clutter_and_draws_its_patches(command, dataset, tmp_path):
    random, run, test = np.random.default_rng(0), tmp_path / "run", tmp_path / "test"
    for row in pd.read_parquet(dataset / "manifest.parquet").itertuples():
        scene(row.label, random).save(dataset / row.path)
    manifest = pd.read_parquet(dataset / "manifest.parquet")
    manifest.drop(columns="digest").to_parquet(dataset / "manifest.parquet")  # Or the change is noticed.
    shutil.rmtree(outputs.work(dataset))
    for name in worlds.CLASSES:
        (test / name).mkdir(parents=True)
        for image in range(12):
            scene(name, random).save(test / name / f"{image}.png")
    settings = f"backbone.size={SIDE}", "train.attention.part_size=28", "train.max_images=12"
    command(
        "train", dataset, "--out", run, "--attention", "--test", test, *(f"--set={each}" for each in settings)
    )
    metrics = json.loads((run / "metrics.json").read_text())
    levels = metrics["levels"]
    assert metrics["accuracy"] == levels["fused"]
    assert 100 - levels["fused"] < 0.5 * (100 - levels["whole"])
    assert levels["part"] > levels["whole"]
    assert Image.open(run / "patches.png").width > 1000

    table = predict(run, test, patches=tmp_path / "looked.png", settings={"train.unknown": False})
    right = table["label"] == table["image"].str.split("/").str[-2]
    assert 100 * right.mean() == pytest.approx(metrics["accuracy"], abs=0.01)
    assert Image.open(tmp_path / "looked.png").width > 1000
    with pytest.raises(UserError, match="not there yet"):
        predict(run, test, patches=tmp_path / "looked.png")
    Image.new("RGB", (1, 1)).save(tmp_path / "dot.png")
    assert predict(run, tmp_path / "dot.png")["problem"][0] == "unknown"
    with pytest.raises(UserError, match="ONNX cannot hold it"):
        export(run, "onnx", tmp_path / "onnx")


def test_the_filter_boxes_the_object_and_falls_back_to_the_whole_image():
    cells = torch.tensor([0.0, 1.0]).repeat(10, 10, 1)
    selector = patches.ObjectFilter(torch.tensor([1.0, -1.0]), torch.tensor(0.0))
    boxes, passes = selector.choose(cells, 2, 0.8)
    assert passes and boxes.tolist() == [patches.WHOLE.tolist()]
    cells[1:4, 5:9] = torch.tensor([1.0, 0.0])
    boxes, passes = selector.choose(cells, 2, 0.8)
    assert not passes
    assert patches.overlap(boxes[0], torch.tensor([0.5, 0.1, 0.9, 0.4])) > 0.55


def test_filters_that_fire_together_become_one_part_detector():
    torch.manual_seed(0)
    cells = 0.05 * torch.randn(8, 8, 9)
    cells[:4, :4, :3] += 1
    cells[:4, 4:, 3:6] += 1
    cells[4:, :4, 6:] += 1
    boxes = patches.PartDetectors.fit(cells.flatten(0, 1), 3, 0).choose(cells, torch.ones(8, 8))
    assert sorted(boxes.tolist()) == [[0, 0, 0.5, 0.5], [0, 0.5, 0.5, 1], [0.5, 0, 1, 0.5]]
