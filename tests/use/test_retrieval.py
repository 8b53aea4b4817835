import base64
import csv
import io
import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import autoset
from autoset import UserError
from autoset.evaluation.dcg import dcg
from autoset.inputs import pairs as pair_files


@pytest.mark.parametrize("text", ["cherry", "Chery!", "cherries photo"])
def test_search_finds_a_class_through_typos(built, world, text):
    hits = autoset.search(built, text, top=10)
    assert [world.truth[hit.image_id] for hit in hits] == ["cherry"] * 10
    assert all((built / hit.path).exists() for hit in hits)


def test_search_merges_shards_and_reaches_dropped_images_on_request(sharded, world, command):
    every = autoset.search(sharded, "lemon", top=10_000)
    assert sorted(hit.image_id for hit in every) == sorted(
        pd.read_parquet(sharded / "manifest.parquet").image_id
    )
    assert [hit.similarity for hit in every] == sorted((hit.similarity for hit in every), reverse=True)
    assert [hit.image_id for hit in autoset.search(sharded, "lemon", top=7)] == [
        hit.image_id for hit in every[:7]
    ]
    lines = [
        line.split("\t") for line in command("search", sharded, "mint", "--dropped", "--top", 5).splitlines()
    ]
    assert [(world.truth[line[1]], line[2]) for line in lines] == [("mint", "(dropped)")] * 5
    with pytest.raises(UserError, match="no letters"):
        autoset.search(sharded, "?!")


def measure(relevance, scores):
    return dcg(pd.Series(["q"] * len(relevance)), pd.Series(relevance), pd.Series(scores))


def test_dcg_follows_the_published_formula():
    assert measure([3] * 40, range(40)) == pytest.approx(1, abs=1e-3)
    assert measure([0, 2, 3], [0.9, 0.5, np.nan]) == pytest.approx(0.01757 * (3 / np.log2(3) + 7 / 2))
    assert dcg(pd.Series(["a", "b"]), pd.Series([3, 0]), 0.0) == pytest.approx(0.01757 * 7 / 2)


@given(st.lists(st.sampled_from([0, 2, 3]), min_size=1, max_size=3))
def test_ties_score_the_mean_of_their_orders_and_no_order_beats_the_perfect_one(relevance):
    orders = [measure(relevance, order) for order in itertools.permutations(range(len(relevance)))]
    assert measure(relevance, [0] * len(relevance)) == pytest.approx(np.mean(orders))
    assert measure(relevance, relevance) == pytest.approx(max(orders))


def test_rank_reads_the_msr_bing_layout(built, world, photos, tmp_path, command):
    files = {f"k/{n}+.=": path for n, path in enumerate(sorted(photos.glob("*/*")))}
    lines = (f"{key}\t{base64.b64encode(path.read_bytes()).decode()}\n" for key, path in files.items())
    (tmp_path / "DevSetImage.tsv").write_text("".join(lines))
    rows = [
        f"{query}\t{key}\t{'Excellent' if path.parent.name == query else 'Bad'}\n"
        for query in world.classes
        for key, path in files.items()
    ]
    (tmp_path / "DevSetLabel.tsv").write_text("".join([*rows, "plum\tabsent\tBad\n"]))
    arguments = built, tmp_path / "DevSetLabel.tsv"
    ranking = autoset.rank(*arguments, images=tmp_path / "DevSetImage.tsv")
    assert (
        ranking.dcg["perfect"]
        >= ranking.dcg["autoset"]
        > 0.95 * ranking.dcg["perfect"]
        > ranking.dcg["random"]
    )
    printed = command("rank", *arguments, "--images", tmp_path / "DevSetImage.tsv")
    assert f"{ranking.dcg['random']:.4f}  random" in printed
    assert "missing or unreadable: 1 pairs" in printed
    with pytest.raises(UserError, match="Check --images"):
        autoset.rank(*arguments)


def test_rank_keeps_queries_without_words_in_the_mean(sharded, tmp_path):
    (pairs := tmp_path / "pairs.tsv").write_text("???\timg000\tExcellent\n???\timg001\tBad\n")
    measured = autoset.rank(sharded, pairs).dcg
    assert measured["autoset"] == measured["random"] < measured["perfect"]


def test_unjudged_pairs_are_printed_as_safe_csv(built, photos, tmp_path, command):
    (pairs := tmp_path / "pairs.csv").write_text("Image ID,Query\nplum/0,=plum\ncherry/0.png,=plum\n")
    plum, cherry = csv.DictReader(io.StringIO(command("rank", built, pairs, "--images", photos)))
    assert plum["query"] == "'=plum"
    assert float(plum["score"]) > float(cherry["score"])


def test_rank_embeds_images_that_the_build_skipped(new_world, tmp_path):
    world = new_world(each=20)
    world.add("broken", b"no image", ("plum", 1))
    world.build(tmp_path / "out", {"labels.explore": 0})
    skipped = pd.read_parquet(tmp_path / "out/rejects.parquet").query("reason == 'no_class_query'").image_id
    pd.DataFrame({"query": "plum", "image_id": skipped}).to_parquet(tmp_path / "pairs.parquet")
    scores = autoset.rank(tmp_path / "out", tmp_path / "pairs.parquet").pairs["score"]
    assert scores.notna().sum() == len(skipped) > 0
    (tmp_path / "pairs.tsv").write_text("plum\tbroken\ncherry\timg000\n")
    scores = autoset.rank(tmp_path / "out", tmp_path / "pairs.tsv").pairs["score"]
    assert scores.isna().tolist() == [True, False]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no rows"),
        ("plum\n", "needs the columns"),
        ("img000\tplum\t17\n", "is '17'. Write Excellent"),
        ("plum\timg000\tGood\nplum\timg001\t\n", "of 'img001' to 'plum' is ''"),
    ],
)
def test_bad_pairs_say_what_to_change(tmp_path, content, message):
    (tmp_path / "pairs.tsv").write_text(content)
    with pytest.raises(UserError, match=message):
        pair_files.read(tmp_path / "pairs.tsv")
