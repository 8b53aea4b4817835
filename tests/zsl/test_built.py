"""From a click log over coloured tiles, through a real build, to labels for new photos."""

import json
import shutil
from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from autoset.config import load
from autoset.errors import UserError
from autoset.inputs.classes import ClassSpec
from autoset.mining.build import build
from autoset.models.backbones import siglip
from autoset.models.backbones.backbone import Backbone
from autoset.prediction.predict import predict
from autoset.zsl import semantics, sources
from autoset.zsl.train import zsl_train

NAMES = """amber basalt cobalt damson ebony fawn garnet heather indigo
jade khaki lilac mauve nutmeg ochre pewter quartz russet"""
COLOURS = dict(zip(NAMES.split(), product([50, 125, 200], [50, 125, 200], [70, 180]), strict=True))
NEW = "heather"
"""In no class list."""
EMPTY = "khaki"
"""Listed, but never clicked."""
HELD = "jade"
"""Has images, and is named as unseen."""
LISTED = [name for name in COLOURS if name != NEW]


def colour_words(texts, model):
    """Stands in for the sentence model: a colour's name means its colour."""
    vectors = np.array(
        [[*np.subtract(COLOURS.get(text.split(":")[0], (0, 0, 0)), 125), 99] for text in texts]
    )
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def tiles(folder, names, count, random):
    """Writes `<class>/<n>.png`, and a Parquet file of made-up embeddings beside the folder."""
    rows = []
    for name, number in product(names, range(count)):
        (folder / name).mkdir(parents=True, exist_ok=True)
        pixels = np.add(COLOURS[name], random.normal(0, 15, (28, 28, 1))).clip(0, 255)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / name / f"{number}.png")
        embedding = np.append(np.subtract(COLOURS[name], 125), [99] + [0] * 28) + random.normal(0, 5, 32)
        rows.append((f"{name}/{number}.png", embedding))
    table = pd.DataFrame(rows, columns=["image_id", "embedding"])
    table.to_parquet(folder.with_suffix(".parquet"))
    return table["image_id"]


def attribute_table(path, names):
    path.write_text("class,r,g,b\n" + "".join(f"{n},{','.join(map(str, COLOURS[n]))}\n" for n in names))
    return path


@pytest.fixture(scope="module")
def home(tmp_path_factory, tiny_models):
    from transformers import Dinov2Config, Dinov2Model

    home, random = tmp_path_factory.mktemp("colours"), np.random.default_rng(0)
    torch.manual_seed(0)
    tiny = Dinov2Config(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, image_size=28)
    Dinov2Model(tiny).save_pretrained(home / "backbone")
    ids = tiles(home / "images", [name for name in LISTED if name != EMPTY], 20, random)
    tiles(home / "test", COLOURS, 4, random)
    (home / "test/amber/broken.png").write_bytes(b"<html>")
    log = pd.DataFrame({"image_id": ids, "query": ids.str.split("/").str[0], "clicks": 5})
    log.to_csv(home / "clicks.csv", index=False)
    attribute_table(home / "attributes.csv", LISTED)
    (home / "unseen.txt").write_text(f"\ufeff{HELD.upper()}\r\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("autoset.labelling.model.embed_texts", colour_words)
        patch.setattr(semantics, "embed_texts", colour_words)
        build(
            home / "clicks.csv",
            classes=LISTED,
            out=home / "dataset",
            images=home / "images",
            features=home / "images.parquet",
            settings={"text_model": tiny_models["text_model"], "labels.second_opinion": None},
        )
        yield home


@pytest.fixture
def with_backbone(home, small):
    return {**small, "backbone": {"model": str(home / "backbone"), "size": 28, "dtype": "float32"}}


def test_a_run_labels_photos_by_itself_and_takes_a_new_class(home, with_backbone, tmp_path):
    shutil.copytree(home / "dataset", tmp_path / "dataset")
    inputs = {"unseen": home / "unseen.txt", "semantics": home / "attributes.csv", "test": home / "test"}
    metrics = zsl_train(tmp_path / "dataset", tmp_path / "run", **inputs, settings=with_backbone)
    assert metrics["H"] > 70
    assert (metrics["counts"]["test_of_no_listed_class"], metrics["counts"]["test_unreadable"]) == (4, 1)

    shutil.rmtree(tmp_path / "dataset")
    photos = [str(home / "test" / name) for name in (f"{HELD}/0.png", "amber/0.png", "amber/broken.png")]
    table = predict(tmp_path / "run", photos)
    assert table["image"].tolist() == photos
    assert table["label"][:2].tolist() == [HELD, "amber"]
    assert "not_an_image" in table["problem"][2]

    table = predict(
        tmp_path / "run", home / "test" / NEW, new_classes=attribute_table(tmp_path / "new.csv", [NEW])
    )
    assert table["image"][0] == str(home / "test" / NEW / "0.png")
    assert table["label"].mode()[0] == NEW
    with pytest.raises(UserError, match="None of the images can be read"):
        predict(tmp_path / "run", photos[2])


@pytest.fixture
def by_name(home, with_backbone, tiny_siglip, monkeypatch):
    """Settings with a random SigLIP, for which a colour's name means a plain tile of that colour."""
    plain = [Image.new("RGB", (28, 28), colour) for colour in COLOURS.values()]
    looks = dict(zip(COLOURS, Backbone(siglip.backbone(tiny_siglip)).embed(plain), strict=True))
    monkeypatch.setattr(
        siglip, "embed_names", lambda texts, model: np.stack([looks[text.split()[-1]] for text in texts])
    )
    # Only the vision-language model can know the names now.
    monkeypatch.setattr(semantics, "embed_texts", None)
    return {**with_backbone, "labels.second_opinion": tiny_siglip, "zsl.default.shown": 90}


def test_names_are_matched_to_photos_by_the_vision_language_model(home, by_name, tmp_path, monkeypatch):
    shutil.copytree(home / "dataset", tmp_path / "dataset")
    embed, sizes = Backbone.embed, []
    monkeypatch.setattr(
        Backbone, "embed", lambda self, images: sizes.extend([self.size] * len(images)) or embed(self, images)
    )
    inputs = {"unseen": home / "unseen.txt", "test": home / "test", "settings": by_name}
    metrics = zsl_train(tmp_path / "dataset", tmp_path / "run", **inputs)
    assert metrics["method"] == "default-by-name"
    assert min(metrics["u"], metrics["s"]) > 80
    assert metrics["validation"]["seen_accuracy"] - metrics["validation"]["s"] <= 3.01
    # The slow model saw its share of the 300 training images, and the 72 test photos.
    assert (sizes.count(28), sizes.count(32)) == (300 + 72, 90 + 72)

    shutil.rmtree(tmp_path / "dataset")
    table = predict(tmp_path / "run", home / "test", new_classes=[ClassSpec(name="mist", description=NEW)])
    truth = table["image"].str.split("/").str[-2].replace(NEW, "mist")
    assert (table["label"] == truth).mean() > 0.8
    assert table["label"][truth == "mist"].mode()[0] == "mist"


def test_by_name_with_a_few_shots_is_tested_on_mined_images(home, by_name, tmp_path):
    settings = {**by_name, "zsl.shots": 2}
    metrics = zsl_train(home / "dataset", tmp_path, unseen=home / "unseen.txt", settings=settings)
    assert metrics["H"] > 80


def test_only_the_default_on_words_asks_the_vision_language_model(home, with_backbone, tmp_path, caplog):
    settings = {**with_backbone, "labels.second_opinion": str(tmp_path / "no such model")}
    for options in {"semantics": home / "attributes.csv"}, {"method": "ale"}:
        zsl_train(home / "dataset", tmp_path / "run", **options, settings=settings)
    assert "vision-language" not in caplog.text
    assert zsl_train(home / "dataset", tmp_path / "run", settings=settings)["method"] == "default"
    assert "Without a vision-language model" in caplog.text


def test_semantics_that_predict_nothing_take_no_photos(home, small, tmp_path, caplog, monkeypatch):
    random = np.random.default_rng(0)
    monkeypatch.setattr(semantics, "embed_texts", lambda texts, model: random.normal(size=(len(texts), 16)))
    settings = {**small, "zsl.folds": 5}
    metrics = zsl_train(home / "dataset", tmp_path, unseen=home / "unseen.txt", settings=settings)
    assert "do not tell validation classes apart" in caplog.text
    assert (metrics["u"], metrics["s"]) == (0, metrics["seen_accuracy"])
    table = predict(tmp_path, features=home / "test.parquet", new_classes=[NEW])
    assert not table["label"].isin([HELD, EMPTY, NEW]).any()
    assert "never chooses a class without images" in caplog.text


def test_no_image_of_an_unseen_class_or_of_the_test_split_trains(home):
    data = sources.read(home / "dataset", load(None, {"zsl.max_images": 15}), unseen=home / "unseen.txt")
    manifest = pd.read_parquet(home / "dataset/manifest.parquet")
    assert data.classes[data.seen :] == [HELD, EMPTY]
    sizes = manifest.query("split != 'test' and label != @HELD").groupby("label").size()
    assert data.train.counts().tolist() == sizes[data.classes[: data.seen]].clip(upper=15).tolist()
    assert len(data.train) + len(data.test) + data.counts["over_max_images"] == len(manifest)
    assert torch.cdist(data.train.features, data.test.features).min() > 0.01


def test_empty_classes_are_unseen_by_default_and_names_give_semantics(home, small, tmp_path):
    metrics = zsl_train(home / "dataset", tmp_path / "run", settings=small)
    assert json.loads((tmp_path / "run/model.json").read_text())["classes"][-1] == EMPTY
    assert (metrics["u"], metrics["H"]) == (None, None)
    assert metrics["s"] > 70
    new = [ClassSpec(name=NEW, description="a dull purple")]
    table = predict(tmp_path / "run", features=home / "test.parquet", new_classes=new)
    for name in EMPTY, NEW:
        assert table["label"][table["image"].str.startswith(name)].mode()[0] == name


def test_transductive_methods_need_unlabelled_images(home, small, tmp_path):
    options = {"method": "default-transductive", "settings": small}
    with pytest.raises(UserError, match="Pass --unlabelled or --test"):
        zsl_train(home / "dataset", tmp_path, **options)
    assert zsl_train(home / "dataset", tmp_path, unlabelled=home / "test.parquet", **options)["transductive"]


def test_a_misspelt_unseen_class_is_pointed_out(home, tmp_path, caplog):
    (tmp_path / "unseen.txt").write_text("cobolt\n")
    assert sources.read(home / "dataset", load(), unseen=tmp_path / "unseen.txt").classes[-1] == "cobolt"
    assert "Did you mean 'cobalt'" in caplog.text


def test_inputs_that_cannot_work_are_explained(home, with_backbone, tmp_path):
    (tmp_path / "unseen.txt").write_text("\n".join(LISTED[3:]))
    with pytest.raises(UserError, match="4 or more classes with images, but there are 3"):
        sources.read(home / "dataset", load(), unseen=tmp_path / "unseen.txt")
    with pytest.raises(UserError, match="built from --features"):
        sources.read(home / "dataset", load(), test=home / "test")
    with pytest.raises(UserError, match="must hold <class>/<image>"):
        sources.read(home / "dataset", load(None, with_backbone), test=home / "test/amber")
    attributes = {"semantics": home / "attributes.csv", "method": "default-by-name"}
    with pytest.raises(UserError, match="photos and words"):
        zsl_train(home / "dataset", tmp_path / "run", **attributes)
    with pytest.raises(UserError, match="not a finished dataset"):
        sources.read(home / "images", load())
