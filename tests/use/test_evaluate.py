import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import worlds
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import autoset
from autoset import UserError, config
from autoset.arrays.sampling import per_class
from autoset.evaluation import diversity, transfer
from autoset.evaluation.classifier import Labelled, accuracy
from autoset.inputs import classes


@pytest.fixture(scope="module")
def truth(world, tmp_path_factory):
    path = tmp_path_factory.mktemp("truth") / "truth.csv"
    pd.DataFrame({"Label": [t.title() for t in world.truth.values()], "Image ID": [*world.truth]}).to_csv(
        path
    )
    return path


def test_truth_gives_precision_and_recall_over_all_shards(sharded, world, truth, photos, command):
    result = autoset.evaluate(sharded, truth=truth, test=photos)
    assert (result.truth.precision, result.truth.recall) == pytest.approx(world.score(sharded))
    assert result.truth.counts["truth_of_unlisted_class"] == 80
    assert list(result.cleaning.accuracy) == ["raw", "cleaned", "true"]
    assert result.cleaning.accuracy["cleaned"][str(photos)] > 0.9
    assert result.cleaning.train_images["raw"] != result.cleaning.train_images["cleaned"]
    assert list(result.diversity["this dataset"]) == world.classes
    assert f"precision {result.truth.precision:.1%}" in str(result)
    assert (
        json.loads(command("evaluate", sharded, "--truth", truth, "--json"))["truth"]["f1"] == result.truth.f1
    )


def test_a_partial_truth_file_counts_copies_once_and_the_rest_aside(built, tmp_path):
    kept = pd.read_parquet(built / "manifest.parquet").query("label == 'plum'").image_id.tolist()
    dropped = pd.read_parquet(built / "rejects.parquet").image_id.tolist()
    rows = [(kept[0], "plum", "a"), (dropped[0], "plum", "a"), (dropped[1], "plum", ""), (kept[1], "", "")]
    rows += [(kept[2], "lemon", ""), ("elsewhere", "plum", "")]
    (tmp_path / "truth.tsv").write_text("".join("\t".join(row) + "\n" for row in rows))
    scored = autoset.evaluate(built, truth=tmp_path / "truth.tsv").truth
    assert (scored.precision, scored.recall) == pytest.approx((1 / 3, 1 / 3))
    assert (scored.counts["kept_with_truth"], scored.counts["truth_not_in_log"]) == (3, 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("image_id,label\nimg000,0\n", "Write the names"),
        ("image_id,label\nimg000,plum\nimg000,lemon\n", "two different labels"),
        ("image_id,label\nimg000.png,plum\n", "No kept image"),
        ("image_id,path\nimg000,plum\n", "needs the columns"),
    ],
)
def test_bad_truth_says_what_to_change(built, tmp_path, content, message):
    (tmp_path / "truth.csv").write_text(content)
    with pytest.raises(UserError, match=message):
        autoset.evaluate(built, truth=tmp_path / "truth.csv")


def test_only_audited_marks_measure_precision(built, tmp_path, command):
    rows = [f"img{n:03},plum,{'right' if n < 8 else 'wrong'},{n < 10}\n" for n in range(15)]
    (marks := tmp_path / "marks.csv").write_text("".join(["image_id,label,mark,audit\n", *rows]))
    assert "precision 80.0%, 8 of 10 right, 95% interval 49.0% to 94.3%" in command(
        "evaluate", built, "--marks", marks
    )
    marks.write_text("image_id,label,mark\nimg000,plum,wrong\n")
    with pytest.raises(UserError, match="no marks of an audit"):
        autoset.evaluate(built, marks=marks)


def test_the_matrix_has_every_set_at_one_size_without_copies(built, world, photos, tmp_path):
    other, random = tmp_path / "other", np.random.default_rng(2)
    # These are mislabelled on purpose: each class has the next one's colour.
    for number, name in enumerate(world.classes[:3]):
        (other / name).mkdir(parents=True)
        for n in range(4):
            worlds.picture((number + 1) % 3 / 6, random).save(other / name / f"{n}.png")
    Image.open(world.images / "img000.png").resize((96, 96)).save(
        other / "cherry/from the log.jpg", quality=95
    )
    shutil.copy(photos / "lemon/0.png", other / "lemon/from the other set.png")
    (other / "lemon/broken.png").write_text("no")
    result = autoset.evaluate(built, test=[photos, other])
    assert result.left_out == {"test_of_no_listed_class": 12, "test_unreadable": 1, "test_copies": 2}
    matrix = result.generalisation
    assert matrix.classes == 3
    assert matrix.train_images == {"this dataset": 6, str(photos): 6, str(other): 6}
    assert (
        matrix.accuracy["this dataset"][str(photos)] > 0.8 > 0.2 > matrix.accuracy["this dataset"][str(other)]
    )
    assert matrix.accuracy[str(other)][str(other)] > 0.8
    with pytest.raises(UserError, match="<class>/<image>"):
        autoset.evaluate(built, test=world.images)


def test_given_features_need_no_images(built, world, photos, tmp_path):
    ids, features = autoset.BuiltDataset(built).embedded(0)
    pd.DataFrame({"image_id": ids, "embedding": list(features)}).to_parquet(tmp_path / "features.parquet")
    out = world.build(
        tmp_path / "out", {"test_share": 0}, images=None, features=tmp_path / "features.parquet"
    ).out
    result = autoset.evaluate(out)
    assert (result.cleaning, result.diversity) == (None, {"this dataset": {}})
    assert "unreadable_for_diversity" in str(result)
    assert autoset.search(out, "plum")[0].label == "plum"
    assert autoset.export(out, "xlsa17", tmp_path / "xlsa17").counts["trainval"]
    with pytest.raises(UserError, match="Leave out --test"):
        autoset.evaluate(out, test=photos)
    with pytest.raises(UserError, match="build again with --images"):
        autoset.export(out, "parquet", tmp_path / "parquet")


def test_varied_images_have_a_smaller_mean_and_small_classes_none():
    means, random = diversity.Means(16), np.random.default_rng(0)
    pictures = [worlds.picture(0, random) for _ in range(20)]
    for label, shown in enumerate([pictures, pictures[:1] * 20, pictures[:15]]):
        for picture in shown:
            means.add(label, picture)
    sizes = means.file_sizes()
    assert list(sizes) == [0, 1]
    assert sizes[0] < sizes[1]


def test_classes_count_equally_and_an_untrained_one_scores_nothing():
    points = np.eye(8, dtype=np.float32)
    train, tested = Labelled(points[[2, 5]], np.array([2, 5])), np.array([2, 2, 2, 2, 5, 7])
    assert accuracy(train, Labelled(points[tested], tested)) == pytest.approx(2 / 3)
    assert transfer.across({"a": (train, train), "b": (train[[0]], train)}) is None


@given(st.lists(st.integers(0, 3), min_size=1, max_size=30), st.integers(1, 5), st.integers(0, 30))
def test_a_sample_does_not_depend_on_how_the_rows_are_cut(labels, limit, cut):
    table = pa.table({"image_id": [f"i{n}" for n in range(len(labels))], "label": labels})
    sample = per_class([table.slice(cut), table.slice(0, cut)], "label", limit)
    assert sample == per_class([table], "label", limit)
    assert np.bincount(sample["label"]).tolist() == np.bincount(labels).clip(max=limit).tolist()


def test_the_published_configs_load():
    folder = Path(__file__).parents[2] / "configs"
    assert (
        config.load(folder / "autoset-10.yaml").cap * len(classes.read(folder / "classes/autoset-10.yaml"))
        == 60_000
    )
    assert config.load(folder / "autoset-1k.yaml").cap * 1000 == 2_500_000


def test_a_build_without_an_estimate_is_measured_and_exported_without_one(world, tmp_path, command):
    world.build(out := tmp_path / "out", {"labels.rule": "paper", "min_confidence": 0.3})
    command("export", out, "--format", "parquet", "--out", tmp_path / "export")
    printed, card = command("evaluate", out), (tmp_path / "export/README.md").read_text()
    assert "Did cleaning help?" in printed and "Estimated" not in printed and "estimates" not in card
    with pytest.raises(UserError, match="cannot aim"):
        world.build(out, {"labels.rule": "paper", "precision": 0.9})
