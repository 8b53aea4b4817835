"""The transforms for users' own pipelines, and the workers' image."""

import json
import re
import runpy
import subprocess
import sys
from datetime import date
from decimal import Decimal
from importlib.metadata import version
from pathlib import Path

import apache_beam as beam
import numpy as np
import outputs
import pandas as pd
import pytest
from pages import ROOT

from autoset import Config
from autoset.beam import FEATURES, EmbedImages, WriteLog
from autoset.beam import __main__ as image_command
from autoset.config import load
from autoset.errors import UserError
from autoset.features import extract
from autoset.pipeline.execution import job
from autoset.pipeline.execution.engine import Engine

DOCKERFILE = (ROOT / "Dockerfile").read_text()


def test_a_written_log_gives_the_labels_of_its_rows(world, built, tmp_path):
    rows = pd.read_csv(world.log, sep="\t").to_dict("records")
    # The types that BigQuery's reader gives, and a schema's rows.
    rows = [row | {"clicks": Decimal(row["clicks"]), "day": date(2026, 1, 2)} for row in rows]
    rows[::2] = [beam.Row(**row | {"image_id": row["image_id"].encode()}) for row in rows[::2]]
    with beam.Pipeline("FnApiRunner") as pipeline:
        _ = (
            pipeline
            | beam.Create(range(len(rows)))
            | beam.Map(lambda n: rows[n])
            | WriteLog(tmp_path / "log")
        )
    out = outputs.copy(built, tmp_path / "out")
    world.build(out, log=tmp_path / "log")
    assert outputs.labels(out) == outputs.labels(built)

    with pytest.raises(UserError, match="could count twice"):
        _ = beam.Pipeline("FnApiRunner") | beam.Create([]) | WriteLog(tmp_path / "log")
    with pytest.raises(Exception, match="needs named fields"), beam.Pipeline("FnApiRunner") as pipeline:
        _ = pipeline | beam.Create([("img000", "cherry", 1)]) | WriteLog(tmp_path / "other")


def test_each_image_gets_the_backbones_features_or_a_reason(world, tmp_path):
    paths = {path.stem: path for path in sorted(world.images.iterdir())[:70]}
    contents = [(name, path.read_bytes()) for name, path in paths.items()]
    pairs = [*contents[::2], ("gone", tmp_path / "none.png"), ("junk", b"text"), *[*paths.items()][1::2]]
    with beam.Pipeline("FnApiRunner") as pipeline:
        embedded = pipeline | beam.Create(pairs) | EmbedImages(settings=world.settings)
        _ = embedded.features | beam.io.WriteToParquet(
            f"{tmp_path}/features/part", FEATURES, file_name_suffix=".parquet"
        )
        _ = (
            embedded.rejects
            | beam.Map(json.dumps)
            | beam.io.WriteToText(f"{tmp_path}/rejects", shard_name_template="")
        )
    rejects = pd.read_json(tmp_path / "rejects", lines=True)
    assert dict(zip(rejects.image_id, rejects.reason, strict=True)) == {
        "gone": "missing",
        "junk": "not_an_image",
    }
    config, found = load(None, world.settings), extract.read_features(tmp_path / "features")
    assert sorted(found.names) == list(paths)
    expected = extract.embed(contents, config.backbone, config.images).features
    np.testing.assert_allclose(found.features[np.argsort(found.names)], expected, atol=1e-3)


def test_the_dockerfiles_defaults_are_the_projects():
    defaults = dict(re.findall(r"(?m)^ARG (\w+)=(.*)", DOCKERFILE))
    assert defaults["PYTHON"] == (ROOT / ".python-version").read_text().strip()
    assert f'"apache-beam>={defaults["BEAM"]}"' in (ROOT / "setup.py").read_text()
    assert defaults["BACKBONE"] == Config().backbone.model


@pytest.fixture
def image(tiny_models, tmp_path, monkeypatch, capsys):
    """The name that the command prints, and the arguments that it gives Docker, which is not run."""
    calls, config = [], tmp_path / "config.yaml"
    config.write_text(json.dumps({"backbone": {"model": tiny_models["backbone.model"]}}))
    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "run", lambda command, **_: calls.append(command))
        image_command.main("localhost:5000/worker", str(config))
    [command] = calls
    assert Path(command[-1]) == ROOT
    return capsys.readouterr().out.strip(), dict(re.findall(r"--build-arg=(\w+)=(.*)", "\n".join(command)))


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
def test_an_image_is_built_like_the_launcher_or_not_at_all(image, monkeypatch):
    name, arguments = image
    assert arguments.keys() <= set(re.findall(r"(?m)^ARG (\w+)", DOCKERFILE))
    assert name.endswith(f":{arguments['TAG']}") and re.fullmatch(r"[\w.-]{1,128}", arguments["TAG"])
    assert f"numpy=={version('numpy')}" in arguments["PINS"].split()
    [module] = re.findall(r'RUN python -m (\S+) "\${BACKBONE}" "\${TAG}"', DOCKERFILE)
    monkeypatch.setattr(sys, "argv", ["", arguments["BACKBONE"], arguments["TAG"]])
    runpy.run_module(module, run_name="__main__")
    monkeypatch.setattr(job, "code_version", lambda: "0" * 32)
    with pytest.raises(SystemExit, match="but the launcher has"):
        runpy.run_module(module, run_name="__main__")


def test_torch_without_cuda_is_the_same_library(monkeypatch):
    usual = job.libraries()
    monkeypatch.setattr(job, "version", lambda name: f"{usual[name]}+cpu")
    assert job.libraries() == usual


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ("py", r"has Python 0\.1, and this process has 3"),
        ("beam", r"has Beam 0\.1, and this process has 2"),
        ("code", "another autoset"),
        ("model", "lacks this copy of .*vision"),
    ],
)
def test_another_image_is_refused_before_any_job(image, world, tmp_path, monkeypatch, part, message):
    def submitted(*_):
        raise UserError("Submitted")

    monkeypatch.setattr(Engine, "run", submitted)
    with pytest.raises(UserError, match="Submitted"):
        world.build(tmp_path / "out", beam_options=[f"--sdk_container_image={image[0]}"])
    other = re.sub(rf"(?<=[:-]{part})[\w.]+", "0.1" if "0" in message else "0", image[0])
    with pytest.raises(UserError, match=message):
        world.build(tmp_path / "out", beam_options=[f"--sdk_container_image={other}"])
