"""The NumPy models give what their libraries give."""

import json
import shutil

import numpy as np
import pytest
import torch
import worlds
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from safetensors.torch import load_file, save_file

from autoset.config.backbone import BackboneConfig
from autoset.models import text
from autoset.models.backbones.backbone import Backbone
from autoset.models.light import bert, dinov2, layers


def shaken(model, folder):
    """A new model's biases are 0 and its scales 1, which would hide a layer that is left out."""
    path, random = shutil.copytree(model, folder) / "model.safetensors", torch.Generator().manual_seed(0)
    save_file({k: v + 0.1 * torch.randn(v.shape, generator=random) for k, v in load_file(path).items()}, path)
    return str(folder)


@given(arrays(np.float32, (3, 5), elements=st.floats(-300, 300, width=32)))
def test_gelu_is_exact(x):
    assert layers.gelu(x.copy()) == pytest.approx(
        torch.nn.GELU()(torch.tensor(x).double()).numpy(), 1e-6, 1e-6
    )


def test_texts_get_the_vectors_of_sentence_transformers(tiny_models, tmp_path):
    model = shaken(tiny_models["text_model"], tmp_path / "model")
    texts = ["", " A Zebra ", "crème brûlée", "東京", "ab", "long " * 200, "ba"]
    assert bert.supports(model)
    expected = text._encoder(model).encode(texts, normalize_embeddings=True)
    assert text.embed_texts(texts, model) == pytest.approx(expected, abs=1e-5)

    text._encoder(model).save(other := str(tmp_path / "other"))
    pooling = tmp_path / "other/1_Pooling/config.json"
    pooling.write_text(json.dumps(json.loads(pooling.read_bytes()) | {"pooling_mode": "cls"}))
    assert not bert.supports(other)
    assert abs(text.embed_texts(texts, other) - expected).max() > 0.01


@pytest.mark.parametrize("size", [28, 56, 75])
def test_photos_get_the_features_of_the_backbone(tiny_models, tmp_path, size):
    config = BackboneConfig(
        model=shaken(tiny_models["backbone.model"], tmp_path / "m"), size=size, dtype="float32"
    )
    pictures = [worlds.picture(hue, np.random.default_rng(0)) for hue in (0, 0.4)]
    assert dinov2.supports(config.model)
    assert dinov2.Dinov2(config).embed(pictures) == pytest.approx(Backbone(config).embed(pictures), abs=1e-5)
