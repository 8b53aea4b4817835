"""The demo and the README's job, with tiny models in place of the downloaded ones."""

import shlex
from functools import partial

import numpy as np
import pytest
import worlds
from pages import ROOT, blocks
from typer.testing import CliRunner

import autoset
from autoset.cli import app

README = ROOT / "README.md"


def test_the_demo_reports_its_noise_and_leaves_other_folders_alone(tiny_models, tmp_path):
    result = autoset.demo(folder := tmp_path / "demo", settings=tiny_models)
    assert result.wrong_before > 0.2
    assert result.build.dropped["copy"] >= 15
    assert f"{folder}/dataset/report.html" in str(result)
    with pytest.raises(autoset.UserError, match="holds other files"):
        autoset.demo(folder.parent)


def test_the_readmes_commands_run(tiny_models, tmp_path, monkeypatch):
    names = {"star": ["star"], "heart": ["heart"], "wine glass": ["wine glass"], "moon": ["moon"]}
    world = worlds.write_world(
        tmp_path / "a folder", tiny_models, names, list(names)[:3], 20, ids="{:04}".format
    )
    world.add("photo", worlds.picture(0, np.random.default_rng(1)), suffix=".jpg")
    (world.images / "photo.jpg").replace(world.images / "0007.jpg")
    (world.images / "0007.png").unlink()
    monkeypatch.chdir(world.folder)
    tiny = [part for key, value in tiny_models.items() if value for part in ("--set", f"{key}={value}")]
    for line in blocks(README, "sh")[-1].splitlines()[1:]:
        _, command, *rest = shlex.split(line)
        options = tiny if command in ("discover", "build", "train") else []
        result = CliRunner().invoke(app, [command, *rest, *options], catch_exceptions=False)
        assert result.exit_code == 0, result.output
    assert "0007.jpg,star" in result.stdout
    monkeypatch.setattr(autoset, "build", partial(autoset.build, settings=tiny_models), raising=False)
    exec(blocks(README, "python")[0], scope := {})
    assert min(scope["result"].sizes.values()) > 10
