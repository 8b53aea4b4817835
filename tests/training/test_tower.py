import json

import pytest
from PIL import Image

from autoset.config.backbone import BackboneConfig
from autoset.errors import UserError
from autoset.models.backbones.backbone import Backbone
from autoset.training.tower.train import train_tower

SMALL = {
    "tower.size": 28,
    "tower.widths": [8, 16],
    "tower.dimensions": 16,
    "tower.epochs": 6,
    "tower.batch": 24,
    "tower.rate": 0.02,
}


def test_a_tower_learns_from_clicks_and_builds_with_no_download(command, new_world, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: pytest.fail("downloaded"))
    world, tower = new_world(each=25), tmp_path / "tower"
    world.add("broken", b"no picture", ("lemon", 3))
    world.add("absent", None, ("lemon", 3))
    world.add("private", Image.new("RGB", (9, 9)), ("jane doe", 50))
    settings = (f"--set={key}={value}" for key, value in SMALL.items())
    command("tower", world.log, "--images", world.images, "--out", tower, *settings)
    metrics = json.loads((tower / "metrics.json").read_text())
    assert metrics["mean_average_precision"] > 2 * metrics["chance_precision"]
    assert (metrics["counts"]["unreadable"], metrics["counts"]["missing"]) == (1, 1)
    assert sum(metrics["counts"].values()) == len(world.truth) + 3
    assert not any(b"jane" in path.read_bytes() for path in tower.rglob("*.json"))
    assert Backbone(BackboneConfig(model=str(tower))).size == 28

    world.settings = {}
    estimate = world.build(tmp_path / "dataset", config=tower / "build.yaml").estimated_precision
    assert 0.5 < estimate < world.score(tmp_path / "dataset")[0] + 0.05
    assert min(world.score(tmp_path / "dataset")) > 0.85
    with pytest.raises(UserError, match="cannot aim"):
        world.build(
            tmp_path / "dataset", {"precision": 0.9, "labels.visual_weight": 1}, config=tower / "build.yaml"
        )


def test_the_regulariser_keeps_filters_apart(world, tmp_path):
    plain, regularised = (
        train_tower(
            world.log,
            images=world.images,
            out=tmp_path / "tower",
            work=tmp_path / "work",
            settings=SMALL | {"tower.regulariser": weight},
        )
        for weight in (0, 1)
    )
    assert regularised["filter_similarity"] < plain["filter_similarity"] / 2
    assert regularised["cosine"] > 0.9 * plain["cosine"]


def test_a_log_without_common_words_is_refused(world, tmp_path):
    with pytest.raises(UserError, match="lower rare_below"):
        train_tower(world.log, images=world.images, out=tmp_path / "tower", settings={"rare_below": 1000})
    with pytest.raises(UserError, match="Choose a new folder"):
        train_tower(world.log, images=world.images, out=world.images)
