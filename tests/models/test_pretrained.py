"""Backbones of other families against `transformers` and their own image processors."""

import shutil
import sys

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers as hf
import worlds

from autoset import UserError
from autoset.config.backbone import BackboneConfig
from autoset.features import store
from autoset.models.backbones.backbone import Backbone, size_of
from autoset.models.backbones.pretrained import Pretrained

SMALL = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
VISION = SMALL | {"image_size": 64, "patch_size": 16}
TEXT = SMALL | {"vocab_size": 64}
SIZE = {"size": {"height": 64, "width": 64}}
CROPPED = {"size": {"shortest_edge": 64}, "crop_size": SIZE["size"]}
PICTURES = [worlds.picture(hue / 3, np.random.default_rng(hue)) for hue in range(3)]


def timm(architecture, **arguments):
    colours = {"input_size": [3, 64, 64], "crop_pct": 1.0, "mean": [0.4, 0.5, 0.6], "std": [0.3, 0.2, 0.1]}
    config = hf.TimmWrapperConfig(architecture=architecture, model_args=arguments, pretrained_cfg=colours)
    return hf.TimmWrapperModel(config), None


FAMILIES = {
    "swin": lambda: (
        hf.SwinModel(
            hf.SwinConfig(image_size=64, embed_dim=8, depths=[2, 2], num_heads=[1, 2], window_size=8)
        ),
        hf.ViTImageProcessor(**SIZE),
    ),
    "mae": lambda: (hf.ViTMAEModel(hf.ViTMAEConfig(**VISION)), hf.ViTImageProcessor(**SIZE)),
    "naflex": lambda: (
        hf.Siglip2Model(hf.Siglip2Config(text_config=TEXT, vision_config=SMALL | {"num_patches": 16})),
        hf.Siglip2ImageProcessor(max_num_patches=16),
    ),
    "clip": lambda: (
        hf.CLIPModel(hf.CLIPConfig(text_config=TEXT, vision_config=VISION)),
        hf.CLIPImageProcessor(**CROPPED),
    ),
    "blue first": lambda: (hf.ViTModel(hf.ViTConfig(**VISION)), hf.MobileViTImageProcessor(**CROPPED)),
    "timm vit": lambda: timm("test_vit", img_size=64, depth=2, dynamic_img_size=False),
    "timm resnet": lambda: timm("test_resnet"),
}


def save(family, folder):
    torch.manual_seed(0)
    for part in filter(None, FAMILIES[family]()):
        part.save_pretrained(folder)
    return folder


def config(model, size=64):
    return BackboneConfig(model=str(model), size=size, dtype="float32")


def expected(folder, **changes):
    model = hf.AutoModel.from_pretrained(folder, **changes)
    inputs = hf.AutoImageProcessor.from_pretrained(folder)(PICTURES, return_tensors="pt")
    output = getattr(model, "vision_model", model)(**inputs)
    features = output.get("pooler_output", output.last_hidden_state[:, 0])
    return torch.nn.functional.normalize(features).detach()


@pytest.mark.parametrize("family", FAMILIES)
def test_features_are_those_of_transformers_at_any_size_and_after_saving(tmp_path, family):
    folder = save(family, tmp_path / "model")
    small = Backbone(config(folder, 32))
    assert small.size == (64 if family in ("swin", "timm vit") else 32)
    for first, second in zip(small.embed_with_cells(PICTURES), small.embed_with_cells(PICTURES), strict=True):
        assert len(first) == 3 and first.equal(second)
    Pretrained(str(folder), torch.float32).save(str(tmp_path / "saved"))
    right = expected(folder, **({"mask_ratio": 0.0} if family == "mae" else {}))
    for model in folder, tmp_path / "saved":
        np.testing.assert_allclose(Backbone(config(model)).embed(PICTURES), right, atol=1e-4)


@pytest.mark.parametrize("family", ["siglip", "clip"])
def test_a_processor_saved_with_its_tokenizer_is_read(tmp_path, tiny_models, family):
    if family == "clip":
        (model, images), joint = FAMILIES["clip"](), hf.CLIPProcessor
    else:
        model = hf.SiglipModel(hf.SiglipConfig(text_config=TEXT, vision_config=VISION))
        images, joint = hf.SiglipImageProcessor(**SIZE), hf.SiglipProcessor
    model.save_pretrained(tmp_path)
    joint(images, hf.AutoTokenizer.from_pretrained(tiny_models["text_model"])).save_pretrained(tmp_path)
    assert not (tmp_path / "preprocessor_config.json").exists()
    np.testing.assert_allclose(Backbone(config(tmp_path)).embed(PICTURES), expected(tmp_path), atol=1e-4)


@pytest.mark.parametrize(("family", "was_right"), [("swin", True), ("mae", False), ("timm resnet", False)])
def test_wrong_features_of_the_first_release_are_not_reused(tmp_path, monkeypatch, family, was_right):
    name = store.variant(config(save(family, tmp_path)))
    monkeypatch.setattr(store, "_mended", lambda model: [])
    assert (store.variant(config(tmp_path)) == name) == was_right


def test_a_model_without_a_processor_is_remarked_on(tmp_path, caplog):
    hf.ViTModel(hf.ViTConfig(**VISION)).save_pretrained(tmp_path)
    Backbone(config(tmp_path))
    assert "has no image processor" in caplog.text


def test_unusable_models_are_refused(tmp_path):
    lacking, cut, grey = (save("swin", tmp_path / name) for name in ("lacking", "cut", "grey"))
    weights = safetensors.torch.load_file(lacking / "model.safetensors")
    del weights["embeddings.patch_embeddings.projection.weight"]
    safetensors.torch.save_file(weights, lacking / "model.safetensors")
    (cut / "model.safetensors").write_bytes(b"")
    hf.ViTModel(hf.ViTConfig(**VISION, num_channels=1)).save_pretrained(grey)
    for folder, message in (lacking, "random features.*lack"), (cut, "Cannot load"), (grey, "no features"):
        with pytest.raises(UserError, match=message):
            size_of(config(folder, 32))


def test_dinov2_runs_without_transformers(tmp_path, tiny_models, monkeypatch):
    folder = shutil.copytree(tiny_models["backbone.model"], tmp_path / "model")
    hf.BitImageProcessor().save_pretrained(folder)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    for name in [name for name in sys.modules if name.split(".")[0] == "transformers"]:
        monkeypatch.setitem(sys.modules, name, None)
    assert store.variant(config(folder)) and len(Backbone(config(folder)).embed(PICTURES)) == 3
