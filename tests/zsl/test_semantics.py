import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from autoset.errors import UserError
from autoset.inputs.classes import ClassSpec
from autoset.zsl import semantics

CLASSES = [ClassSpec(name="red fox"), ClassSpec(name="NA", description="a sea bird")]
VALUES = [[0.5, 1.0], [0.25, 0.0]]


@pytest.fixture
def table(tmp_path):
    def write(content, name="table.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.fixture
def texts(monkeypatch):
    """What the sentence model is asked. Its answer is each text's length."""
    asked = []

    def embed(batch, model):
        asked.extend(batch)
        return np.array([[len(text), 1.0] for text in batch])

    monkeypatch.setattr(semantics, "embed_texts", embed)
    return asked


@pytest.mark.parametrize(
    "content",
    [
        "class,size,furry\nred fox,0.5,1\nNA,0.25,0\n",
        "\ufeffClass;size;furry;;\r\nna;0,25;no;;\r\n;;;;\r\nRed_Fox ;0,5;YES;;\r\n",
        "species\tsize\tfurry\nred fox\t50%\tTRUE\nNA\t2.5E-01\tFALSE\n".encode("utf-16"),
        ",size,furry\nred fox,0.5,1\nNA,0.25,0\n",
        ",name,size,furry\n0,red fox,0.5,1\n1,NA,0.25,0\n",
        "size,label,furry\n0.5,red fox,1\n0.25,NA,0\n0.25,NA,0\n",
        "class,size,notes,furry\nred fox,0.5,checked,1\nNA,0.25,,0\n",
        "Animals of 2024\n\nclass,size,furry\nred fox,0.5,1\nNA,0.25,0\n",
    ],
)
def test_attribute_tables_as_people_save_them(content, table):
    assert semantics.read(table(content), CLASSES, "").vectors.tolist() == VALUES


def test_parquet_and_unlisted_classes(tmp_path, caplog):
    frame = pd.DataFrame(
        {"class": ["NA", "owl", "red fox"], "size": [0.25, 9, 0.5], "furry": [False, False, True]}
    )
    frame.to_parquet(tmp_path / "table.parquet")
    assert semantics.read(tmp_path / "table.parquet", CLASSES, "").vectors.tolist() == VALUES
    assert "Not using 1 rows" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("class,a\nred foxx,1\nNA,0\n", "no row for 1 of the classes.*Did you mean 'red foxx'"),
        ("class,a,b\nred fox,1,\nNA,0,1\n", "'b' of 'red fox' is ''"),
        ("class,a\nred fox,1\nNA,nan\n", "'a' of 'NA' is 'nan'"),
        ('class,a\nred fox,"1,250"\nNA,3\n', "is '1,250'"),
        ("class,a\nred fox,1\nNA,0\nRed Fox,2\n", "two different rows"),
        ("class,a\nred fox,1\nNA,1\n", "same attributes"),
        ("class,a\n", "needs a header, then a row"),
        ("class,a\nred fox,1\n,2\n", "no class name"),
    ],
)
def test_bad_tables_say_what_to_change(content, message, table):
    with pytest.raises(UserError, match=message):
        semantics.read(table(content), CLASSES, "")


@given(st.lists(st.floats(-1e6, 1e6, width=32), min_size=3, max_size=3), st.permutations("abc"))
def test_a_new_class_with_a_known_row_gets_the_same_vector(tmp_path_factory, row, order):
    folder, values = tmp_path_factory.mktemp("tables"), dict(zip("abc", row, strict=True))
    (folder / "old.csv").write_text(f"class,a,b,c\nred fox,{','.join(map(str, row))}\nNA,0.1,0.2,5000\n")
    (folder / "new.csv").write_text(
        f"class,{','.join(order)}\nvixen,{','.join(str(values[n]) for n in order)}\n"
    )
    known = semantics.read(folder / "old.csv", CLASSES, "")
    names, vectors = known.of_new(folder / "new.csv")
    assert names == ["vixen"]
    assert torch.equal(vectors[0], known.vectors[0])


@pytest.mark.parametrize(
    "rows",
    [
        "owl,2,0.5,1\nelk,4,0.25,0\nTotal,6,0.75,1",
        "owl,2,0.5,yes\nelk,4,0.25,no\nGesamt,6,,",
        "All,6,0.75,1\nowl,2,0.5,1\nelk,4,0.25,0",
        "owl,2,0.5,1\nelk,4,0.25,0\n合計,6,0.75,1\nAverage,3,0.38,0.5",
        "owl,2,0.5,1\nTotal,2,0.5,1",
        "owl,2,1,1\nelk,4,0,0\nWild,6,1,1\nyak,4,3,0\nemu,2,5,1\nFarm,6,8,1\nBoth,12,9,2",
    ],
)
def test_rows_that_sum_up_others_are_no_new_classes(rows, table, caplog):
    known = semantics.read(table("class,a,b,c\nred fox,1,0,0\nNA,0,1,1\n"), CLASSES, "")
    names, _ = known.of_new(table(f"class,a,b,c\n{rows}\n"))
    assert names == [name for name in ("owl", "elk", "yak", "emu") if name in rows]
    assert "sums up other rows" in caplog.text


@pytest.mark.parametrize("rows", ["owl,2,1\nelk,4,0\nTotal,5,1", "horse,1,0\nfish,0,1\nseahorse,1,1"])
def test_a_class_is_not_taken_for_a_total_by_its_name_or_by_chance(rows, table):
    known = semantics.read(table("class,a,b\nred fox,1,0\nNA,0,1\n"), CLASSES, "")
    assert len(known.of_new(table(f"class,a,b\n{rows}\n"))[0]) == 3


def test_a_column_in_another_unit_does_not_drown_the_others(table):
    vectors = semantics.read(table("class,a,b,grams\nred fox,1,0,6000\nNA,0,1,300\n"), CLASSES, "").vectors
    assert vectors[:, 2].tolist() == pytest.approx([1, 0.05])


def test_new_classes_must_be_given_as_the_old_ones_were(table, texts):
    by_attributes = semantics.read(table("class,a,b\nred fox,1,0\nNA,0,1\n"), CLASSES, "")
    with pytest.raises(UserError, match="lacks 1 of the run's attributes, such as 'b'"):
        by_attributes.of_new(table("class,a\nowl,1\n"))
    with pytest.raises(UserError, match="by their attributes"):
        by_attributes.of_new(["owl"])
    with pytest.raises(UserError, match="needs a column `description`"):
        semantics.read("names", CLASSES, "model").of_new(table("class,a\nowl,1\n"))


def test_words_come_from_names_class_lists_or_tables(table, texts):
    semantics.read("names", [*CLASSES, ClassSpec(name="001.Sooty_Albatross"), ClassSpec(name="c++")], "model")
    assert texts == ["red fox", "NA", "Sooty Albatross", "c++"]
    texts.clear()
    known = semantics.read(None, CLASSES, "model")
    semantics.read(table('Description,Name\n"sly, quick",red fox\n,NA\n'), CLASSES, "model")
    known.of_new(table("- {name: owl, description: hoots}\n", "new.yaml"))
    known.of_new(table("elk\nyak\n", "new.txt"))
    assert texts == ["red fox", "NA: a sea bird", "red fox: sly, quick", "NA", "owl: hoots", "elk", "yak"]
