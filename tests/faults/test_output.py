"""What a build may do to the user's files, and what it may show of their queries."""

import io
import shutil
import stat

import outputs
import pandas as pd
import pytest

import autoset
from autoset.errors import UserError

pytestmark = pytest.mark.usefixtures("jobs")


def write(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("mine")


@pytest.mark.parametrize("name", ["manifest.parquet", "report.html", "run.json", "images/cat.png"])
def test_a_folder_with_the_users_files_in_the_way_is_left_alone(small, out, name):
    write(out / name)
    with pytest.raises(UserError, match="autoset did not write"):
        small.build(out)
    assert outputs.files(out) == {name: b"mine"} and not (out / ".autoset").exists()


def test_paths_that_cannot_work_are_refused(small, out, tmp_path):
    write(file := tmp_path / "file")
    shutil.copy(small.log, tmp_path)
    for place, changes, message in [
        (file, {}, "is a file"),
        (file / "out", {}, "Cannot write to --out"),
        (out, {"work": file}, "Cannot write to --work"),
        (out, {"work": out / "images/work"}, "A build replaces"),
        (out, {"log": tmp_path}, "read as a log"),
        ("ftp://127.0.0.1/out", {}, "gs:// or s3://"),
    ]:
        with pytest.raises(UserError, match=message):
            small.build(place, **changes)
    assert file.read_text() == "mine"


def test_a_rebuild_keeps_what_the_user_added(small, out):
    small.build(out)
    before = outputs.files(out)
    with pytest.raises(UserError, match="A build replaces"):
        small.build(out, images=out / "images")
    assert outputs.files(out) == before

    added = ["notes.txt", "images/train/cherry/mine.png", "images/extra/a.png", "work/notes.txt"]
    for name in added:
        write(out / name)
    small.build(out, {"test_share": 0.5})
    outputs.assert_whole(out, small, added)

    moved = outputs.manifest(out).path.str.replace("/test/", "/train/")
    write(taken := out / next(path for path in moved if not (out / path).exists()))
    with pytest.raises(UserError, match="in the way"):
        small.build(out, {"test_share": 0, "val_share": 0})
    assert {(out / name).read_text() for name in [*added, taken]} == {"mine"}


def text_of(folder):
    """Everything in the shareable files, with Parquet unpacked."""
    return "".join(
        name
        + (
            pd.read_parquet(io.BytesIO(data)).to_csv()
            if name.endswith(".parquet")
            else data.decode("latin-1")
        )
        for name, data in outputs.files(folder).items()
    )


def test_a_rare_query_stays_in_the_private_work_folder(own, out, tmp_path):
    # Too few images to be shown, but enough to be learned as a rival.
    mints = [image_id for image_id, thing in own.truth.items() if thing == "mint"]
    rows = [row for row in own.log.read_text().splitlines(keepends=True) if row.split("\t")[0] not in mints]
    own.log.write_text("".join(rows))
    for image_id in mints[:9]:
        own.add(image_id, None, ("zelda quux", 9))
    own.add("img000", None, ("cherry for xanthippe", 500), ("ysolde unreadable", "many"))

    own.build(out, {"rare_below": 0})
    assert "zelda" in text_of(out)

    summary = str(own.build(out))
    autoset.export(out, format="parquet", out=tmp_path / "export")
    shared = summary + text_of(out) + text_of(tmp_path / "export")
    assert [word for word in ("zelda", "quux", "xanthippe", "ysolde") if word in shared] == []
    assert stat.S_IMODE((outputs.work(out)).stat().st_mode) == 0o700
    assert (outputs.work(out) / ".gitignore").read_text() == "*\n"
