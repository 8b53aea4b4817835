import io
import json
import shutil

import numpy as np
import outputs
import pandas as pd
import pytest
import torch
import transformers
from safetensors.torch import load_file

from autoset.config.backbone import BackboneConfig
from autoset.dataset.reader import BuiltDataset
from autoset.errors import UserError
from autoset.inputs.classes import ClassSpec
from autoset.models import head, neurons
from autoset.models.examples import Examples
from autoset.prediction.predict import predict
from autoset.training.train import train


def change(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_train_then_predict_from_a_moved_run(command, dataset, photos, tmp_path):
    printed = command("train", dataset, "--out", tmp_path / "run", "--test", photos)
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert metrics["accuracy"] >= 90
    assert f"top-1 {metrics['accuracy']:.1f}" in printed
    counts = metrics["counts"]
    assert (counts["test"], counts["test_of_no_listed_class"]) == (20, 10)
    assert counts["train"] + counts["validation"] == len(BuiltDataset(dataset).manifest())

    moved = (tmp_path / "run").rename(tmp_path / "moved")
    shutil.rmtree(dataset)
    (tmp_path / "broken.jpg").write_text("no picture")
    table = pd.read_csv(
        io.StringIO(command("predict", moved, photos / "lemon", tmp_path / "broken.jpg", "--top", 9))
    )
    assert set(table.groupby("image").first()["label"].dropna()) == {"lemon"}
    np.testing.assert_allclose(table.dropna(subset="score").groupby("image")["score"].sum(), 1, atol=0.002)
    assert table["problem"].count() == 1


def test_the_test_split_is_not_learned_from_and_an_empty_class_counts_as_wrong(dataset, tmp_path):
    manifest = pd.read_parquet(dataset / "manifest.parquet")
    manifest.loc[manifest["label"] == "plum", "split"] = "test"
    manifest.to_parquet(dataset / "manifest.parquet")
    shutil.rmtree(outputs.work(dataset))
    tested = manifest[manifest["split"] == "test"]
    metrics = train(dataset, tmp_path / "run")
    assert metrics["counts"]["test"] == len(tested)
    assert not (outputs.work(dataset)).exists()
    assert metrics["top5_accuracy"] == pytest.approx(100 * (tested["label"] != "plum").mean(), abs=0.01)


def test_a_build_from_features_trains_and_predicts_on_features(dataset, tmp_path):
    built = BuiltDataset(dataset)
    rows = built.manifest().to_pandas()
    vectors = list(built.features(rows["image_id"].tolist(), None))
    names = rows["label"] + "/" + rows["image_id"]
    pd.DataFrame({"image_id": names, "embedding": vectors}).to_parquet(features := tmp_path / "test.parquet")
    change(dataset / "run.json", feature_size=None)
    assert train(dataset, tmp_path / "run", test=features)["accuracy"] > 90
    assert (predict(tmp_path / "run", features=features)["label"] == rows["label"]).mean() > 0.9
    with pytest.raises(UserError, match="cannot read photos"):
        predict(tmp_path / "run", "photo.jpg")
    with pytest.raises(UserError, match=r"set backbone\.model"):
        train(dataset, tmp_path / "other", attention=True)


def test_finetuning_changes_only_the_last_layers_and_travels_with_the_run(
    dataset, photos, tiny_models, tmp_path
):
    settings = {"train.finetune": {"epochs": 3, "rate": 1e-3, "batch": 16}, "backbone.dtype": "float32"}
    metrics = train(dataset, tmp_path / "run", test=photos, settings=settings)
    assert metrics["epochs"] > 0
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    before, after = (
        load_file(f"{path}/model.safetensors") for path in (tiny_models["backbone.model"], moved / "backbone")
    )
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert "encoder.layer.1.mlp.fc2.weight" in changed
    assert not any(name.startswith(("embeddings", "encoder.layer.0")) for name in changed)
    assert set(predict(moved, photos / "cherry")["label"]) == {"cherry"}
    with pytest.raises(UserError, match="would be replaced"):
        train(dataset, moved, settings={"backbone.model": str(moved / "backbone")})
    shutil.rmtree(moved / "backbone")
    with pytest.raises(UserError, match="damaged"):
        predict(moved, photos / "cherry")


@pytest.fixture
def knowing(tmp_path):
    """A classifier whose neuron n fires on feature n."""
    labels = ["finch, Fringilla", "crane", "crane", "jaguar", *"abcdefghijklmnopqrst"]
    config = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 64], depths=[1, 1], id2label=dict(enumerate(labels))
    )
    model = transformers.ResNetForImageClassification(config)
    model.classifier[1].weight.data = torch.eye(len(labels), 64)
    model.save_pretrained(tmp_path / "knowing")
    return BackboneConfig(model=str(tmp_path / "knowing"))


def test_old_neurons_are_found_by_name_confirmed_by_looks_and_help_with_few_images(knowing):
    classes = [ClassSpec(name=name) for name in ("House Finch", "crane", "jaguar", "goldfinch")]
    torch.manual_seed(0)

    def examples(each, noise):
        labels = torch.arange(4).repeat(each)
        # This jaguar is a namesake: the old neuron stays quiet on it.
        means = torch.eye(64)[[0, 2, 40, 41]] - torch.eye(64)[3]
        return Examples(means[labels] + noise * torch.randn(len(labels), 64), labels)

    few, validation, test = examples(3, 0.3), examples(1, 0.3), examples(200, 0.3)
    old, found = neurons.related(knowing.model, classes, few)
    assert found == {"House Finch": "finch, Fringilla", "crane": "crane"}
    assert old[:2].argmax(1).tolist() == [0, 2]
    plain, reused = (
        (head.fit(few, validation, 4, start).final.logits(test.features).argmax(1) == test.labels)
        .float()
        .mean()
        for start in (None, old)
    )
    assert reused > plain + 0.05


def test_mistakes_in_training_are_explained(dataset, photos, tmp_path):
    with pytest.raises(UserError, match="Choose a new folder"):
        train(dataset, photos)
    with pytest.raises(UserError, match="must hold <class>/<image>"):
        train(dataset, tmp_path / "run", test=photos / "mint")
    assert not (tmp_path / "run").exists()
    train(dataset, tmp_path / "run", settings={"train.max_images": 2})
    with pytest.raises(UserError, match="use `autoset zsl train`"):
        predict(tmp_path / "run", photos, new_classes=["fig"])
    with pytest.raises(UserError, match="chooses no patches"):
        predict(tmp_path / "run", photos, patches=tmp_path / "patches.png")
    manifest = pd.read_parquet(dataset / "manifest.parquet")
    manifest[manifest["label"] == "plum"].to_parquet(dataset / "manifest.parquet")
    with pytest.raises(UserError, match="two or more classes"):
        train(dataset, tmp_path / "run")
