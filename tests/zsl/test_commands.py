import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image

from autoset.errors import UserError
from autoset.prediction.predict import predict
from autoset.zsl import compare
from autoset.zsl.train import zsl_train


@pytest.fixture
def autoset(command, small, tmp_path):
    config = tmp_path / "small.yaml"
    config.write_text(yaml.safe_dump(small))
    return lambda *arguments: command(*arguments, "--config", config)


@pytest.fixture
def run(benchmark_folder, small, tmp_path):
    zsl_train(benchmark_folder, tmp_path / "run", method="ale", settings=small)
    return tmp_path / "run"


@pytest.fixture
def features(world, tmp_path):
    """An image of an unseen class, under an ID that a spreadsheet would run, and one of a seen class."""
    embeddings = list(world.features(world.attributes[[17, 3]]))
    pd.DataFrame({"image_id": ["=1+1", "b"], "embedding": embeddings}).to_parquet(
        tmp_path / "features.parquet"
    )
    return tmp_path / "features.parquet"


def test_train_then_predict_from_a_moved_run(autoset, world, benchmark_folder, features, tmp_path):
    printed = autoset("zsl", "train", benchmark_folder, "--out", tmp_path / "run", "--seed", 7)
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert (metrics["method"], metrics["seed"]) == ("default", 7)
    assert min(metrics["u"], metrics["s"]) > 80
    assert f"H {metrics['H']:.1f}" in printed
    assert Image.open(tmp_path / "run/curves.png").width > 500

    moved = (tmp_path / "run").rename(tmp_path / "moved")
    table = pd.read_csv(io.StringIO(autoset("predict", moved, "--features", features, "--top", 99)))
    best = table.groupby("image", sort=False).first()
    assert best["label"].to_dict() == {"'=1+1": world.names[17], "b": world.names[3]}
    np.testing.assert_allclose(table.groupby("image")["score"].sum(), 1, atol=0.002)


def test_compare_averages_seeds_and_computes_only_what_is_missing(
    autoset, benchmark_folder, tmp_path, monkeypatch
):
    out, computed, evaluate = tmp_path / "out", [], compare.evaluate
    monkeypatch.setattr(
        compare, "evaluate", lambda data, config: computed.append(config) or evaluate(data, config)
    )
    command = "zsl", "compare", benchmark_folder, "--out", out, "--method", "ale"
    autoset(*command, "--seeds", 1)
    printed = autoset(*command, "--method", "default-transductive", "--seeds", 2)
    assert len(computed) == 4
    assert printed.index("ale") < printed.index("Transductive") < printed.index("default-transductive")
    each = [json.loads(path.read_text())["H"] for path in out.glob("results/ale-*.json")]
    assert pd.read_csv(out / "table.csv")["H"][0] == pytest.approx(np.mean(each), abs=0.01)
    autoset(*command, "--seeds", 1, "--set", "zsl.ale.epochs=2")
    assert len(computed) == 5


def test_out_replaces_a_run_and_nothing_else(run, benchmark_folder, small, tmp_path):
    (run / "notes.txt").write_text("mine")
    assert zsl_train(benchmark_folder, run, method="gmmn", settings=small)["method"] == "gmmn"
    assert (run / "notes.txt").read_text() == "mine"
    (tmp_path / "model.json").write_text("[]")
    for out in tmp_path, run / "notes.txt", benchmark_folder:
        with pytest.raises(UserError, match="Choose a new folder"):
            zsl_train(benchmark_folder, out)
    with pytest.raises(UserError, match="Choose a new folder"):
        compare.zsl_compare(benchmark_folder, run)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"autoset_run": 99}, "has format 99"),
        ({"finished": False}, "cut short"),
        ({"kind": "x"}, "not a trained run"),
        ({"shape": {}}, "damaged"),
    ],
)
def test_runs_that_cannot_be_trusted_are_refused(change, message, run, features):
    index = run / "model.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | change))
    with pytest.raises(UserError, match=message):
        predict(run, features=features)


def test_mistakes_in_predicting_are_explained(run, features, tmp_path):
    with pytest.raises(UserError, match="either images or --features"):
        predict(run)
    with pytest.raises(UserError, match="cannot read photos"):
        predict(run, "photo.jpg")
    (tmp_path / "new.csv").write_text("class,a,b,c,d,e\nKind A,1,0,1,0,1\n")
    with pytest.raises(UserError, match="already has the class"):
        predict(run, features=features, new_classes=tmp_path / "new.csv")
    pd.DataFrame({"image_id": ["a"], "embedding": [[1.0, 2.0]]}).to_parquet(features)
    with pytest.raises(UserError, match="takes 24 features an image, not 2"):
        predict(run, features=features)


def test_an_unknown_method_is_named_before_any_data_is_read(tmp_path):
    with pytest.raises(UserError, match="Did you mean 'f-clswgan'"):
        zsl_train(tmp_path / "nowhere", tmp_path / "run", method="fclswgan")


def test_the_commands_load_without_torch():
    check = "import sys, autoset.cli.zsl; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


def test_a_run_on_named_attributes_explains_itself(autoset, world, benchmark_folder, run, features, tmp_path):
    with pytest.raises(UserError, match="Add --attributes"):
        predict(run, features=features, explain=True)
    attributes = pd.DataFrame(world.attributes, world.names, ["spots", "fur", "wings", "claws", "horns"])
    attributes.to_csv(tmp_path / "attributes.csv", index_label="class")
    autoset("zsl", "train", benchmark_folder, "--out", run, "--semantics", tmp_path / "attributes.csv")
    table = pd.read_csv(io.StringIO(autoset("predict", run, "--features", features, "--explain", "--top", 2)))
    assert "because it shows" in table["explanation"][0]
    for (winner, runner_up), sentence in zip(
        table["label"].to_numpy().reshape(2, 2), table["explanation"][::2], strict=True
    ):
        assert sentence.startswith(f"This is {winner} rather than {runner_up}, ")
        named = [name for name in attributes if name in sentence]
        assert (attributes.loc[winner, named] > attributes.loc[runner_up, named]).all()
