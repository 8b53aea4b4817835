"""Files and images in a Google bucket, against the emulator."""

import io
import shutil
import tarfile
import uuid
from concurrent.futures import ThreadPoolExecutor

import buckets
import numpy as np
import pyarrow as pa
import pytest

from autoset import storage
from autoset.config.images import ImagesConfig
from autoset.errors import UserError
from autoset.inputs import images
from autoset.inputs.images import reading

CONFIG = ImagesConfig()
NAMES = "a.tsv", "b.txt", "x/c.tsv", "x/y/d.tsv", "x1/c.tsv", "[z] é#1/e?.tsv", "[z] é#1/y/d.tsv"


def listed(source, scratch):
    return pa.concat_tables(
        table for part in images.plan(source, CONFIG) for table in images.scan(part, scratch)
    )


def tar_of(contents):
    with tarfile.open(None, "w", packed := io.BytesIO()) as tar:
        for name, content in contents.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def noise(count, size, seed=0):
    random = np.random.default_rng(seed)
    return {f"{uuid.UUID(bytes=random.bytes(16))}.jpg": random.bytes(size) for _ in range(count)}


def test_a_bucket_is_listed_and_globbed_like_a_disk(gs, tmp_path):
    for name in *NAMES, *(f"many/{n}/{n}.jpg" for n in range(buckets.PAGE + 2)):
        storage.put(f"{tmp_path}/{name}", name.encode())
    top = buckets.copy(tmp_path, f"{gs}/top")
    storage.put(f"{top}/x/", b"")  # As the console makes a folder.
    storage.put(f"{top}.work/other", b"")

    def seen(root):
        found = [
            [(path.removeprefix(root), entry.type, entry.size) for path, entry in entries.items()]
            for folder in ("", "/x", "/many", "/none")
            for entries in (storage.listing(root + folder), storage.listing(root + folder, True))
        ]
        patterns = "*.tsv", "**/*.tsv", "x*/c.tsv", "*/y/*.tsv", "x/**/d.tsv", "x?", "*/e?.tsv", NAMES[-2]
        found += [[path.removeprefix(root) for path in storage.expand(f"{root}/{p}")] for p in patterns]
        return found + [storage.info(f"{root}/{name}").type for name in ("x", "x/y", "a.tsv", "a", "none")]

    assert seen(top) == seen(str(tmp_path))
    with pytest.raises(UserError, match="Nothing is at"):
        storage.expand(f"{top}/**/*.csv")
    storage.move(f"{top}/many", f"{top}/moved")
    assert storage.read_bytes(f"{top}/moved/3/3.jpg") == b"many/3/3.jpg"
    storage.remove(f"{top}/moved")
    assert not storage.exists(f"{top}/moved") and not storage.exists(f"{top}/many")


@pytest.mark.parametrize("size", [0, 1, 600_000, 9 * 2**20])
def test_a_file_reads_the_same_at_any_position(gs, size):
    storage.write_bytes(path := f"{gs}/file", content := np.random.default_rng(0).bytes(size))
    assert storage.read_bytes(path) == content and storage.read_bytes(path, 5) == content[:5]
    with storage.open_file(path) as file:
        for offset in {0, size // 2, max(size - 3, 0), size}:
            file.seek(offset)
            assert file.read(300_000) == file.read_at(300_000, offset) == content[offset : offset + 300_000]


def test_a_failed_write_leaves_nothing_and_a_reader_never_mixes_two_files(gs):
    with pytest.raises(KeyError), storage.create(path := f"{gs}/file") as file:
        file.write(b"half")
        raise KeyError
    assert not storage.exists(path)
    storage.put(path, b"old")
    with storage.open_file(path) as file, pytest.raises(FileNotFoundError):
        storage.put(path, b"new")
        file.read()


def test_a_refusal_is_never_taken_for_an_empty_folder(gs, emulator):
    storage.put(f"{gs}/log/x/a.tsv", b"")
    emulator.refuse = lambda request: "prefix=log/x/" in request and 403
    with pytest.raises(PermissionError, match=r"No access to gs://.*/log/x.*gcloud auth"):
        storage.expand(f"{gs}/log/*/*.tsv")


@pytest.mark.parametrize("kind", ["tar", "zip", "folder"])
def test_neighbours_in_an_archive_share_a_request(gs, emulator, kind, tmp_path):
    contents = noise(30 if kind == "folder" else 600, 9000)
    for name, content in contents.items():
        storage.put(f"{tmp_path}/images/deep/{name}", content)
    if kind == "folder":
        source = buckets.copy(tmp_path / "images", f"{gs}/images")
    else:
        archive = shutil.make_archive(tmp_path / "packed", kind, tmp_path / "images")
        storage.put(source := f"{gs}/images.{kind}", storage.read_bytes(archive))
    table = listed(source, tmp_path)
    assert len(table) == len(contents)
    for share in 1, 8:  # A build's shard holds only some images of each archive.
        part = table.take(np.random.default_rng(0).permutation(len(table))[::share])
        emulator.requests.clear()
        assert list(images.read(part, CONFIG)) == [contents[name[5:]] for name in part["name"].to_pylist()]
        assert len(emulator.requests) <= (len(part) if kind == "folder" else 4)


def test_any_order_gives_each_row_its_image_and_a_rewritten_shard_gives_none(gs, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_WINDOW", 10**6)
    contents = {}
    for shard in range(3):
        contents |= (own := noise(20, 40_000, shard))
        storage.put(f"{gs}/shards/{shard}.tar", tar_of(own))
    table = listed(f"{gs}/shards/*.tar", tmp_path).take(np.random.default_rng(0).integers(60, size=90))
    expected = [contents[name] for name in table["name"].to_pylist()]
    with ThreadPoolExecutor(4) as pool:
        batches = pool.map(reading.batch_reader(table, 8, CONFIG), range(0, len(table), 8))
        assert [content for batch in batches for content in batch] == expected

    storage.put(f"{gs}/shards/0.tar", tar_of(noise(20, 40_000, 9)))
    storage.remove_file(f"{gs}/shards/1.tar")
    for file, found, content in zip(
        table["file"].to_pylist(), images.read(table, CONFIG), expected, strict=True
    ):
        assert getattr(found, "reason", found) == ["changed", "missing", content][int(file[-5])]


def test_a_failing_store_stops_every_batch_and_rejects_no_image(gs, emulator, tmp_path):
    storage.put(f"{gs}/0.tar", tar_of(noise(20, 100)))
    table = listed(f"{gs}/0.tar", tmp_path)
    emulator.refuse = lambda request: "alt=media" in request and 400
    batch = reading.batch_reader(table, 8, CONFIG)
    for start in 8, 0, 16:
        with pytest.raises(OSError, match=r"0\.tar: 400"):
            batch(start)
