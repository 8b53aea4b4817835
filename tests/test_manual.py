"""The manual's examples and links, with tiny models in place of the downloaded ones."""

import base64
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import worlds
from pages import ROOT, blocks
from typer.main import get_command

import autoset
from autoset.cli import app
from autoset.models.backbones import hub

PAGES = sorted(ROOT.glob("docs/*.md"))
THINGS = "cat", "dog", "owl", "fox", "bee", "ant"


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tiny_models):
    """Has every file that the examples name."""
    folder, random, default = tmp_path_factory.mktemp("manual"), np.random.default_rng(1), autoset.Config()
    world = worlds.write_world(folder, {}, {thing: [thing] for thing in THINGS}, THINGS, 16, 0.1)
    shutil.make_archive(folder / "images", "tar", shutil.copytree(world.images, folder / "photos"))
    for name in "cifar-10", "imagenet-10", "more":
        for number, thing in enumerate(THINGS * 2):
            (folder / name / thing).mkdir(parents=True, exist_ok=True)
            worlds.picture(number % 6 / 6, random).save(folder / name / thing / f"{number}.jpg")
    shutil.make_archive(folder / "test", "tar", folder / "more")
    photo = shutil.copy(folder / "more/cat/0.jpg", folder / "photo.jpg")
    files = {
        "unseen.txt": THINGS[4:],
        "attributes.csv": ["class,legs,wings", *(f"{thing},{n},{n % 2}" for n, thing in enumerate(THINGS))],
        "more.csv": ["class,legs,wings", "bat,2,2"],
        "captions.csv": ["class,caption", *(f"{thing},a red {thing}" for thing in THINGS)],
        "truth.tsv": ["\t".join(row) for row in world.truth.items()],
        "DevSetLabel.tsv": ["cat\tp1\tExcellent"],
        "DevSetImage.tsv": [f"p1\t{base64.b64encode(photo.read_bytes()).decode()}"],
    }
    for name, lines in files.items():
        (folder / name).write_text("\n".join(lines) + "\n")
    tiny = {
        default.backbone.model: tiny_models["backbone.model"],
        default.drawing.gan.matcher: tiny_models["backbone.model"],
        default.text_model: tiny_models["text_model"],
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hub, "folder", lambda model: Path(tiny.get(model, model)))
        world.build(folder / "dataset", {"backbone.size": 56, "labels.first_look": 28})
        yield folder


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_the_python_examples_run_as_scripts(folder, page, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "a folder"))
    for block in blocks(page, "python"):
        Path("example.py").write_text(block, encoding="utf-8")
        if "num_workers" in block:  # Only a process of its own shows whether workers can start.
            assert "torch.Size" in subprocess.check_output([sys.executable, "example.py"], text=True)
        else:
            runpy.run_path("example.py", run_name="__main__")


def test_the_commands_for_building_run(folder, command, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "a folder"))
    for line in "".join(blocks(ROOT / "docs/build.md", "sh")).splitlines():
        if "warbler" not in line:  # This log has no kinds of anything.
            assert "dog" in command(*shlex.split(line)[1:]) or line.startswith("autoset build")
    assert autoset.BuiltDataset("dataset").run["counts"]["kept"] > 80


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_option_and_setting_in_the_manual_exists(page):
    text, settings = page.read_text(encoding="utf-8").replace("\\\n", ""), autoset.Config().model_dump()
    for line in re.findall(r"(?m)(?:^ *|`)autoset ([^`\n]*)", text):
        found, words = get_command(app), line.partition(" -- ")[0].split()
        while words and words[0] in getattr(found, "commands", ()):
            found = found.commands[words.pop(0)]
        options = {name for parameter in found.params for name in parameter.opts}
        assert set(re.findall(r"--[a-z-]+", " ".join(words))) <= options, line
    for key in re.findall(rf"(?:--set |`)((?:{'|'.join(settings)})(?:\.\w+)+)", text):
        branch = settings
        for part in key.split(".") if not key.endswith((".md", ".tar", ".py")) else ():
            assert part in branch, key
            branch = branch[part]


def test_every_link_in_the_manual_leads_somewhere():
    for page in ROOT / "README.md", *ROOT.glob("docs/*.md"):
        for path, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if heading:
                titles = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8").lower())
                assert heading in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles], page.name
