import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoset.errors import UserError
from autoset.inputs import classes
from autoset.inputs.classes import ClassSpec
from autoset.inputs.queries import normalise_one
from autoset.storage import text


def read(tmp_path, name, content, encoding="utf-8"):
    (tmp_path / name).write_bytes(content.encode(encoding))
    return classes.read(tmp_path / name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text(tmp_path, encoding):
    content = 'Hot_Dog\r\n\r\n#cat\r\n café  # 12 images\r\nC#\r\n"nuts, mixed",,\r\nHot_Dog\r\n007'
    found = read(tmp_path, "c.txt", content, encoding)
    assert [spec.name for spec in found] == ["Hot_Dog", "café", "C#", "nuts, mixed", "007"]


@pytest.mark.parametrize(
    "content",
    [
        "- no\n- null\n- name: 007\n  synonyms: [on, 1.50]\n  exclude: a, b\n  cap: 5\n  description: Spy",
        "no:\nnull: ~\n007: {synonyms: [on, 1.50], exclude: [a, b], cap: 5, description: Spy}",
        "classes:\n- no\n- null:\n- 007: {synonyms: [on, 1.50], exclude: [a, b], cap: 5, description: Spy}",
    ],
)
def test_yaml_forms_keep_names_as_text(tmp_path, content):
    spy = ClassSpec(name="007", synonyms=("on", "1.50"), exclude=("a", "b"), cap=5, description="Spy")
    assert read(tmp_path, "c.YML", content) == [ClassSpec(name="no"), ClassSpec(name="null"), spy]


def test_sequence():
    cat = ClassSpec(name="cat", cap=3)
    assert classes.read(["dog", cat, "dog"]) == [ClassSpec(name="dog"), cat]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.txt", "hot dog\nHot-Dog", "'hot dog' and 'Hot-Dog'"),
        ("c.txt", "# nothing\n", "no classes"),
        ("c.txt", "dog\n???", "no letters"),
        ("c.txt", "dog\ncafé", "Line 2 .* not UTF-8"),
        ("c.yaml", "dog\ncat", "must be a YAML list"),
        ("c.yaml", "- [dog", "not valid YAML"),
        ("c.yaml", "dog: [puppy]\ndog: [hound]", "'dog' appears twice"),
        ("c.yaml", "dog: 500", "unclear"),
        ("c.yaml", "classes: [dog]\ncap: 5", "beside"),
        ("c.yaml", "- {name: dog, synonym: [puppy]}", "Did you mean 'synonyms'"),
        ("c.yaml", "- {name: dog, cap: 0}", "'dog': cap"),
        ("c.yaml", "- [dog, cat]", "valid string"),
    ],
)
def test_mistakes(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, name, content, "latin-1")


def test_missing_and_oversized(tmp_path):
    with pytest.raises(UserError, match="Cannot read"):
        classes.read(tmp_path / "none.txt")
    with pytest.raises(UserError, match="too big"):
        read(tmp_path, "c.txt", "a class\n" * (text.MAX_WHOLE // 7))


TEXT = st.text("aN0 #\"',;:-[\t\né", min_size=1, max_size=8) | st.sampled_from(["no", "null", "007", "name"])
WORDS = st.lists(TEXT, max_size=2)
SPECS = st.builds(ClassSpec, name=TEXT.filter(normalise_one), synonyms=WORDS, exclude=WORDS)


@given(st.lists(SPECS, min_size=1, unique_by=lambda spec: normalise_one(spec.name)), st.text())
def test_what_is_written_reads_back(tmp_path_factory, specs, comment):
    folder = tmp_path_factory.mktemp("classes")
    for name in ("c.yaml", "c.txt"):
        classes.write(folder / name, specs, {spec.name: comment for spec in specs})
    assert classes.read(folder / "c.yaml") == specs
    assert classes.read(folder / "c.txt") == [ClassSpec(name=spec.name) for spec in specs]
