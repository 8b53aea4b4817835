import io
import json
import shutil

import datasets
import numpy as np
import outputs
import pandas as pd
import pytest
import scipy.io
import torch
import webdataset
import yaml
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from pages import ROOT
from PIL import Image

import autoset
from autoset import UserError
from autoset.exports import card, rows, xlsa17
from autoset.inputs.class_folders import class_folder
from autoset.zsl import xlsa

SPLITS = {"train": "train", "validation": "val", "test": "test"}


@pytest.fixture(scope="module")
def exported(awkward, tmp_path_factory):
    """Every format, in shards of a few images."""
    folder = tmp_path_factory.mktemp("exports")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rows, "SHARD_BYTES", 100_000)
        for name in autoset.exports.FORMATS:
            result = autoset.export(awkward.out, name, folder / name)
            assert sum(result.counts.values()) == len(awkward.manifest)
    return folder


def check(awkward, split, found):
    """`found` has an (ID, label number, bytes, extra) for each image of the split."""
    wanted = awkward.manifest[awkward.manifest["split"] == split]
    assert sorted(row[0] for row in found) == sorted(wanted.index)
    for image_id, label, content, extra in found:
        assert awkward.classes[label] == wanted["label"][image_id]
        if (original := awkward.files[image_id]).suffix in (".avif", ".gif"):
            pixels = [
                np.array(Image.open(file).convert("RGB"), int) for file in (original, io.BytesIO(content))
            ]
            assert content.startswith(b"\xff\xd8") and np.abs(np.subtract(*pixels)).mean() < 3
        else:
            assert content == original.read_bytes()
        assert extra == {"credit": f'=Zoë, "{image_id}"'}


@pytest.mark.parametrize("name", ["parquet", "imagefolder"])
def test_hugging_face_reads_every_split_with_the_same_classes(awkward, exported, tmp_path, name):
    source = (
        {"path": str(exported / name)} if name == "parquet" else {"path": name, "data_dir": exported / name}
    )
    loaded = datasets.load_dataset(**source, cache_dir=tmp_path)
    assert set(loaded) == set(SPLITS)
    for split, part in loaded.items():
        assert part.features["label"].names == awkward.classes
        assert part[0]["image"].size == (64, 64)
        found = []
        for row in part.cast_column("image", datasets.Image(decode=False)):
            content = row["image"]["bytes"] or (exported / row["image"]["path"]).read_bytes()
            found.append((row["image_id"], row["label"], content, json.loads(row["extra"])))
        check(awkward, SPLITS[split], found)


def from_the_manual(word, **names):
    """Run the example that has `word` in it, and give the names that it defines."""
    text = (ROOT / "docs/export.md").read_text(encoding="utf-8")
    [block] = [
        token.content
        for token in MarkdownIt().parse(text)
        if token.info == "python" and word in token.content
    ]
    exec(block, names)
    return names


@pytest.mark.parametrize("is_export", [False, True])
def test_torchvision_finds_every_image_and_numbers_classes_alike(awkward, exported, is_export):
    folder, numberings = exported / "imagefolder" if is_export else awkward.out / "images", []
    for split in SPLITS.values():
        images = from_the_manual("torchvision", folder=folder / split)["data"]
        wanted = awkward.manifest["label"][awkward.manifest["split"] == split].map(class_folder)
        assert sorted(images.classes[label] for _, label in images) == sorted(wanted)
        numberings.append(images.class_to_idx)
    assert numberings[0] == numberings[1] == numberings[2]


def test_hugging_face_keeps_a_class_called_train_in_its_own_split(awkward, tmp_path):
    loaded = datasets.load_dataset("imagefolder", data_dir=awkward.out / "images", cache_dir=tmp_path)
    known = awkward.manifest[~awkward.manifest["path"].str.endswith(".avif")]
    for theirs, split in SPLITS.items():
        part, wanted = loaded[theirs], known["label"][known["split"] == split].map(class_folder)
        assert part.features["label"].names == loaded["train"].features["label"].names
        assert sorted(part.features["label"].int2str(list(part["label"]))) == sorted(wanted)


def test_the_manuals_webdataset_example_decodes_every_image(awkward, exported):
    samples = from_the_manual("WebDataset", folder=exported / "webdataset")["data"]
    wanted = awkward.manifest["label_id"][awkward.manifest["split"] == "train"]
    assert sorted((image.size, label) for image, label in samples) == [((64, 64), n) for n in sorted(wanted)]


def test_webdataset_reads_every_shard(awkward, exported):
    assert len([*exported.glob("webdataset/train-*.tar")]) > 2
    assert (exported / "webdataset/classes.txt").read_text().splitlines() == awkward.classes
    for split in SPLITS.values():
        shards = [*map(str, exported.glob(f"webdataset/{split}-*.tar"))]
        samples = (
            webdataset.WebDataset(shards, shardshuffle=False).decode().to_tuple("json", "cls", "png;jpg;webp")
        )
        check(awkward, split, [(row["image_id"], label, data, row["extra"]) for row, label, data in samples])


def test_scipy_and_autoset_read_xlsa17(awkward, exported):
    images, splits = (scipy.io.loadmat(exported / "xlsa17" / name) for name in (xlsa.FEATURES, xlsa.SPLITS))
    ids = [cell[0] for cell in images["image_files"][:, 0]]
    kept = awkward.manifest.loc[ids]
    assert [cell[0] for cell in splits["allclasses_names"][:, 0]] == awkward.classes
    assert images["labels"][:, 0].tolist() == (kept["label_id"] + 1).tolist()
    assert np.array_equal(images["features"].T, autoset.BuiltDataset(awkward.out).features(ids, None))
    assert np.allclose(np.linalg.norm(splits["att"], axis=0), np.ones(len(awkward.classes)))
    at = {name[:-4]: splits[name][:, 0] - 1 for name in splits if name.endswith("_loc")}
    assert sorted([*at["trainval"], *at["test_seen"], *at["test_unseen"]]) == list(range(len(ids)))
    assert sorted([*at["train"], *at["val"]]) == sorted(at["trainval"])
    assert set(kept["split"].iloc[at["test_seen"]]) == {"test"}
    assert not set(kept["label"].iloc[at["test_unseen"]]) & set(kept["label"].iloc[at["trainval"]])
    assert pd.read_parquet(exported / "xlsa17/metadata.parquet")["extra"].tolist() == kept["extra"].tolist()
    assert len(xlsa.read(str(exported / "xlsa17"), None, "").train) == len(at["trainval"])


def test_xlsa17_takes_unseen_classes_attributes_and_a_backbone(built, world, tmp_path, monkeypatch, command):
    monkeypatch.setattr(xlsa17, "MOST_NUMBERS", 128 * 4 * 5)
    (tmp_path / "unseen.txt").write_text("Plum\n")
    (tmp_path / "att.csv").write_text(
        "class,a,b\n" + "".join(f"{c},{n},1\n" for n, c in enumerate(world.classes))
    )
    options = (
        "--unseen",
        tmp_path / "unseen.txt",
        "--semantics",
        tmp_path / "att.csv",
        "--set",
        "backbone.size=56",
    )
    dataset = outputs.copy(built, tmp_path / "dataset")
    assert "left out" in command("export", dataset, "--format", "xlsa17", "--out", tmp_path / "out", *options)
    images, splits = (scipy.io.loadmat(tmp_path / "out" / name) for name in (xlsa.FEATURES, xlsa.SPLITS))
    assert set(images["labels"][splits["test_unseen_loc"] - 1].ravel()) == {4}
    assert splits["original_att"].tolist() == [[0, 1, 2, 3], [1, 1, 1, 1]]
    first_look = autoset.BuiltDataset(built).features([cell[0] for cell in images["image_files"][:, 0]], None)
    assert not np.allclose(images["features"].T, first_look)
    (tmp_path / "unseen.txt").write_text("plums\n")
    with pytest.raises(UserError, match="Did you mean 'plum'"):
        autoset.export(built, "xlsa17", tmp_path / "other", unseen=tmp_path / "unseen.txt")


def test_no_export_holds_a_query_or_a_path(awkward, exported):
    for path in filter(lambda path: path.is_file(), exported.rglob("*")):
        content = pd.read_parquet(path).to_csv().encode() if path.suffix == ".parquet" else path.read_bytes()
        assert awkward.private.encode() not in content
        assert str(awkward.out.parent).encode() not in content


def test_the_card_shows_class_names_as_text(awkward, exported):
    _, header, body = (exported / "parquet/README.md").read_text().split("---\n", 2)
    assert [entry["split"] for entry in yaml.safe_load(header)["configs"][0]["data_files"]] == list(SPLITS)
    assert set(awkward.classes) <= {*texts(body)}


def texts(markdown):
    """Each run of inline content that is nothing but text."""
    for token in MarkdownIt().enable(["table", "strikethrough"]).parse(markdown):
        if [child.type for child in token.children or []] == ["text"]:
            yield token.children[0].content


@given(st.text("ab <>&|*_`[]()\\#!~:/", min_size=1).map(str.strip).filter(bool))
def test_any_name_stays_text_in_a_table(name):
    assert [*texts(f"| x |\n|---|\n| {card._plain(name)} |")] == ["x", name]


@given(st.sets(st.lists(st.sampled_from(["train", "test", "val", *"~_ ./x1"]), min_size=1).map("".join)))
def test_class_folders_are_distinct_and_never_leave_their_split(names):
    folders = {class_folder(name) for name in names}
    assert len(folders) == len(names)
    assert not any("/" in folder or folder.startswith((".", "__")) or folder in SPLITS for folder in folders)


def test_images_are_read_from_their_source_shard_by_shard(sharded, world, tmp_path):
    autoset.export(sharded, "parquet", tmp_path)
    table = pd.read_parquet(tmp_path / "data")
    assert sorted(table["image_id"]) == sorted(pd.read_parquet(sharded / "manifest.parquet")["image_id"])
    for image_id, image in zip(table["image_id"], table["image"], strict=True):
        assert image["bytes"] == (world.images / f"{image_id}.png").read_bytes()


def test_only_an_unchanged_export_is_replaced(built, tmp_path):
    autoset.export(built, "imagefolder", tmp_path)
    autoset.export(built, "parquet", tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == [".autoset-export", "README.md", "data"]
    (tmp_path / "README.md").write_text("My licence")
    for out in tmp_path, tmp_path / "README.md", tmp_path / "README.md/inside", tmp_path / "data", built:
        with pytest.raises(UserError, match=r"--out"):
            autoset.export(built, "webdataset", out)
    assert (tmp_path / "README.md").read_text() == "My licence"


def test_a_failed_export_leaves_the_last_one_or_nothing(built, tmp_path):
    dataset = shutil.copytree(built, tmp_path / "dataset")
    autoset.export(dataset, "webdataset", tmp_path / "old")
    before = sorted((tmp_path / "old").rglob("*"))
    next(dataset.glob("images/test/*/*")).unlink()
    for out in "old", "new":
        with pytest.raises(UserError, match="Cannot read the image 'img"):
            autoset.export(dataset, "imagefolder", tmp_path / out)
    assert sorted((tmp_path / "old").rglob("*")) == before
    assert [path.name for path in (tmp_path / "new").iterdir()] == [".autoset-export"]


def test_what_a_killed_export_left_is_cleared(built, tmp_path):
    (left := tmp_path / ".autoset-export/unfinished/new/train").mkdir(parents=True)
    autoset.export(built, "imagefolder", tmp_path)
    assert not left.exists()
    assert (tmp_path / "train/metadata.parquet").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": "parquett"}, "Did you mean 'parquet'"),
        ({"unseen": "unseen.txt"}, "only for xlsa17"),
        ({"out": "gs://bucket/out"}, "local folder"),
    ],
)
def test_mistakes_say_what_to_change(built, tmp_path, changes, message):
    with pytest.raises(UserError, match=message):
        autoset.export(built, **{"format": "parquet", "out": tmp_path} | changes)


def test_the_torch_dataset_numbers_classes_alike_in_every_split(awkward):
    for split in SPLITS.values():
        images = autoset.ImageDataset(awkward.out, split, size=32)
        wanted = awkward.manifest[awkward.manifest["split"] == split]
        pixels, labels = next(iter(torch.utils.data.DataLoader(images, len(images))))
        assert pixels.shape == (len(wanted), 3, 32, 32)
        assert 0 <= pixels.min() < pixels.max() <= 1
        assert [images.classes[label] for label in labels] == wanted["label"].tolist()
    with pytest.raises(UserError, match="train, val, test"):
        autoset.ImageDataset(awkward.out, "validation")


def test_the_torch_dataset_works_in_workers_on_images_left_at_their_source(sharded, world):
    images = autoset.ImageDataset(sharded, None, transform=np.array)
    loader = torch.utils.data.DataLoader(images, 64, num_workers=1)
    pixels = torch.cat([batch for batch, _ in loader])
    assert len(pixels) == len(pd.read_parquet(sharded / "manifest.parquet"))
    last = Image.open(world.images / f"{images.image_ids[-1]}.png")
    assert np.array_equal(pixels[-1], last)
    assert np.array_equal(images[-1][0], last)
