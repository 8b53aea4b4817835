"""What each release stored opens whole, and what a later one stores is refused."""

import json
import shutil
from pathlib import Path

import archives
import numpy as np
import outputs
import pytest

import autoset
from autoset.models.backbones.backbone import Backbone
from autoset.pipeline.execution import job
from autoset.training.run import Classifier
from autoset.zsl.run import Run

ARCHIVES = sorted(Path(__file__).parent.glob("released/*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def root(request, tmp_path):
    return archives.unpack(request.param, tmp_path / "a folder")


def edit(path, change):
    change(record := json.loads(path.read_bytes()))
    path.write_text(json.dumps(record))


def rebuild(root, name="dataset", **changes):
    config = autoset.BuiltDataset(root / name).run["config"]
    settings = {key: config[key] for key in ("text_model", "export_images", "backbone")}
    arguments = {"images": root / "images", "classes": root / "classes.txt", "out": root / name} | changes
    return autoset.build(root / "clicks.tsv", **arguments, settings=settings | {"labels.first_look": 28})


def test_a_dataset_gives_the_same_answers(root):
    dataset, answers = root / "dataset", json.loads((root / "answers.json").read_bytes())
    edit(dataset / "run.json", lambda run: run["config"]["images"].update(since_removed=1))
    assert autoset.BuiltDataset(dataset).manifest(list(answers["labels"])).to_pydict() == answers["labels"]
    assert str(autoset.explain(dataset, "img002")) == answers["explain"]
    assert [near.term for near in autoset.words(dataset, "cat", top=5)] == answers["words"]
    assert [hit.image_id for hit in autoset.search(dataset, "dog", top=5)] == answers["search"]
    assert autoset.evaluate(dataset, marks=root / "marks.csv").audit.count == 2
    assert autoset.train(dataset, root / "runs/plain")["validation"]["accuracy"] > 60


def test_every_run_gives_the_same_predictions(root):
    answers = json.loads((root / "answers.json").read_bytes())
    edit(root / "runs/plain/model.json", lambda run: run["train"]["attention"].update(since_removed=1))
    edit(root / "runs/ale/model.json", lambda run: run["zsl"].update(since_removed=1))
    for name, expected in answers["predictions"].items():
        found = autoset.predict(root / "runs" / name, root / "photos")
        assert found.label.tolist() == expected["label"], name
        assert found.score.tolist() == pytest.approx(expected["score"], abs=0.01), name
    drawn = autoset.draw_text(root / "drawing", "cat", count=1)
    assert drawn.mean((0, 1, 2, 4)) == pytest.approx(answers["drawn"], abs=1)
    inputs = {"images": root / "images", "classes": root / "classes.txt", "config": root / "tower/build.yaml"}
    assert autoset.build(root / "clicks.tsv", **inputs, out=root / "by tower").kept


def test_new_photos_are_embedded_as_the_stored_ones_were(root):
    stored = (
        autoset.BuiltDataset(root / "dataset").embedded_by,
        Classifier.load(root / "runs/plain").backbone,
        Run.load(root / "runs/ale").backbone,
    )
    assert not any(backbone.local_positions for backbone in stored)


@pytest.mark.parametrize("name", ["dataset", "unpacked", "downloaded"])
def test_images_are_exported_from_wherever_they_were_stored(root, name):
    kept = outputs.manifest(root / name)
    assert sum(autoset.export(root / name, "imagefolder", root / "new").counts.values()) == len(kept)
    exported = {path.read_bytes() for path in (root / "new").rglob("*.png")}
    assert exported == {(root / f"images/{image_id}.png").read_bytes() for image_id in kept.index}
    assert len(autoset.ImageDataset(root / name, None)[0][0]) == 3


def test_an_export_is_still_a_zero_shot_benchmark(root):
    assert autoset.zsl_train(root / "exports/xlsa17", root / "run")["s"] > 30


def test_a_rebuild_keeps_the_marks_and_embeds_nothing_again(root, monkeypatch):
    before, embed, sizes = outputs.manifest(root / "dataset"), Backbone.embed, []
    monkeypatch.setattr(
        Backbone, "embed", lambda self, images: sizes.append(self.size) or embed(self, images)
    )
    rebuild(root, marks=root / "marks.csv")
    after = outputs.manifest(root / "dataset")
    assert not (root / "dataset/work").exists()  # It holds raw queries, so it has moved out.
    assert 28 not in sizes and after.origin["img000"] == "marked" and "img001" not in after.index
    assert np.mean(after[["label", "split"]].reindex(before.index) == before[["label", "split"]]) > 0.9


def test_a_rebuild_downloads_nothing_again(root):
    """The server is long gone."""
    assert rebuild(root, "downloaded", images=root / "urls.csv").kept > 50


def test_what_a_later_release_stored_is_refused(root):
    (root / "marks.csv").write_text("image_id,label,mark,format\nimg000,cat,right,99\n")
    (root / "unpacked/work/format.json").write_text('{"format": 99}')
    edit(root / "downloaded/run.json", lambda run: run.update(format=99))
    edit(root / "runs/plain/model.json", lambda run: run.update(autoset_run=99))
    edit(root / "exports/parquet/.autoset-export/export.json", lambda export: export.update(format=99))
    for use in (
        lambda: rebuild(root, marks=root / "marks.csv"),
        lambda: rebuild(root, "unpacked"),
        lambda: autoset.search(root / "downloaded", "cat"),
        lambda: autoset.predict(root / "runs/plain", root / "photos"),
        lambda: autoset.export(root / "dataset", "parquet", root / "exports/parquet"),
    ):
        with pytest.raises(autoset.UserError, match=r"has format 99.*Upgrade autoset"):
            use()


def test_any_change_of_code_gives_the_stages_new_folders(tmp_path, monkeypatch):
    package = shutil.copytree(Path(autoset.__file__).parent, tmp_path / "autoset")
    monkeypatch.setattr(autoset, "__file__", str(package / "__init__.py"))
    assert job.code_version.__wrapped__() == job.code_version()
    with (package / "labelling/noise/click_model.py").open("a") as source:
        source.write("_PULL = 1\n")
    assert job.code_version.__wrapped__() != job.code_version()
