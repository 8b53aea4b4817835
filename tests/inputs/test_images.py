import base64
import gzip
import io
import json
import os
import pickle
import tarfile
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.fs as pafs
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from autoset import storage
from autoset.config.images import ImagesConfig
from autoset.errors import UserError
from autoset.inputs.images import LISTING, Unreadable, base64_tsv, load_all, locate, packs, plan, read, scan

CONFIG = ImagesConfig()


def picture(shade):
    file = io.BytesIO()
    Image.new("L", (8, 8), shade).save(file, "PNG")
    return file.getvalue()


A, B, C = map(picture, (1, 2, 3))
FILES = {"cats/1.jpg": A, "dogs/1.jpg": B, "dogs/é 2.PNG": C, "bare": A, "long/" * 30 + "x.dat": B}


def write(path, files):
    """`files` as the folder or archive that the name of `path` asks for."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for number, (name, data) in enumerate(files.items()):
                archive.writestr(name, data, zipfile.ZIP_STORED if number % 2 else zipfile.ZIP_DEFLATED)
    elif path.suffix == ".zst":
        path.write_bytes(pa.compress(write(path.with_suffix(""), files).read_bytes(), "zstd"))
    elif path.suffix:
        with tarfile.open(path, "w:" + path.suffix[1:].replace("tar", "")) as archive:
            for name, data in files.items():
                member = tarfile.TarInfo(f"./{name}")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    else:
        for name, data in files.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(data)
    return path


def lines(files, end=b"\n"):
    return b"".join(name.encode() + b"\t" + base64.b64encode(data) + end for name, data in files.items())


def listing(source, scratch, config=CONFIG):
    parts = pickle.loads(pickle.dumps(plan(str(source), config)))
    return pa.concat_tables(table for part in parts for table in scan(part, str(scratch)))


def plain(image):
    return image.reason if isinstance(image, Unreadable) else image


def contents(source, config=CONFIG):
    pairs = [(name, plain(image)) for name, image in load_all(str(source), config)]
    assert len(pairs) == len(dict(pairs))
    return dict(pairs)


def located(paths, base, config=CONFIG):
    return [plain(image) for image in read(locate(pa.array(paths), str(base), config), config)]


@pytest.fixture
def store(tmp_path, monkeypatch):
    """The folder that holds the bucket gs://bucket."""
    system = pafs.SubTreeFileSystem(str(tmp_path), pafs.LocalFileSystem())
    monkeypatch.setattr(storage, "_bucket", lambda uri: system)
    (tmp_path / "bucket/scratch").mkdir(parents=True)
    return tmp_path / "bucket"


@pytest.mark.parametrize("name", ["a", "a.tar", "a.tar.gz", "a.tar.bz2", "a.tar.xz", "a.tar.zst", "a.zip"])
def test_every_container_gives_the_same(tmp_path, name):
    source = write(tmp_path / name, FILES | {"empty.jpg": b"", "big.jpg": bytes(5000), "last.jpg": C})
    faults = {"empty.jpg": "empty", "big.jpg": "too_large", "last.jpg": C}
    assert contents(source, ImagesConfig(max_bytes=1000)) == FILES | faults


@pytest.mark.parametrize("name", ["a", "a.tar", "a.tar.gz", "a.zip"])
def test_in_a_store(store, name):
    write(store / name, FILES)
    table = listing(f"gs://bucket/{name}", "gs://bucket/scratch")
    assert all(file.startswith("gs://bucket/") for file in table["file"].to_pylist())
    assert dict(zip(table["name"].to_pylist(), read(table, CONFIG), strict=True)) == FILES


@pytest.mark.parametrize("name", ["a.tar", "a.zip"])
def test_an_archive_without_its_extension(tmp_path, name):
    assert contents(write(tmp_path / name, FILES).rename(tmp_path / "download")) == FILES


@pytest.mark.parametrize("source", ["shards/*.tar", "shards/*", "shards"])
def test_webdataset(tmp_path, source):
    write(tmp_path / "shards/0.tar", {"000123.jpg": A, "000123.json": b"{}", "000123.cls": b"4"})
    write(tmp_path / "shards/1.tar", {"000124.TXT": b"a cat", "000124.webp": B})
    (tmp_path / "shards/0_stats.json").write_text("{}")
    table = listing(tmp_path / source, tmp_path / "scratch")
    assert table.schema == LISTING
    assert table["stem"].drop_null().to_pylist() == ["000123", "000124"]
    assert contents(tmp_path / source) == {"000123.jpg": A, "000124.webp": B}
    assert not (tmp_path / "scratch").exists()


@pytest.mark.parametrize("pattern", ["*", "**", "*/*.jpg", "**/*.jpg", "[cd]*"])
def test_a_glob_keeps_folders_in_names(tmp_path, pattern):
    files = {"cats/1.jpg": A, "dogs/1.jpg": B}
    assert contents(write(tmp_path / "a", files) / pattern) == files


def test_one_file_and_clutter(tmp_path):
    clutter = dict.fromkeys([".DS_Store", "__MACOSX/x.jpg", "c/._x.jpg", "c/Thumbs.db", "README.md"], b"?")
    folder = write(tmp_path / "a", {"x [1].jpg": A, "image.txt": B, "bad.jpg": b"?"} | clutter)
    assert contents(folder) == {"x [1].jpg": A, "image.txt": B, "bad.jpg": b"?"}
    assert contents(folder / "x [1].jpg") == {"x [1].jpg": A}
    assert contents(folder / "image.txt") == {"image.txt": B}


def test_links_in_the_users_own_folder_are_followed(tmp_path):
    folder, elsewhere = write(tmp_path / "a", {"1.jpg": A}), write(tmp_path / "b", {"2.jpg": B})
    for name, target in {"more": elsewhere, "3.jpg": elsewhere / "2.jpg", "loop": folder, "no": "x"}.items():
        (folder / name).symlink_to(target)
    os.mkfifo(folder / "pipe.jpg")
    Path(os.fsdecode(bytes(folder) + b"/caf\xe9.jpg")).write_bytes(C)
    assert contents(folder) == {"1.jpg": A, "more/2.jpg": B, "3.jpg": B, "caf?.jpg": "bad_name"}


def test_tar_members_stay_inside(tmp_path):
    secret = write(tmp_path / "private", {"s.jpg": C}) / "s.jpg"
    links = {"d/hard": (b"1", "d/a.jpg"), "d/soft": (b"2", "a.jpg"), "out": (b"2", str(secret))}
    with tarfile.open(tmp_path / "a.tgz", "w:gz") as archive:
        for name in ("d/a.jpg", "../up.jpg"):
            member = tarfile.TarInfo(name)
            member.size = len(A)
            archive.addfile(member, io.BytesIO(A))
        for name, link in links.items():
            member = tarfile.TarInfo(name)
            member.type, member.linkname = link
            archive.addfile(member)
    table = listing(tmp_path / "a.tgz", tmp_path / "scratch")
    assert list(map(plain, read(table, CONFIG))) == [A, A, A, A, "missing"]
    assert sorted(os.listdir(tmp_path)) == ["a.tgz", "private", "scratch"]


def test_unpacking_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(packs, "PACK_BYTES", max(map(len, (A, B, C))) + 1)
    source, scratch = write(tmp_path / "a.tar.gz", FILES), tmp_path / "scratch"
    first = listing(source, scratch)
    kept, lost, _ = sorted(scratch.iterdir())
    inode = kept.stat().st_ino
    lost.unlink()
    assert listing(source, scratch) == first
    assert kept.stat().st_ino == inode
    assert list(read(first.take([4, 2, 0]), CONFIG)) == [B, C, A]


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("a.tar", lambda data: data[:1540]),
        ("a.tar", lambda data: data[:1100]),
        ("a.tar", lambda data: data[:1024] + b"?" + data[1025:]),
        ("a.tar.gz", lambda data: data[:-20]),
        ("a.tar.gz", lambda data: data[:-8] + bytes(8)),
        ("a.tar.zst", lambda data: data[:-5]),
        ("a.zip", lambda data: data[:-30]),
    ],
)
def test_a_damaged_archive_is_named(tmp_path, name, damage):
    source = write(tmp_path / name, FILES)
    source.write_bytes(damage(source.read_bytes()))
    with pytest.raises(UserError, match=f"Cannot read .*{name}"):
        contents(source)


def test_a_huge_tar_header_is_not_read(tmp_path):
    header = tarfile.TarInfo("x")
    header.type, header.size = tarfile.XHDTYPE, 2**32
    (tmp_path / "a.tar").write_bytes(header.tobuf())
    with pytest.raises(UserError, match="a header of 4294967296 bytes"):
        contents(tmp_path / "a.tar")


def test_a_damaged_zip_member_is_one_reject(tmp_path):
    source = write(tmp_path / "a.zip", {"1": A, "2": B, "3": C})
    source.write_bytes(source.read_bytes().replace(B, B[:-1] + b"?"))
    assert contents(source) == {"1": A, "2": "corrupt", "3": C}


def test_zip_names_from_macos_and_windows(tmp_path):
    source = write(tmp_path / "a.zip", {"d\\@@@@.jpg": A})
    data = source.read_bytes()
    source.write_bytes(data.replace(b"@@@@", "éé".encode()))
    assert contents(source) == {"d/éé.jpg": A}
    source.write_bytes(data.replace(b"@@@@", "café".encode("cp437")))
    with pytest.raises(UserError, match=r"images\.zip_encoding"):
        contents(source)
    assert contents(source, ImagesConfig(zip_encoding="cp437")) == {"d/café.jpg": A}


@pytest.mark.parametrize(("name", "reason"), [("a.tar", "changed"), ("a.zip", "corrupt")])
def test_a_rewritten_archive_gives_no_wrong_image(tmp_path, name, reason):
    source = write(tmp_path / name, {"1.jpg": A})
    before = listing(source, tmp_path)
    os.utime(write(source, {"1.jpg": B}), (1, 1))
    assert list(map(plain, read(before, CONFIG))) == [reason]
    assert listing(source, tmp_path)["version"] != before["version"]
    source.unlink()
    assert list(map(plain, read(before, CONFIG))) == ["missing"]


def test_unusable_sources(tmp_path):
    write(tmp_path / "a", {"log.tsv": b"image_id\tquery\n1\tcat\n", "x.rar": b"Rar!\0\0\0", "none.csv": b""})
    (tmp_path / "empty").mkdir()
    for source, message in {
        "nowhere": "Nothing is at",
        "empty": "has no files",
        "a/log.tsv": "images.location_column",
        "a/x.rar": "x.rar is not",
        "a/none.csv": "is empty",
    }.items():
        with pytest.raises(UserError, match=message):
            plan(str(tmp_path / source), CONFIG)


@pytest.mark.parametrize("compress", [False, True])
def test_clickture(tmp_path, compress):
    files = {"/a+b.c": A, "007": B, "empty": b"", "big": bytes(200_000), "null": C}
    data = b"\xef\xbb\xbf" + lines(files, b"\r\n") + b"\nbad\tnot base64!\nlast\t" + base64.b64encode(A)
    source = tmp_path / ("i.tsv.gz" if compress else "i.tsv")
    source.write_bytes(gzip.compress(data) if compress else data)
    faults = {"empty": "empty", "big": "too_large", "bad": "corrupt", "last": A}
    assert contents(source, ImagesConfig(max_bytes=1000)) == files | faults
    assert not listing(source, tmp_path)["stem"].drop_null()


@given(images=st.lists(st.binary(min_size=1, max_size=60), max_size=8), part_bytes=st.integers(7, 150))
def test_parts_of_a_base64_file_hold_each_line_once(tmp_path_factory, images, part_bytes):
    files = {str(number): data for number, data in enumerate([A, *images])}
    source = tmp_path_factory.mktemp("parts") / "i.tsv"
    source.write_bytes(lines(files))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(base64_tsv, "PART_BYTES", part_bytes)
        assert contents(source) == files


@given(
    files=st.dictionaries(st.text("aé猫 -_+%", min_size=1, max_size=70), st.binary(min_size=1), min_size=1),
    name=st.sampled_from(["a", "a.tar", "a.tar.gz", "a.zip"]),
)
def test_any_names_and_bytes_come_back(tmp_path_factory, files, name):
    assert contents(write(tmp_path_factory.mktemp("any") / name, files)) == files


def test_paths_from_a_log_stay_inside(tmp_path):
    base, other = write(tmp_path / "data", {"d/a 1.jpg": A}), write(tmp_path / "data2", {"s.jpg": B})
    (base / "link.jpg").symlink_to(other / "s.jpg")
    (base / "linked").symlink_to(other)
    os.mkfifo(base / "pipe")
    inside = ["d/a 1.jpg", " d\\a 1.jpg", f"{base}/d/../d/a 1.jpg", (base / "d/a 1.jpg").as_uri()]
    outside = ["../data2/s.jpg", f"{other}/s.jpg", f"file://{other}/s.jpg", "link.jpg", "linked/s.jpg"]
    absent = ["no.jpg", "d", "", None, "a\0b", "x" * 5000, "pipe", "d/a 1.jpg/x"]
    assert located(inside + outside + absent, base) == [A] * 4 + ["outside_root"] * 5 + ["missing"] * 8
    assert located(outside + inside, base, ImagesConfig(root=str(other))) == [B] * 5 + [A] * 4


def test_paths_in_a_store_stay_inside(store):
    write(store, {"data/a.jpg": A, "s.jpg": B})
    outside = [
        "../s.jpg",
        "gs://bucket/s.jpg",
        "gs://bucket/data/../s.jpg",
        f"{store}/s.jpg",
        "s3://bucket/x",
    ]
    paths = ["a.jpg", "gs://bucket/data/a.jpg", "no.jpg", *outside]
    assert located(paths, "gs://bucket/data") == [A, A, "missing"] + ["outside_root"] * 5
    assert located(["gs://bucket/s.jpg"], store / "data") == ["outside_root"]


@given(steps=st.lists(st.sampled_from(["..", ".", "", "in", "up", "s.jpg", "%2e%2e", "file:", "..\\"])))
def test_no_path_leads_out(tmp_path_factory, steps):
    folder = write(tmp_path_factory.mktemp("out") / "a", {"in/s.jpg": A, "s.jpg": B})
    (folder / "in/up").symlink_to(folder)
    assert located(["/".join([*steps, "s.jpg"])], folder / "in")[0] in (A, "missing", "outside_root")


def test_catalogue(tmp_path):
    write(tmp_path / "photos", {"a.jpg": A, "b.jpg": B})
    source = tmp_path / "catalogue.csv"
    source.write_text(
        "Image ID,Path,Group,title\n007,photos/a.jpg,g,Café\n7,photos/b.jpg,,x\n8,../c.jpg,g,\n9,,g,\n"
        "10,https://example.invalid/a.jpg,g,\n"
    )
    table = listing(source, tmp_path)
    assert table["name"].to_pylist() == ["007", "7", "8", "9", "10"]
    assert table["group"].to_pylist()[:2] == ["g", None]
    assert json.loads(table["extra"][0].as_py()) == {"title": "Café"}
    assert list(map(plain, read(table, CONFIG))) == [A, B, "outside_root", "missing", "not_downloaded"]


@pytest.mark.parametrize(
    ("text", "settings", "name"),
    [
        ("k\ta.jpg\nz\tno.jpg\n", {}, "k"),
        ("path\na.jpg\n", {}, "a.jpg"),
        ("a.jpg\nno.jpg\n", {}, "a.jpg"),
        ('{"id": 5, "file": "a.jpg"}\n', {}, "5"),
        ("id;ref;where\n1;k;a.jpg\n", {"id_column": "ref", "location_column": "where"}, "k"),
    ],
)
def test_catalogue_layouts(tmp_path, text, settings, name):
    source = write(tmp_path / "a", {"a.jpg": A, "table": text.encode()}) / "table"
    assert contents(source, ImagesConfig(**settings))[name] == A


def test_a_parquet_catalogue_with_numbers_for_ids(tmp_path):
    folder = write(tmp_path / "a", {"a.jpg": A})
    columns = {"id": [12345678901.0, None], "path": ["a.jpg"] * 2, "price": [float("nan"), 1]}
    pq.write_table(pa.table(columns), folder / "c.parquet")
    assert contents(folder / "c.parquet") == {"12345678901": A}
    assert listing(folder / "c.parquet", tmp_path)["extra"].to_pylist() == ['{"price": null}']


def test_a_bad_catalogue_row_is_reported(tmp_path, caplog):
    folder = write(tmp_path / "a", {"a.jpg": A, "c.csv": b"id,path\n1,a.jpg\n2,x,y\n3,a.jpg\n"})
    assert contents(folder / "c.csv") == {"1": A, "3": A}
    assert "2,x,y" in caplog.text
