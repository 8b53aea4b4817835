"""The second opinion, from a tiny random SigLIP that has been told what each name looks like."""

import numpy as np
import pandas as pd
import pytest
import worlds

import autoset
from autoset import ClassSpec

HUES = {name: number / len(worlds.NAMES) for number, name in enumerate(worlds.NAMES)}


@pytest.fixture
def teacher(tiny_siglip, monkeypatch):
    worlds.teach_siglip(monkeypatch, tiny_siglip, HUES)
    return {"labels.second_opinion": tiny_siglip, "export_images": False}


@pytest.fixture
def unnamed(new_world, tmp_path):
    """Half of the texts give only a brand. The given features are blurred, but the pictures are clear."""
    world, random = new_world(each=0), np.random.default_rng(0)
    for number, thing in enumerate([*HUES] * 40):
        world.truth[name := f"img{number}"] = thing
        brand = f"brand{number % 6 // 2}"
        world.add(name, worlds.picture(HUES[thing], random), (f"{brand} {thing * (number % 12 < 6)}", 1))
    things = pd.get_dummies(pd.Series(world.truth)).to_numpy() @ random.standard_normal((6, 32))
    blurred = things + 1.7 * random.standard_normal(things.shape)
    features = pd.DataFrame({"image_id": list(world.truth), "embedding": list(blurred)})
    features.to_parquet(tmp_path / "features.parquet")
    return world, {"features": tmp_path / "features.parquet", "work": tmp_path / "work"}


def test_it_settles_what_the_text_does_not_name_on_a_bounded_number_of_images(unnamed, teacher, tmp_path):
    world, inputs = unnamed
    world.build(tmp_path / "alone", **inputs)
    result = world.build(
        tmp_path / "taught", teacher | {"labels.opinions": 120, "labels.ask_above": 0.02}, **inputs
    )
    assert 0 < result.run["counts"]["second_opinions"] <= 120
    assert sum(world.score(tmp_path / "taught")) > sum(world.score(tmp_path / "alone")) + 0.03


def test_without_the_model_a_build_goes_on_and_says_so(unnamed, tmp_path, monkeypatch, capsys):
    def offline(model):
        raise autoset.UserError("No network.")

    world, inputs = unnamed
    found = autoset.models.backbones.hub.folder
    monkeypatch.setattr(
        "autoset.models.backbones.hub.folder", lambda m: (offline if "google" in m else found)(m)
    )
    settings = {"labels.second_opinion": autoset.Config().labels.second_opinion, "labels.ask_above": 0.02}
    assert world.build(tmp_path / "out", settings, **inputs).kept > 80
    assert "Going on without it" in " ".join(capsys.readouterr().err.split())


def test_a_log_that_needs_none_pays_nothing(world, teacher, tmp_path):
    assert world.build(tmp_path / "out", teacher).record.counts.second_opinions == 0


def test_a_description_outranks_most_clicks(new_world, teacher, tmp_path):
    world = new_world(each=20, noise=0)
    for image, thing in world.truth.items():
        if thing == "plum" or (thing == "cherry" and image < "img060"):
            world.add(image, None, ("sweetie", 20))
    classes = [ClassSpec(name="sweetie", description="a kind of cherry"), "blueberry"]
    kept = pd.read_parquet(world.build(tmp_path / "out", teacher, classes=classes).out + "/manifest.parquet")
    shown = kept.image_id[kept.label == "sweetie"].map(world.truth)
    assert set(shown) == {"cherry"} and len(shown) >= 10


def test_another_kind_of_model_is_refused_before_any_work(world, tiny_models, tmp_path):
    with pytest.raises(autoset.UserError, match="must be a SigLIP model"):
        world.build(tmp_path / "out", {"labels.second_opinion": tiny_models["backbone.model"]})
    assert not (tmp_path / "out").exists()
