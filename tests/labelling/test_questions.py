"""What a build asks, and what it does with the answers."""

import numpy as np
import pandas as pd
import pytest
import worlds
from scipy import sparse

from autoset.labelling import questions


def judged(confidence, features, is_open=True):
    count = len(confidence := np.array(confidence))
    return questions.Judged(
        features, np.zeros(count, int), confidence, confidence, confidence > 0.6, np.resize(is_open, count)
    )


def test_a_word_that_settles_many_comes_first_and_its_images_are_not_asked_again():
    images = judged([0.3] * 5 + [0.5, 0.99, 1.0], np.eye(8, dtype=np.float32))
    under = sparse.csr_array(np.repeat(np.arange(8)[:, None] < 5, 2, axis=1).astype(float))
    asked = questions.choose(images, questions.Words(under, relatedness=np.array([[0.1], [0.6]])))
    assert [(q.kind, q.term, q.rows.tolist()) for q in asked] == [
        ("word", 1, [0, 1, 2, 3, 4]),
        ("image", -1, [5]),
    ]


def test_an_image_with_doubtful_look_alikes_outranks_a_lone_one_and_marked_ones_are_left():
    features = np.eye(3, dtype=np.float32)[[0, 0, 0, 0, 1, 2]]
    images = judged([0.4] * 4 + [0.5, 0.5], features, [True] * 5 + [False])
    asked = questions.choose(images, questions.Words(sparse.csr_array((6, 0)), np.zeros((0, 1))))
    assert asked[0].stake == 4
    assert [q.rows[0] for q in asked[:2]] == [0, 4] and 5 not in [q.rows[0] for q in asked]


@pytest.fixture(scope="module")
def kinds(tmp_path_factory, tiny_models):
    """Yuzus look like lemons, and so do the images under a word that is too rare to share."""
    world = worlds.write_world(tmp_path_factory.mktemp("kinds"), tiny_models, each=20, noise=0)
    random = np.random.default_rng(3)
    for number in range(14):
        query = "lemony" if number < 4 else "yuzu"
        world.add(f"{query}{number}", worlds.picture(1 / 6, random), (query, 3))
    return world


def test_answers_about_words_are_obeyed_and_not_asked_again(kinds, tmp_path):
    def build(*answers):
        marks = pd.DataFrame(answers, columns=["term", "label", "mark"]).assign(image_id="")
        result = kinds.build(tmp_path / "out", {"export_images": False}, marks=marks if answers else None)
        kept = pd.read_parquet(tmp_path / "out/manifest.parquet")
        return result.record, kept.image_id.map(kinds.truth).fillna(kept.image_id.str[:4]).value_counts()

    first, before = build()
    assert before["yuzu"] == 10 and "blueberry" not in before
    assert "lemony" not in [question.term for question in first.questions]
    second, after = build(("Yuzu", "lemon", "wrong"), ("blueberry", "plum", "right"))
    assert "yuzu" not in after and min(after["blueberry"], after["lemon"]) >= 17
    assert not {"yuzu", "blueberry"} & {question.term for question in second.questions}
    assert second.counts.marks_unmatched == 0
