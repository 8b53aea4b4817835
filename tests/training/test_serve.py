"""A run in use: photos of no known class, the predictor, and ONNX."""

import io
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import outputs
import pandas as pd
import pytest
import torch
import worlds
from PIL import ExifTags, Image

import autoset
from autoset.errors import UserError
from autoset.models import familiarity
from autoset.models.backbones import hub
from autoset.models.examples import Examples

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read when the library loads.
import onnxruntime

OFF = {"train.unknown": False}


@pytest.fixture(scope="module")
def home(tmp_path_factory, built):
    home = tmp_path_factory.mktemp("serve")
    autoset.train(outputs.copy(built, home / "dataset"), home / "run")
    return home


def things(table):
    return table["image"].str.split("/").str[-2]


def test_photos_of_no_known_class_are_unknown_unless_that_is_turned_off(home, photos, command, tmp_path):
    table = pd.read_csv(io.StringIO(command("predict", home / "run", photos)))
    known = things(table).isin(worlds.CLASSES)
    assert (table["label"] == things(table))[known].mean() >= 0.9
    assert table["label"][~known].isna().all() and set(table["problem"][~known]) == {"unknown"}
    assert autoset.predict(home / "run", photos, settings=OFF)["label"].notna().all()
    metrics = autoset.train(home / "dataset", tmp_path / "run", test=photos)
    assert metrics["refused"]["known"] <= 10 and metrics["refused"]["other"] == 100
    assert metrics["counts"]["examples_of_unknown"] > 50
    autoset.train(home / "dataset", tmp_path / "run", settings=OFF)
    assert autoset.predict(tmp_path / "run", photos)["label"].notna().all()


def test_a_small_loose_class_is_not_refused_whole():
    random = torch.Generator().manual_seed(0)

    def draw(sizes):
        labels = torch.arange(3).repeat_interleave(torch.tensor(sizes))
        spread = torch.tensor([0.05, 0.05, 0.4])[labels, None]
        return Examples(
            torch.eye(16)[labels] + spread * torch.randn(len(labels), 16, generator=random), labels
        )

    fitted = familiarity.fit(
        draw([200, 200, 10]), validation := draw([200, 200, 3]), torch.zeros(0, 16), 0.05
    )
    assert (fitted.margin(validation.features[-3:]) >= 0).any()


def test_a_photo_gains_nothing_by_being_far_from_the_rejects():
    noise = 0.1 * torch.randn(90, 16, generator=torch.Generator().manual_seed(0))
    known = Examples(torch.eye(16)[labels := torch.arange(60) % 2] + noise[:60], labels)
    fitted = familiarity.fit(known[:40], known[40:], torch.eye(16)[2] + noise[60:], 0.02)
    opposite = -9 * torch.eye(16)[2:3]
    assert fitted.margin(opposite) < min(0, fitted._replace(floor=torch.tensor(-1.0)).margin(opposite))


def test_without_rejects_a_photo_unlike_every_class_is_still_unknown(dataset, photos, tmp_path):
    shutil.rmtree(outputs.work(dataset))
    metrics = autoset.train(dataset, tmp_path / "run", test=photos)
    assert metrics["counts"]["examples_of_unknown"] == 0
    assert metrics["refused"]["known"] <= 10 and metrics["refused"]["other"] >= 50


def test_a_predictor_takes_photos_in_any_form_and_loads_nothing_again(home, photos, monkeypatch):
    predictor, path = autoset.load(home / "run"), photos / "lemon/0.png"
    [expected] = autoset.predict(home / "run", path)["score"]
    monkeypatch.setattr(hub, "folder", None)
    image, exif = Image.open(path), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(turned := io.BytesIO(), "PNG", exif=exif)
    pixels = np.asarray(image)
    forms = [path, str(path), path.read_bytes(), image, image.convert("RGBA"), Image.open(turned), pixels]
    several = (
        forms,
        tuple(forms),
        iter(forms),
        np.stack([pixels] * 9),
        pd.Series([path]),
        np.array([str(path)]),
    )
    for given in *forms, torch.tensor(pixels), *several:
        table = predictor(given)
        assert set(table["label"]) == {"lemon"} and np.allclose(table["score"], expected, atol=1e-5)
    assert predictor(forms)["image"].tolist() == [str(path), str(path), 2, 3, 4, 5, 6]
    assert predictor([]).empty


def test_a_predictor_answers_bad_photos_in_their_place_and_refuses_what_is_no_photo(home, photos):
    predictor, good = autoset.load(home / "run", settings=OFF), (photos / "plum/0.png").read_bytes()
    bad = [b"text", Image.open(io.BytesIO(good[:200])), np.zeros((0, 4, 3), np.uint8)]
    table = predictor([bad[0], good, *bad[1:]], top=2)
    assert table["image"].tolist() == [0, 1, 1, 2, 3]
    assert table["problem"].notna().tolist() == [True, False, False, True, True]
    assert predictor(bad[0])["problem"][0].startswith("not_an_image")
    clear, white = predictor([Image.new("LA", (9, 9), (0, 0)), np.full((9, 9), 255, np.uint8)])["score"]
    assert clear == pytest.approx(white)
    for wrong in np.zeros((8, 8, 3)), np.zeros((3, 8, 8), np.uint8), None, [5]:
        with pytest.raises(UserError, match="uint8 array"):
            predictor(wrong)


def test_one_photo_and_an_unknown_word_need_no_torch(home, photos):
    calls = "a.predict(sys.argv[1], sys.argv[2]); a.search(sys.argv[3], 'quixotic')"
    code = f"import sys, autoset as a; {calls}; print(*{{'torch', 'transformers'}} & sys.modules.keys())"
    arguments = home / "run", photos / "plum/0.png", home / "dataset"
    assert subprocess.check_output([sys.executable, "-c", code, *arguments], text=True).strip() == ""


def test_what_was_stored_with_int8_works_where_there_is_a_gpu(home, dataset, photos, tmp_path, monkeypatch):
    """Only the report of a GPU is faked. That is what takes a backbone off its int8 path."""
    run = shutil.copytree(home / "run", tmp_path / "run")
    for path in run / "model.json", dataset / "run.json":
        record = json.loads(path.read_bytes())
        record.get("config", record)["backbone"]["dtype"] = "int8"
        path.write_text(json.dumps(record))
    expected = autoset.predict(run, photos)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    pd.testing.assert_frame_equal(autoset.load(run)(photos), expected, atol=1e-4)
    assert set(autoset.load(run, settings=OFF | {"backbone.dtype": "int8"})(photos / "plum")["label"]) == {
        "plum"
    }
    monkeypatch.setattr(torch.optim.Optimizer, "_accelerator_graph_capture_health_check", lambda _: None)
    assert autoset.train(dataset, tmp_path / "new")["accuracy"] >= 90


@pytest.mark.parametrize("kind", ["classifier", "zero-shot"])
def test_onnx_gives_the_predictor_s_answers_at_any_size(home, kind, world, command, tmp_path):
    run = home / "run"
    if kind == "zero-shot":
        classes = [*worlds.CLASSES, "mint"]
        world.build(dataset := outputs.copy(home / "dataset", tmp_path / "dataset"), classes=classes)
        (unseen := tmp_path / "unseen.txt").write_text("plum\n")
        rows = (f"{name},{number},{number % 2}\n" for number, name in enumerate(classes))
        (table := tmp_path / "table.csv").write_text("class,a,b\n" + "".join(rows))
        autoset.zsl_train(dataset, run := tmp_path / "run", unseen=unseen, semantics=table)
    command("export", run, "--format", "onnx", "--out", out := tmp_path / "out")
    session, classes = (
        onnxruntime.InferenceSession(out / "model.onnx"),
        (out / "classes.txt").read_text().splitlines(),
    )
    predictor, refuser, random = autoset.load(run, settings=OFF), autoset.load(run), np.random.default_rng(0)
    for number, size in enumerate([(1, 1), (9, 40), (28, 28), (333, 20), (640, 481), (64, 64)] * 2):
        pixels = np.asarray(worlds.picture(number / 12, random).resize(size))
        scores, *unknown = session.run(None, {"image": pixels})
        expected = predictor(pixels, top=9).set_index("label")["score"]
        assert scores == pytest.approx(expected[classes].to_numpy(), abs=0.005)
        assert unknown == ([refuser(pixels)["problem"][0] == "unknown"] if kind == "classifier" else [])


def test_what_onnx_cannot_hold_is_refused(home, tmp_path):
    with pytest.raises(UserError, match="not a trained run"):
        autoset.export(home / "dataset", "onnx", tmp_path / "out")
    path = shutil.copytree(home / "run", tmp_path / "run") / "model.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"backbone": None}))
    with pytest.raises(UserError, match="no backbone to export"):
        autoset.export(tmp_path / "run", "onnx", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_dataset_with_several_labels_gives_a_run_with_several(dataset, command, tmp_path):
    """Half of the cherries are given an apple beside them, and lemons a parent."""
    run, random = tmp_path / "run", np.random.default_rng(3)

    def both():
        return Image.fromarray(np.hstack([worlds.picture(hue, random) for hue in (0, 1 / 3)]))

    rows = pd.read_parquet(dataset / "manifest.parquet").drop(columns="digest")
    rows["labels"] = [[label, "citrus"] if label == "lemon" else [label] for label in rows["label"]]
    for row in rows[rows["label"] == "cherry"][::2].itertuples():
        both().save(dataset / row.path)
        row.labels.append("green apple")
    rows.to_parquet(dataset / "manifest.parquet")
    shutil.rmtree(outputs.work(dataset))
    record = json.loads((dataset / "run.json").read_bytes())
    record["config"]["multi_label"] = True
    record["classes"].append(record["classes"][1] | {"name": "citrus", "label_id": 4, "kept": 0})
    record["classes"][1]["parent"] = "citrus"
    (dataset / "run.json").write_text(json.dumps(record))

    assert autoset.train(dataset, run)["f1"] > 90
    both().save(tmp_path / "both.png")
    printed = pd.read_csv(io.StringIO(command("predict", run, tmp_path / "both.png", "--top", 2)))
    assert set(json.loads(printed["labels"][0])) == set(printed["label"]) == {"cherry", "green apple"}
    assert printed["score"].min() > 0.5
    table = autoset.load(run)([worlds.picture(hue, random) for hue in (0, 1 / 6)])
    assert table["labels"].tolist() == [["cherry"], ["lemon", "citrus"]]
    with pytest.raises(UserError, match="looks for one object"):
        autoset.train(dataset, run, attention=True)
