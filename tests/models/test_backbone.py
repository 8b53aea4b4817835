"""The fast DINOv2 path against `transformers`, and other backbones through it."""

import numpy as np
import pytest
import torch
import transformers
import worlds

from autoset import UserError, cores
from autoset.arrays import columns
from autoset.config.backbone import BackboneConfig
from autoset.config.images import ImagesConfig
from autoset.features import store
from autoset.inputs.images.records import Location, to_table
from autoset.models.backbones import int8, siglip
from autoset.models.backbones.backbone import Backbone, choose_dtype, squeezed


@pytest.fixture(scope="module")
def pictures():
    random = np.random.default_rng(0)
    return [worlds.picture(hue / 11, random, 42) for hue in range(11)]


def backbone(model, dtype="float32"):
    return Backbone(BackboneConfig(model=str(model), size=42, dtype=dtype))


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("bfloat16", 0.01), ("int8", 0.02)])
def test_features_are_those_of_transformers(tiny_models, pictures, dtype, tolerance):
    pixels = (np.stack(pictures) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    reference = transformers.AutoModel.from_pretrained(tiny_models["backbone.model"])
    expected = reference(torch.tensor(pixels).float().permute(0, 3, 1, 2)).pooler_output.detach()
    model = backbone(tiny_models["backbone.model"], dtype)
    if model.dtype != dtype:
        pytest.skip("int8 needs an x86 processor and no GPU")
    found = torch.from_numpy(model.embed(pictures))
    assert torch.cosine_similarity(found, expected).min() > 1 - tolerance


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("auto", 0.02)])
def test_siglip_is_that_of_transformers(tiny_siglip, pictures, dtype, tolerance):
    reference, texts = transformers.AutoModel.from_pretrained(tiny_siglip), ["a red car", "fox"]
    pixels = (
        torch.tensor(np.stack([squeezed(p, 32) for p in pictures]) / 127.5 - 1).float().permute(0, 3, 1, 2)
    )
    ids = transformers.AutoTokenizer.from_pretrained(tiny_siglip)(texts, padding="max_length", max_length=64)
    expected = reference(pixel_values=pixels, input_ids=torch.tensor(ids["input_ids"]))
    model = Backbone(siglip.backbone(tiny_siglip).model_copy(update={"dtype": dtype}))
    assert (model.embed(pictures) * expected.image_embeds.detach().numpy()).sum(1).min() > 1 - tolerance
    assert np.allclose(siglip.embed_texts(texts, tiny_siglip), expected.text_embeds.detach(), atol=1e-5)


@pytest.mark.parametrize("peak", [0.5, 6, 40])
def test_the_table_of_gelu_is_within_half_a_step_up_to_its_peak(peak):
    table = int8.Gelu(peak)
    given = torch.randperm(256, generator=torch.Generator().manual_seed(0)).view(4, 64)
    exact = torch.nn.functional.gelu((given - table.input[1]) * table.input[0])
    found = (table(given.byte()).int() - table.output[1]) * table.output[0]
    assert (found - exact)[exact <= peak].abs().max() <= table.output[0] * 0.501


def test_features_do_not_depend_on_batch_mates(tiny_models, pictures):
    model = backbone(tiny_models["backbone.model"], "auto")
    assert (model.embed(pictures)[8:9] == model.embed(pictures[8:9])).all()


@pytest.mark.parametrize(
    ("capabilities", "dtype"),
    [({"neon": True}, "float32"), ({"avx2": True}, "int8"), ({"avx2": True, "avx512_bf16": True}, "int8")],
)
def test_the_number_format_follows_the_processor(tiny_models, monkeypatch, capabilities, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_dtype(BackboneConfig(model=tiny_models["backbone.model"])) == dtype


def test_a_convolutional_model_is_a_backbone_too(tmp_path, pictures):
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
    transformers.ResNetForImageClassification(config).save_pretrained(tmp_path)
    features = backbone(tmp_path).embed(pictures)
    assert features.shape == (11, 16)
    assert (features == backbone(tmp_path).embed(pictures)).all()


def test_a_text_model_is_refused(tiny_models):
    with pytest.raises(UserError, match="not a vision model"):
        backbone(tiny_models["text_model"])


@pytest.mark.parametrize("batch", [3, 16])
def test_stored_features_stay_with_their_images_over_many_files(tiny_models, tmp_path, monkeypatch, batch):
    monkeypatch.setattr(store, "_IMAGES_PER_FILE", 50)
    monkeypatch.setattr(store, "batch_size", lambda side: batch)
    monkeypatch.setattr(cores, "COUNT", 1)
    pictures = [worlds.picture(n / 140, np.random.default_rng(n), 42) for n in range(140)]
    paths = [str(tmp_path / f"{n}.png") for n in range(len(pictures))]
    for picture, path in zip(pictures, paths, strict=True):
        picture.save(path)
    located = to_table(Location(path, None, None, "raw", "") for path in paths).append_column(
        "image_id", [paths]
    )
    config = BackboneConfig(model=tiny_models["backbone.model"], size=42, dtype="float32")
    for _ in "fresh", "stored":
        found = store.embed(located, str(tmp_path / "work"), config, ImagesConfig(), lambda steps: None)
        features = columns.to_matrix(found["features"], np.float16)
        assert np.allclose(features, Backbone(config).embed(pictures), atol=1e-3)
