"""Finished work is reused exactly when its inputs, settings and model match."""

import os
import shutil

import numpy as np
import outputs
import pytest
import safetensors.numpy
import worlds

from autoset.config.backbone import BackboneConfig
from autoset.dataset.reader import BuiltDataset
from autoset.features import store
from autoset.pipeline.stages import ingest

pytestmark = pytest.mark.usefixtures("jobs")


def stages(work):
    return sorted(path.name.split("-")[0] for path in work.glob("*-*"))


def test_a_new_cut_or_class_list_embeds_nothing_twice_and_leaves_nothing_stale(small, out, jobs, embedded):
    first, kept_at_first = small.build(out), stages(outputs.work(out))
    jobs.clear()
    assert (
        0 < small.build(out, {"min_confidence": outputs.manifest(out).confidence.median()}).kept < first.kept
    )
    assert "decide" in jobs and not {"read_log", "join", "embed", "sample", "score_images"} & set(jobs)
    outputs.assert_whole(out, small)
    assert [name for name in stages(outputs.work(out)) if name != "remove_images"] == kept_at_first

    small.build(out, classes=["mint", "cherry"])
    assert {path.name for path in out.glob("images/*/*")} == {"mint", "cherry"}
    outputs.assert_whole(out, small)
    assert set(embedded.values()) == {1}
    assert stages(outputs.work(out)).count("fit") == 1
    assert len(BuiltDataset(out).clicks(0)) and BuiltDataset(out).space

    small.build(out, {"export_images": False}, classes=["mint", "cherry"])
    assert not (out / "images").exists()


def test_a_new_log_file_costs_only_its_new_images(own, out, tmp_path, embedded, monkeypatch):
    header, *rows = own.log.read_text().splitlines(keepends=True)
    (logs := tmp_path / "logs").mkdir()
    (logs / "1.tsv").write_text(header + "".join(row for row in rows if row < "img060"))
    own.build(out, log=logs)
    first = outputs.manifest(out).split
    (logs / "2.tsv").write_text(header + "".join(row for row in rows if row >= "img060"))
    monkeypatch.setattr(ingest, "_BYTES_PER_SHARD", 1500)  # The larger log is also sharded anew.
    assert own.build(out, log=logs).run["shards"] > 1
    assert set(embedded.values()) == {1}
    assert sum(size == 28 for size, _ in embedded) == len(own.truth)
    own.build(tmp_path / "cold")
    grown, cold = outputs.manifest(out), outputs.manifest(tmp_path / "cold")
    assert grown[["label", "confidence"]].equals(cold[["label", "confidence"]])
    assert first.eq(grown.split.reindex(first.index).fillna(first)).all()


def test_a_changed_image_log_or_limit_is_noticed(own, out, embedded):
    own.add("large", worlds.picture(0, np.random.default_rng(1), size=90), ("cherry", 5))
    own.build(out)
    kept = outputs.manifest(out)
    changed, deleted = kept.index[kept.label == "cherry"][:2]
    embedded.clear()
    own.add(changed, worlds.picture(1 / 6, np.random.default_rng(2)), ("lemon", 50), ("citron", 50))
    (own.images / f"{deleted}.png").unlink()
    os.utime(own.images / "img001.png")
    own.build(out, {"images.max_pixels": 80 * 80})
    assert sum(size == 28 for size, _ in embedded) == 1
    assert "large" in kept.index and outputs.manifest(out).label.get(changed) != "cherry"
    assert outputs.rejects(out).reason[[deleted, "large"]].tolist() == ["missing", "too_large"]
    outputs.assert_whole(out, own)


def test_features_follow_the_weights_and_not_their_folder(small, out, tmp_path, embedded):
    model = shutil.copytree(small.settings["backbone.model"], tmp_path / "model", copy_function=shutil.copy)
    names = {
        store.variant(BackboneConfig(model=str(path))) for path in (model, small.settings["backbone.model"])
    }
    assert len(names) == 1
    settings = {"backbone.model": str(model), "labels.first_look": None}
    small.build(out, settings)
    before = BuiltDataset(out).embedded(0)[1]
    weights = safetensors.numpy.load_file(model / "model.safetensors")
    weights["layernorm.weight"] = -weights["layernorm.weight"]
    safetensors.numpy.save_file(weights, model / "model.safetensors")
    small.build(out, settings)
    assert set(embedded.values()) == {2}
    assert np.allclose(BuiltDataset(out).embedded(0)[1], -before, atol=0.01)
