import json

import pandas as pd
import pytest
import torch

from autoset.config import load
from autoset.config.text_encoder import TextEncoderConfig
from autoset.errors import UserError
from autoset.models.cnn_rnn import TextEncoder
from autoset.zsl import sources
from autoset.zsl.run import Run
from autoset.zsl.train import zsl_train


def read(tiles, captions, **changes):
    settings = {**tiles.settings, "text_encoder.tokens": "words", "text_encoder.epochs": 1}
    settings |= {"text_encoder.folds": 2, **changes}
    return sources.read(
        tiles.dataset, load(None, settings), unseen=tiles.inputs["unseen"], semantics=captions
    )


@pytest.mark.parametrize("tokens", ["words", "characters"])
def test_captions_teach_unseen_classes_and_a_saved_run_reads_new_ones(tiles, tokens, tmp_path):
    metrics = zsl_train(
        tiles.dataset, tmp_path, semantics=tiles.captions, text_encoder=tokens, **tiles.inputs
    )
    assert metrics["zsl_accuracy"] > 60  # Chance is 33.

    run, caption = Run.load(tmp_path), tiles.caption("quartz")
    (tmp_path / "new.csv").write_text(
        f"class,caption\nTwin,{caption}\nOther,weakred\ntwin,{caption.upper()}\n"
    )
    wider = run.with_classes(tmp_path / "new.csv")
    assert wider.classes[-2:] == ["Twin", "Other"]
    torch.testing.assert_close(
        wider.semantics.vectors[-2], run.semantics.vectors[run.classes.index("quartz")]
    )


def test_a_seen_class_gets_its_vector_from_an_encoder_that_never_saw_it(tiles, tmp_path):
    table = pd.read_csv(tiles.captions, index_col="class")
    table.loc["amber", "caption"] = tiles.caption("russet")
    table.to_csv(tmp_path / "changed.csv")
    first, second = (
        read(tiles, path).semantics.encoder for path in (tiles.captions, tmp_path / "changed.csv")
    )
    texts = [tiles.caption("amber")]
    assert torch.equal(first(texts, seen_class=0), second(texts, seen_class=0))
    assert not torch.equal(first(texts), second(texts))


def test_queries_train_it_and_rare_words_and_unseen_classes_stay_out_of_the_run(tiles, tmp_path):
    settings = {**tiles.settings, "text_encoder.epochs": 1, "rare_below": 6}
    zsl_train(tiles.dataset, tmp_path, text_encoder="words", **tiles.inputs | {"settings": settings})
    words = json.loads((tmp_path / "model.json").read_text())["text_encoder"]["words"]
    assert "amber" in words
    assert not {"jane", *tiles.unseen} & set(words)
    assert "jane" in read(tiles, None, rare_below=1).semantics.encoder.numbers


def test_characters_never_learn_from_a_rare_word(tiles, monkeypatch):
    learned = []
    monkeypatch.setattr(TextEncoder, "_tokens", spy(TextEncoder._tokens, learned))
    for rare_below in 6, 1:
        read(tiles, None, rare_below=rare_below, **{"text_encoder.tokens": "characters"})
        assert ("jane" in " ".join(learned)) == (rare_below == 1)


def spy(method, texts):
    return lambda encoder, given: texts.extend(given) or method(encoder, given)


def test_captions_of_single_images_are_matched_and_the_rest_counted(tiles, tmp_path, caplog):
    rows = pd.read_parquet(tiles.dataset / "manifest.parquet")
    rows["caption"] = rows["label"].map(tiles.caption).where(rows["split"] != "test", "heldback")
    bare = rows.query("label == 'amber' and split == 'train'").index[:2]
    rows.loc[bare, "image_id"] = "gone"
    rows[["image_id", "caption"]].to_csv(tmp_path / "captions.csv", index=False)
    data = read(tiles, tmp_path / "captions.csv")
    assert data.counts["without_text"] == 2
    assert "Not using 2 rows" in caplog.text
    assert "heldback" not in data.semantics.encoder.numbers


@pytest.mark.parametrize("tokens", ["words", "characters"])
def test_a_vector_does_not_depend_on_the_other_texts(tokens):
    encoder = TextEncoder(TextEncoderConfig(tokens=tokens, folds=1), ["red", "bird"], 8)
    texts = ["red bird red", "bird " * 300, "", "赤い鳥"]
    torch.testing.assert_close(encoder(texts), torch.cat([encoder([text]) for text in texts]))


def test_inputs_that_cannot_work_are_explained(tiles, benchmark_folder, tmp_path):
    path = tmp_path / "captions.csv"
    path.write_text(tiles.captions.read_text().replace("cobalt", "cobolt"))
    with pytest.raises(UserError, match=r"no caption for 1 of the classes.*Did you mean 'cobolt'"):
        read(tiles, path)
    with pytest.raises(UserError, match="caption"):
        read(tiles, tiles.folder / "attributes.csv")
    with pytest.raises(UserError, match="needs a built dataset"):
        zsl_train(benchmark_folder, tmp_path / "run", text_encoder="words")
    with pytest.raises(UserError, match="'words' or 'characters'"):
        zsl_train(tiles.dataset, tmp_path / "run", text_encoder="letters")
