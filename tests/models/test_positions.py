"""A small look takes its position embeddings from DINOv2's 7 × 7, in every form of the network."""

import numpy as np
import pytest
import torch
import transformers
import worlds
from torch.nn import functional

from autoset.config.backbone import BackboneConfig
from autoset.features import store
from autoset.models.backbones import backbone
from autoset.models.backbones.backbone import Backbone
from autoset.models.backbones.pretrained import Pretrained
from autoset.models.light.dinov2 import Dinov2

PICTURES = [worlds.picture(hue, np.random.default_rng(0)) for hue in (0.1, 0.6)]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """One with the published table, and the same with only the 7 × 7 sample of it."""
    torch.manual_seed(0)
    shape = {"num_hidden_layers": 1, "num_attention_heads": 2, "hidden_size": 16, "initializer_range": 0.3}
    whole, local = (
        transformers.Dinov2Model(transformers.Dinov2Config(image_size=s, **shape)) for s in (518, 98)
    )
    weights = whole.state_dict()
    table = 30 * weights["embeddings.position_embeddings"]
    sample = functional.interpolate(table[:, 1:].mT.unflatten(2, (37, 37)), (7, 7), mode="bicubic")
    tables = table, torch.cat([table[:, :1], sample.flatten(2).mT], 1)
    folders = tmp_path_factory.mktemp("whole"), tmp_path_factory.mktemp("local")
    for model, own, folder in zip((whole, local), tables, folders, strict=True):
        model.load_state_dict(weights | {"embeddings.position_embeddings": own})
        model.save_pretrained(folder)
    return folders


def config(folder, size, local_positions=True):
    return BackboneConfig(model=str(folder), size=size, dtype="float32", local_positions=local_positions)


@pytest.mark.parametrize("size", [70, 126, 154])
def test_every_form_stretches_the_local_table(models, monkeypatch, tmp_path, size):
    asked, expected = config(models[0], size), Backbone(config(models[1], size)).embed(PICTURES)
    Pretrained.of(asked, torch.float32).save(str(tmp_path))
    forms = [Backbone(asked), Dinov2(asked), Backbone(config(tmp_path, size))]
    monkeypatch.setattr(backbone, "_fast_path", lambda model: None)
    for form in *forms, Backbone(asked):
        assert np.allclose(form.embed(PICTURES), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("size", "differs"), [(70, True), (98, False), (126, True), (168, False), (224, False)]
)
def test_features_are_stored_apart_just_where_they_differ(models, size, differs):
    both = config(models[0], size), config(models[0], size, local_positions=False)
    assert np.allclose(*(Backbone(each).embed(PICTURES) for each in both), atol=1e-4) != differs
    assert (store.variant(both[0]) != store.variant(both[1])) == differs
