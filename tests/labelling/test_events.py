"""Logs as companies keep them: a row for each event, by a person."""

import json
import unicodedata

import numpy as np
import outputs
import pandas as pd
import pyarrow as pa
import pytest
import worlds

import autoset

THINGS = ["fox", "zebra", "owl", "van"]
IDS = [f"{thing}{n}" for thing in THINGS for n in range(20)]
FOXES = IDS[:20]


@pytest.fixture
def build(tmp_path, tiny_models):
    """From a log and the names of the images, to each kept image's label."""
    random = np.random.default_rng(0)
    looks = random.standard_normal((4, 32)).repeat(20, 0) + random.normal(0, 0.6, (80, 32))

    def build(log, ids=IDS, settings=None):
        features = pd.DataFrame({"image_id": ids, "embedding": list(looks)})
        options = {"features": features, "classes": THINGS[1:], "settings": tiny_models | (settings or {})}
        build.result = autoset.build(log, out=tmp_path / "out", **options)
        return outputs.manifest(tmp_path / "out").label.to_dict()

    return build


def events(*more):
    """Three people click each image for its name."""
    rows = [(f"u{n}.{k}", "click", THINGS[n // 20], image) for n, image in enumerate(IDS) for k in range(3)]
    return pd.DataFrame([*rows, *more], columns=["user_id", "event_type", "query", "image_id"])


RIGHT = {image: THINGS[n // 20] for n, image in enumerate(IDS) if n >= 20}


def test_one_person_cannot_move_a_label(build):
    bot = [("bot", "click", query, fox) for fox in FOXES for query in ("zebra", "zebras", "a zebra")] * 100
    assert build(events(*bot)) == RIGHT


def test_impressions_are_not_clicks_and_other_events_are_counted(build):
    shown = [
        (f"v{k}", kind, "zebra", fox) for fox in FOXES for k in range(9) for kind in ("impression", "hover")
    ]
    assert build(events(*shown)) == RIGHT
    assert build.result.run["counts"]["other_events"] == {"hover": 180}


def test_an_image_that_is_often_shown_and_hardly_clicked_is_not_of_that_class(build):
    """Half of the foxes are clicked only for "zebra", by one person each."""
    log = events().query("image_id not in @FOXES[:10] and query != 'fox'")
    stray = [(f"s{fox}", "click", "zebra", fox) for fox in FOXES]
    shown = [(f"v{k}", "impression", "zebra", fox) for fox in FOXES for k in range(40)]
    log = pd.concat(
        [log, log.assign(event_type="impression"), pd.DataFrame(stray + shown, columns=log.columns)]
    )
    assert "zebra" in map(build(log[log.event_type == "click"]).get, FOXES)
    assert build(log) == RIGHT


def test_events_of_unknown_kinds_stop_the_build(build):
    with pytest.raises(autoset.UserError, match=r"which rows are clicks.*\['opened'\].*log.click_events"):
        build(events().assign(event_type="opened"))
    assert build(events().assign(event_type="opened"), settings={"log.click_events": "opened"}) == RIGHT


@pytest.mark.parametrize(
    ("query", "people"), [("biopsy ward", True), ("0171 555 0199", False), ("jo@example.org", False)]
)
def test_a_private_query_is_in_nothing_that_is_shared(build, tmp_path, query, people):
    log = events(*(("someone", "click", query, fox) for fox in FOXES)).query("query != 'fox'")
    build(log if people else log.drop(columns="user_id"))
    shared = repr([outputs.files(tmp_path / "out"), outputs.rejects(tmp_path / "out").to_dict()])
    assert not any(word in shared for word in ("biopsy", "0199", "example org", "someone"))
    assert not list((tmp_path / "out").rglob("*clicks*"))


@pytest.mark.parametrize("shards", [1, 4])
def test_events_find_their_query_by_its_id(build, tmp_path, monkeypatch, shards):
    monkeypatch.setattr("autoset.pipeline.stages.ingest.count_shards", lambda sources: shards)
    files = {"queries": [], "events": []}
    for n, (user, _, query, image) in enumerate(events().itertuples(index=False)):
        common = {"application": "shop", "query_id": f"q{n}", "client_id": user}
        files["queries"] += [{"index": {"_index": "ubi_queries"}}, common | {"user_query": query}]
        hit = {"object": {"object_id": image}, "position": {"ordinal": 1}}
        files["events"] += [{"index": {}}, common | {"action_name": "click", "event_attributes": hit}]
    for name, rows in files.items():
        (tmp_path / f"{name}.ndjson").write_text("\n".join(map(json.dumps, rows)))
    assert build(tmp_path / "*.ndjson") == RIGHT
    assert build.result.run["counts"]["rows"] == 240


@pytest.mark.parametrize(
    ("in_log", "in_features"),
    [
        ("{}.0".format, int),
        (str, float),
        ("./{}.jpg".format, "{}.jpg".format),
        (lambda n: unicodedata.normalize("NFD", f"é{n}"), "é{}".format),
    ],
)
def test_ids_that_a_tool_has_touched_still_match(build, in_log, in_features):
    log = events().assign(image_id=lambda rows: rows.image_id.map(IDS.index).map(in_log))
    assert len(build(pa.table(log), [*map(in_features, range(80))])) == 60


def test_a_folder_of_scraped_images_needs_no_log(tmp_path, tiny_models, command):
    (tmp_path / "photos").mkdir()
    photos = worlds.write_photos(tmp_path / "photos", 15)
    (photos / "plum/0.png").rename(photos / "lemon/stray.png")
    (photos / "lemon/notes.txt").write_text("Scraped in May")
    result = autoset.build(photos, out=tmp_path / "out", settings=tiny_models)
    kept = outputs.manifest(result.out).label
    assert set(result.sizes) == set(worlds.NAMES) and len(kept) > 80
    assert kept.get("lemon/stray.png") != "lemon"
