"""The command line and the config, as a user meets them."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

import autoset
from autoset import Config, UserError
from autoset.cli import app
from autoset.config import load

CONFIGS = Path(__file__).parents[1] / "configs"


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False)


def test_help_imports_nothing_heavy():
    done = python("-X", "importtime", "-m", "autoset", "--help")
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "build" in done.stdout
    assert "typer" in imported
    assert not imported & {"torch", "apache_beam", "numpy", "pyarrow", "pydantic"}


def test_a_mistake_is_one_line_and_status_2():
    done = python("-m", "autoset", "config", "--set", "precison=0.9")
    assert done.returncode == 2
    [line] = done.stderr.splitlines()
    assert "Did you mean 'precision'?" in line


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rounds": 3}, "Did you mean 'labels.rounds'"),
        ({"precision": 99}, "precision=99.*less than 1"),
    ],
)
def test_a_bad_setting_says_what_is_wrong(settings, message):
    with pytest.raises(UserError, match=message):
        load(None, settings)


def test_the_printed_config_reads_back_with_set_outranking_the_file(tmp_path):
    (tmp_path / "mine.yaml").write_text("cap: 5\nlabels: {rounds: 4}\n")
    printed = CliRunner().invoke(app, ["config", "--config", str(tmp_path / "mine.yaml"), "--set", "cap=7"])
    assert Config(**yaml.safe_load(printed.stdout)) == Config(cap=7, labels={"rounds": 4})


@pytest.mark.parametrize(
    "path",
    [path for path in sorted(CONFIGS.rglob("*.yaml")) if path.parent.name != "classes"],
    ids=lambda p: p.stem,
)
def test_each_shipped_config_loads_and_changes_something(path):
    assert load(path) != Config()


@pytest.mark.parametrize("name", autoset.__all__)
def test_each_public_name_resolves(name):
    assert getattr(autoset, name).__name__ == name


def test_the_command_builds_what_python_builds(world, built, tmp_path):
    result = CliRunner().invoke(app, world.command(tmp_path), catch_exceptions=False)
    manifest = pd.read_parquet(tmp_path / "manifest.parquet")
    pd.testing.assert_frame_equal(manifest, pd.read_parquet(built / "manifest.parquet"))
    assert f"Kept {len(manifest)} of 240 images" in result.stdout
    assert min(world.score(tmp_path)) > 0.9
    for row in manifest.itertuples():
        assert row.path.startswith(f"images/{row.split}/{row.label}/")
        assert (tmp_path / row.path).read_bytes() == (world.images / f"{row.image_id}.png").read_bytes()


def test_words_lists_a_synonym(built):
    assert (
        "citron  (class lemon)"
        in CliRunner().invoke(app, ["words", str(built), "Lemons", "--top", "3"]).stdout
    )
