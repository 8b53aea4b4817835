"""Simulated events over a set's photos: what bots cost, what impressions add, and how fast events are read.

    python benchmarks/events.py SET [--work DIR] [--rows N]

A search shows ten images, of which a third are wrong. People look less at later places, and click a right
image far more often than a wrong one. A bot clicks whatever it is shown, in thirty times as many searches.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import read_run, read_tsv, run, score

import autoset

PLACES, SEARCHES_AN_IMAGE, SEARCHES_A_PERSON = 10, 2, 4
RIGHT, WRONG = 0.5, 0.06


def simulate(truth: pd.DataFrame, bots: float) -> pd.DataFrame:
    random = np.random.default_rng(0)
    names = np.setdiff1d(truth.label, [""])
    filed = np.where(
        (truth.label == "") | (random.random(len(truth)) < 0.25),
        random.choice(names, len(truth)),
        truth.label,
    )
    also = np.where(truth.label == "", filed, np.where(random.random(len(truth)) < 0.5, truth.label, filed))
    results = {name: np.flatnonzero((filed == name) | (also == name)) for name in names}
    people = len(truth) * SEARCHES_AN_IMAGE // SEARCHES_A_PERSON
    users = np.repeat(np.arange(people), SEARCHES_A_PERSON)
    users = np.append(users, np.repeat(people + np.arange(int(bots * people)), 30 * SEARCHES_A_PERSON))
    parts = []
    for group in (
        users[users < people],
        users[users >= people],
    ):  # So that bots leave people's events as they are.
        queries = random.choice(names, len(group))
        rows = np.array([random.choice(results[query], PLACES) for query in queries], int).ravel()
        shown = pd.DataFrame({"user_id": group.repeat(PLACES) + 1, "query": queries.repeat(PLACES)})
        shown = shown.assign(image_id=truth.image_id.to_numpy()[rows], position=np.arange(len(rows)) % PLACES)
        appeal = np.where(truth.label.to_numpy()[rows] == shown["query"], RIGHT, WRONG)
        chance = np.where(shown.user_id > people, 0.3, appeal / (1 + shown.position) ** 0.5)
        parts += [
            shown.assign(event="impression"),
            shown[random.random(len(rows)) < chance].assign(event="click"),
        ]
    return pd.concat(parts, ignore_index=True)


def quality(folder: Path, scratch: Path, work: Path) -> None:
    truth = read_tsv(folder / "truth.tsv")
    clean, with_bots = simulate(truth, 0), simulate(truth, 0.05)
    logs = {
        "clicks alone": clean[clean.event == "click"],
        "with impressions": clean,
        "with impressions and 5% bots": with_bots,
        "the same without user IDs": with_bots.drop(columns="user_id"),
    }
    inputs = {"images": folder / "images.tar", "classes": folder / "classes.txt", "work": work}
    for name, log in logs.items():
        autoset.build(
            log, **inputs, out=scratch / "out", settings={"export_images": False, "labels.doubt": 0.5}
        )
        found = score(truth, scratch / "out")
        wrong = (100 - found.precision) * found.recall / found.precision
        print(f"{name}: {found}, {wrong + 100 - found.recall:.1f} wrong or lost for 100 images", flush=True)


def speed(count: int, scratch: Path) -> None:
    random, images = np.random.default_rng(0), 20_000
    rows = random.integers(images, size=count)
    log = {
        "user_id": "user" + pd.Series(random.integers(count // 20, size=count)).astype(str),
        "event_type": np.where(random.random(count) < 0.2, "click", "impression"),
        "query": "thing"
        + pd.Series(rows % 50).astype(str)
        + " word"
        + pd.Series(random.integers(20, size=count)).astype(str),
        "image_id": "img" + pd.Series(rows).astype(str),
        "position": random.integers(PLACES, size=count),
    }
    pd.DataFrame(log).to_csv(scratch / "events.csv", index=False)
    vectors = random.standard_normal((50, 32))[np.arange(images) % 50] + random.normal(0, 0.5, (images, 32))
    features = pd.DataFrame({"image_id": [f"img{n}" for n in range(images)], "embedding": list(vectors)})
    features.to_parquet(scratch / "features.parquet")
    (scratch / "classes.txt").write_text("".join(f"thing{n}\n" for n in range(50)))
    options = "--features", scratch / "features.parquet", "--classes", scratch / "classes.txt"
    del log
    cost = run("-m", "autoset", "build", scratch / "events.csv", *options, "--out", scratch / "big")
    seconds = read_run(scratch / "big")["seconds"]
    ingest = sum(seconds.get(stage, 0) for stage in ("read log", "count people", "join"))
    print(f"{count:,} events: {count / ingest:,.0f} a second; the whole build {cost}; {seconds}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path, nargs="?")
    parser.add_argument("--work", type=Path, help="Keeps features between runs.")
    parser.add_argument("--rows", type=int, default=10_000_000, help="Events to time. 0 times none.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if given.set:
            quality(given.set, Path(scratch), given.work or Path(scratch, "work"))
        if given.rows:
            speed(given.rows, Path(scratch))


if __name__ == "__main__":
    main()
