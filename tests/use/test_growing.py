"""A dataset that is built again as its log grows."""

import shutil
from types import SimpleNamespace

import numpy as np
import outputs
import pandas as pd
import pytest
import worlds
from PIL import Image, ImageDraw

import autoset
from autoset.pipeline.stages import split

SHARES = {"test_share": 0.3, "val_share": 0.3, "min_confidence": 0.3}
"""With a low cut, the wrong mark below costs no other image its place."""


def signed(picture):
    ImageDraw.Draw(picture).line((30, 40, 40, 40), "black", 2)
    return picture


@pytest.fixture(scope="module")
def grown(tmp_path_factory, tiny_models):
    """Two builds into one folder. Between them, some pictures gain a larger copy, a twin or a second file."""
    folder = tmp_path_factory.mktemp("grown")
    world, out = worlds.write_world(folder, tiny_models, each=20, noise=0), folder / "out"
    world.build(out, SHARES)
    shutil.copytree(out, folder / "old")
    old = outputs.manifest(out)

    def picture(name):
        return Image.open(world.images / f"{name}.png")

    copied, edited, (doubled, contested, corrected) = old.index[:12], old.index[12:24], old.index[24:27]
    for name in copied:
        world.add(f"large {name}", picture(name).resize((128, 128)), (old.label[name], 1))
    for name in edited:
        world.add(f"edited {name}", signed(picture(name)), (old.label[name], 1))
    picture(doubled).resize((96, 96)).save(world.images / f"{doubled}.jpg", quality=95)
    picture(corrected).save(world.images / f"{contested}.jpg")
    label = next(name for name in world.classes if name != old.label[corrected])
    marks = pd.DataFrame({"image_id": [corrected], "label": label, "mark": "right"})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("autoset.pipeline.stages.ingest.count_shards", lambda sources: 3)
        result = world.build(out, SHARES, marks=marks)
    new, rejects = outputs.manifest(out), outputs.rejects(out)
    return SimpleNamespace(**locals())


def test_no_picture_changes_split_when_a_larger_copy_takes_its_place(grown):
    assert set(grown.rejects.reason[grown.copied]) == {"copy"}
    now = grown.new.split.rename(lambda name: name.removeprefix("large "))
    before = grown.old.split.drop(grown.contested)
    assert now[before.index].equals(before)


def test_an_edited_copy_is_kept_in_its_originals_split(grown):
    assert grown.new.split["edited " + grown.edited].tolist() == grown.old.split[grown.edited].tolist()


def test_two_files_under_one_id_are_one_image_only_if_they_show_one_picture(grown):
    assert grown.new.width[grown.doubled] == 96
    assert grown.rejects.reason[grown.contested] == "ambiguous_id"


def test_a_rebuild_and_diff_say_what_changed(grown, command):
    table = autoset.diff(grown.folder / "old", grown.out).set_index("label")
    assert table.before.to_dict() == grown.old.label.value_counts().to_dict()
    assert table.after.to_dict() == grown.new.label.value_counts().to_dict()
    added = grown.new.label.drop(grown.old.index, errors="ignore")
    assert table.added.to_dict() == added.value_counts().to_dict()
    assert table.relabelled[grown.label] == table.relabelled_away[grown.old.label[grown.corrected]] == 1
    summary = f"{len(added)} added, 13 removed, 1 relabelled."
    assert summary in str(grown.result)
    assert summary in command("diff", grown.folder / "old", grown.out)


@pytest.fixture
def build(tmp_path, tiny_models):
    """From embeddings by ID, and perhaps groups, to each image's split or reason."""

    def build(vectors, groups=None):
        ids, out = list(vectors), tmp_path / "out"
        log = pd.DataFrame({"image_id": ids, "query": [name.split("/")[0] for name in ids]})
        catalogue = pd.DataFrame(
            {"image_id": ids, "path": "unread.png", "group": map((groups or {}).get, ids)}
        )
        features = pd.DataFrame({"image_id": ids, "embedding": list(vectors.values())})
        settings = tiny_models | SHARES | {"export_images": False}
        autoset.build(
            log, images=catalogue, features=features, classes=["fox", "van"], out=out, settings=settings
        )
        return pd.concat([outputs.manifest(out).split, outputs.rejects(out).reason])

    return build


def test_the_test_split_stays_clean_and_places_outlast_an_absence(build):
    random = np.random.default_rng(0)
    looks = {thing: random.standard_normal(64) for thing in ("fox", "van")}
    vectors = {f"{thing}/{n}": looks[thing] + random.normal(0, 0.7, 64) for thing in looks for n in range(40)}
    first = build(vectors)
    (tested, grouped, *_), (trained, other, *_) = (first.index[first == name] for name in ("test", "train"))

    # A new shot lies between a test image and a training image. Two more turn out to show one product.
    between = {"fox/between": (vectors[tested] + vectors[trained]) / 2}
    shots = {f"van/shot {n}": vectors[f"van/{n}"] + random.normal(0, 0.1, 64) for n in range(10)}
    second = build(vectors | between | shots, {grouped: "product", other: "product"})
    assert second[[tested, grouped, "fox/between"]].tolist() == ["test_leak", "test_leak", "train"]
    assert second[first.index].drop([tested, grouped]).equals(first.drop([tested, grouped]))
    assert second[list(shots)].tolist() == first[[f"van/{n}" for n in range(10)]].tolist()

    others = {name: vector for name, vector in vectors.items() if name not in map("van/{}".format, range(10))}
    build(others)
    assert build(others | shots)[list(shots)].equals(second[list(shots)])


def test_a_doubtful_link_places_a_new_image_by_its_closest_twin_and_moves_no_old_one():
    links, had = np.array([[0, 2], [2, 1], [2, 3], [4, 5]]), np.array([0.05, 0.9, *[np.nan] * 4])
    arguments = had, np.arange(6) / 10, np.arange(6)[::-1]
    assert split._settled(links, np.zeros(4, bool), *arguments).tolist() == [0.05, 0.9, 0.05, 0.05, 0.5, 0.5]
    assert split._settled(links, np.ones(4, bool), *arguments).tolist() == [0.9] * 4 + [0.5] * 2
