"""What report.html holds, for every kind of build."""

import base64
import io
import json
import re
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import worlds
from PIL import Image
from pyarrow import fs

from autoset import BuiltDataset, storage
from autoset.dataset.format import BuildRecord, ClassRecord
from autoset.dataset.summary import BuildResult
from autoset.inputs.marks import Mark
from autoset.report import page
from autoset.report.selection import AUDIT_SIZE, Selection, with_subjects
from autoset.report.tallies import Tallies


def read(out):
    """The page's data, and its images as a frame."""
    text = (out / "report.html").read_text()
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', text)[1])
    return data, pd.DataFrame(data["images"])


def decisions(count, classes):
    random, names = np.random.default_rng(0), [f"class {n}" for n in range(classes)]
    reason = random.choice([None, None, None, "rival", "low_confidence", "no_class_query"], count)
    origin = random.choice(["clicked", "relabelled", "rescued", "marked"], count)
    table = {
        "image_id": [f"image {n}" for n in range(count)],
        "reason": reason,
        "origin": np.where(pd.isna(reason), origin, None),
        "confidence": random.random(count).round(1),
        "similarity": random.random(count).round(1),
    }
    table |= {name: random.choice(names, count) for name in ("label", "clicked", "other")}
    return with_subjects(pa.table(table), names), names


def test_galleries_agree_with_the_manifest(built):
    data, images = read(built)
    manifest = pd.read_parquet(built / "manifest.parquet").set_index("image_id")
    assert [entry["name"] for entry in data["classes"]] == worlds.CLASSES
    for entry in data["classes"]:
        kept = manifest[manifest.label == entry["name"]]
        surest, near, relabelled, dropped = (images.iloc[rows] for rows in entry["galleries"].values())
        assert list(surest.confidence) == list(kept.confidence.nlargest(len(surest)))
        assert list(near.confidence) == list(kept.confidence.nsmallest(len(near)))
        assert min(len(surest), len(near)) >= 8
        assert set(relabelled.image_id) == set(kept.index[kept.origin != "clicked"])
        assert len(dropped) == sum(count for _, count in entry["reasons"])
        assert not dropped.image_id.isin(manifest.index).any()
    assert "citron" in data["classes"][1]["queries"]
    assert {name for entry in data["classes"] for name, _ in entry["rivals"]} == {"blueberry", "mint"}


def test_kept_images_are_linked_and_dropped_ones_embedded(built):
    images = read(built)[1]
    assert all((built / unquote(source)).is_file() for source in images.source[images.kept])
    embedded = [base64.b64decode(source.split(",")[1]) for source in images.source[~images.kept]]
    assert {Image.open(io.BytesIO(content)).size for content in embedded} == {(64, 64)}


def test_rare_queries_and_local_paths_stay_out(new_world, tmp_path):
    world, random = new_world(), np.random.default_rng(1)
    for n in range(8):
        world.add(f"rare{n}", worlds.picture(0.58, random), ("zebediah", 9), ("cherry 555 0199", 1))
    world.add("gone", None, ("cherry", 3))
    world.build(tmp_path / "out")
    text = re.sub(r"base64,[^\"]*", "", (tmp_path / "out/report.html").read_text())
    assert "rare0" in text
    assert not [secret for secret in ("zebediah", "0199", str(tmp_path)) if secret in text]


def test_without_exported_files_every_image_is_embedded(world, tmp_path):
    world.build(tmp_path, {"export_images": False})
    images = read(tmp_path)[1]
    assert images.kept.any()
    assert images.source.str.startswith("data:image/webp").all()


def test_in_a_bucket_the_page_stands_alone(built, tmp_path, monkeypatch):
    (tmp_path / "bucket").mkdir()
    (tmp_path / "bucket/out").symlink_to(built)
    (tmp_path / "bucket/out.work").symlink_to(f"{built}.work")
    store = fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem())
    monkeypatch.setattr(storage, "_bucket", lambda uri: store)
    page.write(BuiltDataset("gs://bucket", BuiltDataset(built).run))
    assert read(tmp_path / "bucket")[1].source.str.startswith("data:image/webp").all()


def test_features_without_images(world, built, tmp_path):
    ids, vectors = BuiltDataset(built).embedded(0)
    pd.DataFrame({"image_id": ids, "embedding": list(vectors)}).to_parquet(tmp_path / "features.parquet")
    world.build(tmp_path / "out", images=None, features=tmp_path / "features.parquet")
    images = read(tmp_path / "out")[1]
    assert images.kept.any()
    assert images.source.isna().all()


def test_an_empty_result(world, tmp_path):
    assert world.build(tmp_path, classes=["submarine"]).kept == 0
    data = read(tmp_path)[0]
    assert data["audit"] == []
    assert data["classes"][0]["concerns"] == ["No images found: try adding synonyms"]


def test_the_selection_does_not_depend_on_the_shards():
    table, _ = decisions(6000, 7)
    selection = Selection(5, 4, [Mark(f"image {n}", "class 0", False, False) for n in range(0, 6000, 40)])

    def shown(rows):
        return {name: rows["image_id"].take(at).to_pylist() for name, at in selection.galleries(rows).items()}

    narrowed = table[:0]
    for start in range(0, len(table), 500):
        narrowed = selection.narrow(pa.concat_tables([narrowed, table[start : start + 500]]))
    assert shown(narrowed) == shown(table)
    assert len(narrowed) <= 7 * (3 * 5 + 4) + AUDIT_SIZE + 150


def test_the_audit_is_a_fresh_fair_draw_of_unmarked_kept_images():
    table, _ = decisions(6000, 7)
    first, second = (
        table.take(Selection(2, 2, marks).galleries(table)["audit"]).to_pandas()
        for marks in ([], [Mark("image 0", "class 0", True, True)])
    )
    assert len(first) == AUDIT_SIZE
    assert set(first.outcome) == {"clicked", "relabelled", "rescued"}
    assert first.confidence.mean() == pytest.approx(0.5, abs=0.06)
    assert first.image_id.isin(second.image_id).mean() < 0.2


@pytest.mark.parametrize(("linked", "most"), [(True, 4000), (False, 8000)])
def test_thumbnails_are_bounded_at_a_thousand_classes(linked, most):
    selection = Selection.sized(1000, 40_000_000, linked, [])
    assert 0 < 1000 * (selection.dropped_depth + (0 if linked else 3 * selection.kept_depth)) <= most


def test_confusions_and_concerns():
    rows = [
        *[(None, "relabelled", "cat", "dog", None)] * 6,
        *[("two_classes", None, "dog", "dog", "cat")] * 2,
        *[("rival", None, "cat", "owl", "hawk")] * 30,
        *[("over_cap", None, "dog", "dog", None)] * 500,
    ]
    frame = pd.DataFrame(rows, columns=["reason", "origin", "label", "clicked", "other"])
    frame["confidence"] = np.where(frame.reason == "rival", 0, 0.9)
    sizes = {"cat": (20, 0.99), "dog": (100, 0.99), "owl": (3, 0.8), "emu": (0, None)}
    classes = [
        ClassRecord.model_construct(name=c, kept=n, estimated_precision=p) for c, (n, p) in sizes.items()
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
    }
