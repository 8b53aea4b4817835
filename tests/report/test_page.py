"""What the report holds, for every kind of build."""

import base64
import io
import re

import numpy as np
import outputs
import pandas as pd
import pyarrow as pa
import pytest
import worlds
from PIL import Image
from pyarrow import fs
from reports import read, rewrite

from autoset import BuiltDataset, UserError, explain, storage
from autoset.dataset.format import BuildRecord, ClassRecord
from autoset.dataset.summary import BuildResult
from autoset.inputs.marks import Mark, shown_ids
from autoset.report import lists, page
from autoset.report.selection import AUDIT_SIZE, audit_sample, first_seen, with_subjects
from autoset.report.tallies import Tallies


def decisions(count, classes, marks=()):
    random, names = np.random.default_rng(0), np.array([f"class {n}" for n in range(classes)])
    reason = random.choice([None, None, None, "rival", "low_confidence", "no_class_query"], count)
    origin = random.choice(["clicked", "relabelled", "rescued", "marked"], count)
    table = {
        "image_id": [f"image {n}" for n in range(count)],
        "reason": reason,
        "origin": np.where(pd.isna(reason), origin, None),
        "confidence": random.random(count),
        "label_id": (numbers := random.integers(classes, size=count)),
        "label": names[numbers],
        "clicked": random.choice(names, count),
    }
    return with_subjects(pa.table(table), names, marks)


def test_the_lists_hold_every_image_of_a_class(built):
    data, images = read(built)
    kept, dropped = images[images.split.notna()], images[images.split.isna()]
    assert kept.listed.to_dict() == outputs.manifest(built).label.to_dict()
    decided = BuiltDataset(built).decisions(0).to_pandas().set_index("image_id")
    assert set(decided.index[decided.reason.notna() & decided.clicked.notna()]) <= set(dropped.index)
    assert dropped.outcome.to_dict() == outputs.rejects(built).reason[dropped.index].to_dict()
    assert dropped.listed.value_counts().to_dict() == {c["name"]: c["dropped"] for c in data["classes"]}
    assert "citron" in data["classes"][1]["queries"]
    won = dropped[dropped.outcome == "rival"].groupby(["listed", "other"]).size().to_dict()
    assert won == {(c["name"], name): count for c in data["classes"] for name, count in c["rivals"]} != {}


def test_kept_images_are_linked_and_dropped_ones_embedded(built):
    images = read(built)[1]
    assert all((built / source).is_file() for source in images.source[images.split.notna()])
    embedded = [base64.b64decode(source.split(",")[1]) for source in images.source[images.split.isna()]]
    assert {Image.open(io.BytesIO(content)).size for content in embedded} == {(64, 64)}
    assert not (built / "report").exists()


def test_a_large_report_is_in_parts_and_gets_its_thumbnails_later(new_world, tmp_path, monkeypatch, command):
    world, out, random = new_world(), tmp_path / "out", np.random.default_rng(1)
    for n in range(8):
        world.add(f"rare{n}", worlds.picture(0.7, random), ("zebediah", 9), ("cherry 555 0199", 1))
    world.add("gone", None, ("cherry", 3))
    monkeypatch.setattr("autoset.pipeline.stages.ingest.count_shards", lambda sources: 4)
    monkeypatch.setattr(lists, "THUMBNAILS", 20)
    monkeypatch.setattr(lists, "_IMAGES_PER_BATCH", 130)
    world.build(out, {"export_images": False})
    data, images = read(out)
    assert [len(entry["parts"]) for entry in data["classes"]] == [2] * 4
    assert images.listed[images.split.notna()].to_dict() == outputs.manifest(out).label.to_dict()
    assert images.source.notna().sum() == 20
    assert all(source.startswith("data:image/jpeg") for source in data["audit"]["source"])
    text = "".join(path.read_text() for path in [out / "report.html", *out.glob("report/*.js")])
    text = re.sub(r"base64,[^\"]*", "", text)
    assert "rare0" in text
    assert not [secret for secret in ("zebediah", "0199", str(tmp_path)) if secret in text]

    lacking = images[images.source.isna()]
    apples = (lacking.listed == "green apple").sum()
    assert command("thumbnails", out, "Green_Apple").startswith(f"Made {apples} ")
    assert lists.add_thumbnails(out) == len(lacking) - apples
    for image_id, source in read(out)[1].source[lacking.index].items():
        small, whole = (
            np.array(Image.open(p), int) for p in (out / source, world.images / f"{image_id}.png")
        )
        assert np.abs(small - whole).mean() < 8
    with pytest.raises(UserError, match="Did you mean 'plum'"):
        lists.add_thumbnails(out, ["plums"])


def test_ids_that_are_urls_are_shortened(built, tmp_path, monkeypatch):
    stored, url = BuiltDataset.decisions, "https://a.example/{}.png?key=swordfish".format

    def with_urls(*arguments):
        table = stored(*arguments)
        ids = pa.array(map(url, table["image_id"].to_pylist()))
        return table.set_column(table.column_names.index("image_id"), "image_id", ids)

    monkeypatch.setattr(BuiltDataset, "decisions", with_urls)
    asked = {"kind": "image", "label": "plum", "examples": [url("img001")], "stake": 2}
    data, images = read(
        rewrite(built, tmp_path, [Mark(url("img000"), "cherry", True, False)], questions=[asked])
    )
    assert "swordfish" not in (tmp_path / "report.html").read_text()
    assert images.listed[data["marks"][0]["image_id"]] == "cherry"
    assert data["questions"][0]["examples"] == data["examples"]["image_id"]


def test_in_a_bucket_the_page_stands_alone(built, tmp_path, monkeypatch):
    (tmp_path / "bucket/next").mkdir(parents=True)
    (tmp_path / "bucket/out").symlink_to(built)
    (tmp_path / "bucket/out.work").symlink_to(f"{built}.work")
    store = fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem())
    monkeypatch.setattr(storage, "_bucket", lambda uri: store)
    page.write(BuiltDataset("gs://bucket/out", BuiltDataset(built).run), "gs://bucket/next")
    assert read(tmp_path / "bucket/next")[1].source.str.startswith("data:image/jpeg").all()


def test_features_without_images_and_a_mark_on_a_shortened_id(world, built, tmp_path):
    ids, vectors = BuiltDataset(built).embedded(0)
    url, out = "https://a.example/{}.png?key=swordfish".format, tmp_path / "out"
    features = pd.DataFrame({"image_id": map(url, ids.to_pylist()), "embedding": list(vectors)})
    log = pd.read_csv(world.log, sep="\t")
    [short] = shown_ids(pa.array([url("img005")])).to_pylist()
    marks = pd.DataFrame({"image_id": [short], "label": "plum", "mark": "right"})
    log["image_id"] = log.image_id.map(url)
    world.build(out, {"export_images": False}, log=log, images=None, features=features, marks=marks)
    images = read(out)[1]
    assert set(images.source) == {""}
    assert (images.listed[short], images.outcome[short]) == ("plum", "marked")
    assert "swordfish" not in (out / "report.html").read_text()
    assert explain(out, short).image_id == url("img005")


def test_an_empty_result(world, tmp_path):
    assert world.build(tmp_path, classes=["submarine"]).kept == 0
    data = read(tmp_path)[0]
    assert data["audit"]["image_id"] == []
    assert data["classes"][0]["concerns"] == ["No images found: try adding synonyms"]


def test_the_audit_is_a_fresh_fair_draw_whatever_the_shards():
    table = decisions(6000, 7)
    first, second = (
        audit_sample(table, m).to_pandas() for m in ([], [Mark("image 0", "class 0", True, True)])
    )
    parts = [audit_sample(table[start : start + 1500], []) for start in range(0, len(table), 1500)]
    assert audit_sample(pa.concat_tables(parts), [])["image_id"].to_pylist() == list(first.image_id)
    assert len(first) == AUDIT_SIZE
    assert set(first.outcome) == {"clicked", "relabelled", "rescued"}
    assert first.confidence.mean() == pytest.approx(0.5, abs=0.06)
    assert first.image_id.isin(second.image_id).mean() < 0.2


def test_thumbnails_go_first_to_marked_images_and_then_to_those_nearest_the_cut():
    table = decisions(600, 3, [Mark("image 599", "class 0", False, False)])
    frame = table.to_pandas()
    first = frame.iloc[first_seen(table, np.arange(len(table)))[:7]]
    kept, missed = frame[frame.reason.isna()], frame[frame.reason.notna() & (frame.label_id == frame.subject)]
    nearest = {*kept.groupby("subject").confidence.idxmin(), *missed.groupby("subject").confidence.idxmax()}
    assert (first.index[0], set(first.index[1:])) == (599, nearest)


def test_confusions_and_concerns():
    rows = [
        *[(None, "relabelled", "cat", "dog", None)] * 6,
        *[("two_classes", None, "dog", "dog", "cat")] * 2,
        *[("rival", None, "cat", "owl", "hawk")] * 30,
        *[("over_cap", None, "dog", "dog", None)] * 500,
    ]
    frame = pd.DataFrame(rows, columns=["reason", "origin", "label", "clicked", "other"])
    frame["confidence"] = np.where(frame.reason == "rival", 0, 0.9)
    frame["image_id"] = frame.index.astype(str)
    sizes = {"cat": (20, 0.99), "dog": (100, 0.99), "owl": (3, 0.8), "emu": (0, None)}
    classes = [
        ClassRecord.model_construct(name=c, kept=n, estimated_precision=p, is_ambiguous=c == "dog")
        for c, (n, p) in sizes.items()
    ]
    run = BuildRecord.model_construct(classes=classes, estimated_precision=0.98)
    tallies = Tallies()
    for part in frame[:4], frame[4:]:
        tallies.add(with_subjects(pa.Table.from_pandas(part), list(sizes)), list(sizes))
    assert tallies.pairs() == [(("cat", "dog"), 8)]
    assert tallies.rivals["owl"] == {"hawk": 30}
    assert tallies.concerns(BuildResult("out", run)) == {
        "owl": ["Only 3 kept", "Estimated precision is 80%", "30 dropped against 3 kept"],
        "emu": ["No images found: try adding synonyms"],
        "cat": ["Often confused with dog"],
        "dog": ["Clicked for two unlike things: describe the one you mean, or mark a few"],
    }
