"""Whatever autoset wrote may be lost, emptied or cut, as after a power cut."""

import os
import shutil
import tarfile

import outputs
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import autoset
from autoset.dataset.pytorch import ImageDataset
from autoset.dataset.reader import BuiltDataset
from autoset.errors import UserError
from autoset.pipeline.stages import emit

pytestmark = pytest.mark.usefixtures("jobs")

DAMAGES = {
    "missing": os.remove,
    "empty": lambda path: os.truncate(path, 0),
    "half": lambda path: os.truncate(path, path.stat().st_size // 2),
    "nearly whole": lambda path: os.truncate(path, max(path.stat().st_size - 1, 0)),
}


@pytest.fixture(scope="module")
def archive(tmp_path_factory, small):
    with tarfile.open(path := tmp_path_factory.mktemp("archive") / "images.tar.gz", "w:gz") as tar:
        tar.add(small.images, ".")
    return path


def written(out):
    return sorted(path for top in (out, outputs.work(out)) for path in top.rglob("*") if path.is_file())


def assert_heals(world, archive, out, unbroken, damages):
    for path, damage in damages.items():
        if path.exists():
            DAMAGES[damage](path)
    world.build(out, images=archive)
    assert outputs.labels(out) == outputs.labels(unbroken)
    assert outputs.rejects(out).reason.equals(outputs.rejects(unbroken).reason)
    outputs.assert_whole(out, world)
    dataset = BuiltDataset(out)
    assert len(dataset.decisions(0)) == len(world.truth) and len(dataset.clicks(0)) and dataset.space
    assert dataset.features(list(world.truth), dataset.embedded_by) == pytest.approx(
        BuiltDataset(unbroken).features(list(world.truth), None), abs=1e-3
    )
    assert (outputs.work(out) / ".gitignore").read_text().strip() == "*"


def test_the_same_command_heals_any_damage(small, archive, unbroken, out):
    small.build(out, images=archive)
    files = written(out)
    assert {"unpacked", ".autoset", "cherry"} <= {path.parent.name for path in files}
    for damage in "empty", "half":
        assert_heals(small, archive, out, unbroken, dict.fromkeys(files, damage))

    # One file of an image folder stands for all, so that most draws are of bookkeeping.
    kinds = list({"image" if path.suffix == ".png" else path: path for path in files}.values())

    @settings(max_examples=5, suppress_health_check=list(HealthCheck))
    @given(st.dictionaries(st.sampled_from(kinds), st.sampled_from(list(DAMAGES)), min_size=8))
    def heals(damages):
        assert_heals(small, archive, out, unbroken, damages)

    heals()


def test_a_failed_rebuild_leaves_the_last_dataset(small, out, monkeypatch):
    def fail(*_):
        raise OSError("No space left")

    small.build(out)
    before = outputs.files(out)
    for path in (out / ".autoset").iterdir():
        DAMAGES["empty"](path)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(emit.Output, "withdraw", fail)  # The last step before the old dataset is touched.
        small.build(out, {"test_share": 0.5})
    assert outputs.files(out) == before and len(ImageDataset(out, None)) == len(outputs.manifest(out))
    small.build(out, {"test_share": 0.5})
    outputs.assert_whole(out, small)


@pytest.mark.parametrize("is_exported", [False, True])
def test_readers_notice_an_image_that_is_not_the_labelled_one(own, out, tmp_path, is_exported):
    own.build(out, {"export_images": is_exported})
    kept = outputs.manifest(out).query("split == 'train'")
    if is_exported:
        DAMAGES["nearly whole"](out / kept.path.iloc[0])
    else:
        shutil.copyfile(own.images / f"{kept.index[1]}.png", own.images / f"{kept.index[0]}.png")
    for use in (
        lambda: autoset.export(out, format="parquet", out=tmp_path / "export"),
        lambda: autoset.train(out, out=tmp_path / "run"),
        lambda: list(ImageDataset(out)),
    ):
        with pytest.raises(UserError, match=f"{kept.index[0]}.*changed"):
            use()


def test_a_dataset_moves_with_its_work_folder(small, archive, tmp_path):
    small.build(tmp_path / "here/out", {"export_images": False}, images=archive)
    out = (tmp_path / "here").rename(tmp_path / "there") / "out"
    autoset.export(out, format="imagefolder", out=tmp_path / "export")
    assert {path.read_bytes() for path in (tmp_path / "export").rglob("*.png")} == {
        (small.images / f"{image_id}.png").read_bytes() for image_id in outputs.manifest(out).index
    }
    autoset.train(out, out=tmp_path / "run")
    assert (tmp_path / "run/metrics.json").exists()
