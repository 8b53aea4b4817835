"""The second opinion, from a tiny random SigLIP."""

import numpy as np
import pandas as pd
import pytest
import transformers as hf
import worlds
from scipy import special

import autoset
from autoset.labelling.noise import opinion
from autoset.models.backbones import siglip
from autoset.models.backbones.backbone import Backbone


@pytest.fixture(scope="module")
def model(tmp_path_factory, tiny_models):
    folder = tmp_path_factory.mktemp("siglip")
    tokenizer = hf.AutoTokenizer.from_pretrained(tiny_models["text_model"])
    small = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    text, vision = small | {"vocab_size": len(tokenizer)}, small | {"image_size": 32}
    hf.set_seed(0)
    hf.SiglipModel(hf.SiglipConfig(text_config=text, vision_config=vision)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def confidences(world, out, model, **changes):
    result = world.build(out, {"labels.second_opinion": model, "export_images": False}, **changes)
    rows = autoset.BuiltDataset(result.out).decisions(0).to_pandas().set_index("image_id")
    return rows.assign(right=rows.label == pd.Series(world.truth).reindex(rows.index))


def test_it_sharpens_the_classes_that_it_knows_and_leaves_a_misleading_name_alone(
    world, model, tmp_path, monkeypatch
):
    backbone, random = Backbone(siglip.backbone(model)), np.random.default_rng(2)
    hues = np.array([0, 1, 2, 5]) / len(worlds.NAMES)  # It takes "plum" for mint.
    looks = [backbone.embed([worlds.picture(hue, random) for _ in range(8)]).mean(0) for hue in hues]
    monkeypatch.setattr(siglip, "embed_names", lambda names, model: np.stack(looks))
    # The pictures are clear, but the judge gets blurred features.
    things = pd.get_dummies(pd.Series(world.truth)).to_numpy() @ random.standard_normal((6, 32))
    blurred = things + 2 * random.standard_normal(things.shape)
    pd.DataFrame({"image_id": list(world.truth), "embedding": list(blurred)}).to_parquet(
        tmp_path / "f.parquet"
    )
    before = confidences(world, tmp_path, None, features=tmp_path / "f.parquet")
    after = confidences(world, tmp_path, model, features=tmp_path / "f.parquet")
    change, plum = after.confidence - before.confidence, before.label == "plum"
    assert after.label.equals(before.label) and not change[plum].any()
    assert change[before.right].sum() > 0.5 and change[~before.right].sum() < -0.5


def test_a_model_that_knows_nothing_does_no_harm(world, built, model, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "autoset.pipeline.stages.ingest.count_shards", lambda chunks: 32
    )  # Some have no doubt.
    confidences(world, tmp_path, model)
    assert world.score(tmp_path) == pytest.approx(world.score(built), abs=0.02)


def test_another_kind_of_model_is_refused_before_any_work(world, tiny_models, tmp_path):
    with pytest.raises(autoset.UserError, match="must be a SigLIP model"):
        confidences(world, tmp_path / "out", tiny_models["backbone.model"])
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("telling", "gain"), [(0, 0), (-2, 0), (2, 0.03)])
def test_an_opinion_counts_for_as_much_as_it_tells(telling, gain):
    random = np.random.default_rng(0)
    confidence = special.expit(random.normal(0, 2, 5000))
    right = random.random(5000) < confidence
    cosines = telling * right + random.standard_normal(5000)
    revised = opinion.revised(confidence, cosines, opinion.fit(cosines, confidence))
    assert np.mean((confidence - right) ** 2 - (revised - right) ** 2) >= gain - 1e-3


def test_an_opinion_that_only_repeats_the_judge_does_little_harm():
    random = np.random.default_rng(0)
    odds = random.normal(0, 2, 5000)
    confidence, cosines = special.expit(odds), odds + random.normal(0, 2, 5000)
    right = random.random(5000) < confidence
    revised = opinion.revised(confidence, cosines, opinion.fit(cosines, confidence))
    assert np.mean((revised - right) ** 2) < 1.1 * np.mean((confidence - right) ** 2)
