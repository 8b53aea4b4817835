"""Whole builds from each way of giving images."""

import json
import threading
from collections import Counter
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import outputs
import pandas as pd
import pytest

from autoset.dataset.reader import BuiltDataset
from autoset.errors import UserError

pytestmark = pytest.mark.usefixtures("jobs")


def with_locations(world, pattern):
    log = pd.read_csv(world.log, sep="\t")
    log.assign(image_url=log.image_id.map(pattern.format)).to_csv(world.log, sep="\t", index=False)


@pytest.fixture
def server(own):
    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            server.requests[self.path] += 1

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), partial(Handler, directory=own.images)) as server:
        server.requests = Counter()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_rerun_fetches_only_what_failed_or_was_cut(own, server, unbroken, out):
    with_locations(own, f"http://127.0.0.1:{server.server_port}/{{}}.png")
    with pytest.raises(UserError, match=r"No image could be read.*private_address"):
        own.build(out, images=None)
    assert not server.requests

    settings, paths = {"images.download.allow_private": True}, sorted(own.images.iterdir())[:2]
    contents = [path.read_bytes() for path in paths]
    paths[0].unlink()
    paths[1].write_text("<html>Back soon</html>")
    own.build(out, settings, images=None)
    assert outputs.rejects(out).reason[["img000", "img001"]].tolist() == ["download_failed", "not_an_image"]
    for path, content, fetched in zip(paths, contents, [["img000", "img001"], ["img001"]], strict=True):
        path.write_bytes(content)
        server.requests.clear()
        own.build(out, settings, images=None)
        assert server.requests == Counter(["/robots.txt", *(f"/{name}.png" for name in fetched)])
    server.requests.clear()
    for path, length in zip(
        sorted(outputs.work(out).glob(f"downloads/*/{'?' * 30}")), [0, 300, -1], strict=False
    ):
        path.write_bytes(path.read_bytes()[:length])
    own.build(out, settings, images=None)
    assert server.requests.total() == 1 + 3
    assert outputs.labels(out) == outputs.labels(unbroken)
    outputs.assert_whole(out, own)


def test_paths_in_the_log(own, unbroken, out):
    own.add("../../secret", (own.images / "img000.png").read_bytes(), ("cherry", 9))
    with_locations(own, "images/{}.png")
    own.build(out, images=None)
    assert outputs.rejects(out).reason["../../secret"] == "outside_root"
    assert outputs.labels(out) == outputs.labels(unbroken)
    outputs.assert_whole(out, own)


def test_a_catalogue_brings_its_columns_and_keeps_groups_in_one_split(own, out):
    rows = [(name, f"images/{name}.png", f"g{n % 12}", f"Title {name}") for n, name in enumerate(own.truth)]
    pd.DataFrame(rows, columns=["sku", "path", "group", "title"]).to_csv(own.folder / "shop.csv", index=False)
    own.build(out, {"test_share": 0.4}, images=own.folder / "shop.csv")
    kept = outputs.manifest(out)
    assert kept.split.nunique() > 1 and kept.groupby("group").split.nunique().max() == 1
    assert [json.loads(extra) for extra in kept.extra] == [{"title": f"Title {name}"} for name in kept.index]
    outputs.assert_whole(out, own)


def test_given_features_with_and_without_images(own, out, tmp_path, embedded):
    random, things = np.random.default_rng(0), sorted(set(own.truth.values()))
    centres = dict(zip(things, random.normal(size=(len(things), 32)), strict=True))
    vectors = {name: centres[thing] + random.normal(0, 0.5, 32) for name, thing in own.truth.items()}
    del vectors["img000"]
    pd.DataFrame(vectors.items(), columns=["image_id", "embedding"]).to_parquet(
        features := tmp_path / "f.parquet"
    )
    own.build(out, images=None, features=features)
    without = outputs.manifest(out)
    assert min(own.score(out)) > 0.7 and without.path.isna().all() and not (out / "images").exists()
    assert outputs.rejects(out).reason["img000"] == "no_features"

    gone, broken = without.index[:2]
    (own.images / f"{gone}.png").unlink()
    own.add(broken, b"not a picture")
    own.build(out, features=features)
    assert outputs.manifest(out).label.equals(without.label.drop([gone, broken]))
    assert outputs.rejects(out).reason[[gone, broken]].tolist() == ["missing", "not_an_image"]
    outputs.assert_whole(out, own)
    assert not embedded


def test_every_image_is_kept_or_rejected_and_every_bad_row_is_counted(own, unbroken, out):
    picture = (own.images / "img000.png").read_bytes()
    bad = {"missing": None, "empty": b"", "truncated": picture[:200], "not_an_image": b"<html>"}
    for reason, content in bad.items():
        own.add(reason, content, ("cherry", 3))
    for suffix, other in (".png", "img000.png"), (".jpg", "img001.png"):
        own.add("ambiguous_id", (own.images / other).read_bytes(), ("cherry", 3), suffix=suffix)
    with own.log.open("ab") as log:
        log.write("img001\tlemon\tmany\nimg001\nimg001\tcitron pressé\t1\n".encode("windows-1252"))
    summary = str(own.build(out))
    kept, dropped = outputs.manifest(out), outputs.rejects(out)
    assert sorted([*kept.index, *dropped.index]) == sorted([*own.truth, *bad, "ambiguous_id"])
    assert all(dropped.reason[reason] == reason for reason in [*bad, "ambiguous_id"])
    assert kept.label.equals(outputs.manifest(unbroken).label)
    assert "Skipped 3 unreadable" in summary and "set log.encoding" in summary
    [rows] = (outputs.work(out) / BuiltDataset(out).run["stages"]["log"]).glob("*unreadable*")
    assert pd.read_parquet(rows).file.tolist() == [str(own.log)] * 3


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("photo-{}\tcherry\t1\n", r"(?s)No ID in the log matches.*photo-0.*img000\.png"),
        ("img{:03}\t\t1\n", "no queries"),
    ],
)
def test_a_log_that_cannot_give_a_dataset_stops_before_any_image_is_embedded(
    own, out, embedded, row, message
):
    own.log.write_text("image_id\tquery\tclicks\n" + "".join(map(row.format, range(50))))
    with pytest.raises(UserError, match=message):
        own.build(out)
    assert not embedded
