import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import worlds

from autoset import UserError
from autoset.inputs import marks
from autoset.inputs.marks import Mark


def test_a_table_written_by_other_means(tmp_path):
    (tmp_path / "marks.csv").write_text("Image ID,Label,Mark\n007,CAT,Right\n8,dog,right\n007,cat,wrong\n")
    assert marks.read(tmp_path / "marks.csv", ["cat", "dog"]) == [
        Mark("8", "dog", True, False),
        Mark("007", "cat", False, False),
    ]


@pytest.mark.parametrize(
    "content", ["007\tIced café\tright\n", "mark;photo;label\nright;007;iced_cafe\u0301\n"]
)
def test_marks_are_read_like_any_table_and_name_classes_as_queries_do(tmp_path, content):
    (tmp_path / "marks").write_text(content, encoding="utf-8")
    assert marks.read(tmp_path / "marks", ["Iced café"]) == [Mark("007", "Iced café", True, False)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "There is no file"),
        ("", "has no rows"),
        ("image_id,label\n1,cat\n", "needs the columns"),
        ("image_id,label,mark\n1,cats,right\n", "Did you mean 'cat'"),
        ("image_id,label,mark\n1,cat,maybe\n", "Write right or wrong"),
        ("image_id,label,mark,skipped\n1,cat,right,some\n", "Write a whole number"),
        ('{"image_id": "1", "label": "cat", "mark": "right", "format": 2}\n', "Upgrade autoset"),
    ],
)
def test_mistakes(tmp_path, content, message):
    if content is not None:
        (tmp_path / "marks").write_text(content)
    with pytest.raises(UserError, match=message):
        marks.read(tmp_path / "marks", ["cat"])


@pytest.mark.parametrize("rule", ["judge", "paper"])
def test_marks_are_obeyed_at_any_cut(new_world, tmp_path, rule):
    world = new_world()
    world.add("twin", (world.images / "img000.png").read_bytes(), ("cherry", 5))
    rows = "twin,cherry,wrong", "img001,plum,right", "img004,lemon,right", "absent,plum,right"
    (tmp_path / "marks.csv").write_text("\n".join(["image_id,label,mark", *rows]))
    settings = {"min_confidence": 0, "labels.rule": rule}
    result = world.build(tmp_path / "out", settings, marks=tmp_path / "marks.csv")
    kept = pd.read_parquet(tmp_path / "out/manifest.parquet").set_index("image_id").label
    assert (kept["img001"], kept["img004"]) == ("plum", "lemon")
    assert "cherry" not in (kept.get("img000"), kept.get("twin"))
    assert result.run["counts"]["marks_unmatched"] == 1


def test_right_marks_teach_the_build_about_other_images(new_world, tmp_path):
    """Orange pictures lie between cherries and lemons, and are clicked under both."""
    world, random, ids = new_world(), np.random.default_rng(1), [f"orange{n}" for n in range(30)]
    for n, image_id in enumerate(ids):
        world.add(image_id, worlds.picture(0.085, random), ("cherry" if n % 2 else "lemon", 3))
    rows = [f"{image_id},cherry,right" for image_id in ids[:15]]
    (tmp_path / "marks.csv").write_text("\n".join(["image_id,label,mark", *rows]))

    def unmarked_cherries(marks):
        world.build(tmp_path / "out", marks=marks)
        kept = pd.read_parquet(tmp_path / "out/manifest.parquet")
        return (kept.image_id.isin(ids[15:]) & (kept.label == "cherry")).sum()

    assert unmarked_cherries(None) < unmarked_cherries(tmp_path / "marks.csv") >= 13


def test_answers_about_words(tmp_path):
    rows = ",boat,wrong,canoe", ",car,wrong,canoe", ",boat,wrong,ferry", ",boat,right,canoe"
    (tmp_path / "marks.csv").write_text("\n".join(["image_id,label,mark,term", *rows]))
    assert [(m.term, m.label, m.right) for m in marks.read(tmp_path / "marks.csv", ["boat", "car"])] == [
        ("canoe", "car", False),
        ("ferry", "boat", False),
        ("canoe", "boat", True),
    ]


def test_an_id_that_is_a_place_is_shortened_and_found_again():
    places = ["https://me:secret@a.example/secret/1.jpg?k=secret", "/secret/1.jpg", r"C:\secret\1.jpg"]
    logged = pa.array([*places, "gs://secret/1.jpg?k=secret", "cats/1.jpg"])
    shown = marks.shown_ids(logged).to_pylist()
    assert [name.partition("~")[0] for name in shown] == ["1.jpg"] * 4 + ["cats/1.jpg"]
    found = marks.as_logged([Mark(name, "cat", True, False) for name in shown], [logged[:2], logged[2:]])
    assert [mark.image_id for mark in found] == logged.to_pylist()


def test_saved_marks_with_rows_added_in_pandas(tmp_path):
    saved = {"image_id": "a", "label": "cat", "mark": "right", "audit": True, "format": 1, "skipped": 2}
    added = {"image_id": "b", "label": "cat", "mark": "wrong"}
    pd.DataFrame([saved, added]).to_csv(tmp_path / "marks.csv", index=False)
    assert marks.read(tmp_path / "marks.csv", ["cat"]) == [
        Mark("a", "cat", True, True, skipped=2),
        Mark("b", "cat", False, False),
    ]
