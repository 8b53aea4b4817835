import json
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from PIL import Image

from autoset.config import load
from autoset.config.backbone import BackboneConfig
from autoset.config.drawing import GanConfig
from autoset.drawing.features import draw_features
from autoset.drawing.text import draw_between, draw_text
from autoset.errors import UserError
from autoset.models.cnn_rnn import TextEncoder
from autoset.models.zsl.drawn_images import embed_pictures
from autoset.models.zsl.image_gan import ImageGan
from autoset.zsl.compare import zsl_compare
from autoset.zsl.run import Run
from autoset.zsl.train import zsl_train

CONFIGS = Path(__file__).parents[3] / "configs" / "drawing"


@pytest.fixture(scope="module")
def draw(tiles, command):
    (config := tiles.folder / "config.yaml").write_text(yaml.safe_dump(tiles.settings))
    return lambda *words: command("draw", *words, "--config", config)


def train(tiles, out, method, **changes):
    inputs = tiles.inputs | {"settings": tiles.settings | changes}
    return zsl_train(tiles.dataset, out, method=method, semantics=tiles.folder / "attributes.csv", **inputs)


@pytest.fixture(scope="module")
def drawing(tiles, draw, tmp_path_factory):
    out = tmp_path_factory.mktemp("drawing")
    inputs = "--captions", tiles.captions, "--unseen", tiles.inputs["unseen"]
    draw("train", tiles.dataset, *inputs, "--out", out)
    return out


def test_pictures_match_texts_that_never_trained(tiles, drawing):
    pictures = draw_text(drawing, [tiles.caption(name) for name in tiles.unseen], count=3)
    assert pictures.shape == (3, 3, 64, 64, 3)
    colours = np.array([tiles.colour(name) for name in tiles.unseen])
    errors = np.abs(pictures.mean((1, 2, 3))[:, None] - colours).mean(2)
    assert errors.argmin(1).tolist() == [0, 1, 2]


def test_the_way_between_two_texts_starts_and_ends_at_them(tiles, drawing):
    texts = "weakred mediumgreen weakblue", "strongred mediumgreen weakblue"
    way = draw_between(drawing, *texts, count=2, steps=3).astype(int)
    assert np.abs(way[:, [0, -1]] - draw_text(drawing, texts, count=2).swapaxes(0, 1)).max() <= 1
    assert (np.diff(way[..., 0].mean((0, 2, 3))) > 10).all()


def test_the_seed_decides_the_noise(tiles, draw, tmp_path):
    brief = "--set=drawing.gan.epochs=1", "--set=drawing.gan.noise=2", "--set=text_encoder.epochs=1"
    draw("train", tiles.dataset, "--captions", tiles.captions, "--out", tmp_path, *brief)
    first, again, other = (
        draw_between(tmp_path, "weakred", "strongred", count=2, steps=2, settings={"zsl.seed": seed})
        for seed in (0, 0, 1)
    )
    assert (first == again).all() and (first != other).any()


def test_the_noise_says_where_light_and_dark_go(tiny_models):
    small = {"width": 4, "code": 4, "noise": 1, "matcher": tiny_models["backbone.model"], "matching": 0.01}
    torch.manual_seed(0)
    painter = ImageGan(GanConfig(**small, rate=0.02, epochs=20, batch=8), 2)
    ramps = 128 + torch.randn(16, 1, 1, 1) * torch.linspace(40, -40, 64)[:, None]
    painter.fit(ramps.clamp(0, 255).byte().expand(-1, 64, -1, 3), lambda rows: torch.ones(len(rows), 2))
    drawn = painter.draw(torch.ones(2, 2), torch.tensor([[1.0], [-1.0]])).float()
    lighter_left = drawn[:, :, :32].mean((1, 2, 3)) - drawn[:, :, 32:].mean((1, 2, 3))
    assert lighter_left[0] > 15 and lighter_left[1] < -15


def test_a_sheet_replaces_only_an_earlier_sheet(draw, tiles, drawing, tmp_path):
    draw("between", drawing, "weakred", "strongred", "--out", tmp_path / "sheet.png")
    draw("text", drawing, "weakred", "--count", 2, "--out", tmp_path / "sheet.png")
    sheet = np.asarray(Image.open(tmp_path / "sheet.png"))
    assert (sheet[18:82, 4:68] == draw_text(drawing, "weakred", count=2)[0, 0]).all()
    Image.new("RGB", (5, 5)).save(tmp_path / "mine.png")
    with pytest.raises(UserError, match="autoset did not draw it"):
        draw_text(drawing, "weakred", tmp_path / "mine.png")
    assert Image.open(tmp_path / "mine.png").size == (5, 5)


def test_texts_and_runs_that_cannot_draw_are_explained(tiles, drawing, caplog):
    draw_text(drawing, "weakred wekblue")
    assert "does not know 'wekblue'. Did you mean 'weakblue'" in caplog.text
    for text, message in ("zebra", "knows no word"), ("?!", "nothing to draw"):
        with pytest.raises(UserError, match=message):
            draw_text(drawing, text)
    with pytest.raises(UserError, match="autoset draw train"):
        draw_text(tiles.dataset, "weakred")


def test_drawn_images_teach_unseen_classes_and_a_saved_run_draws_a_new_one(tiles, tmp_path):
    assert train(tiles, tmp_path, "drawn-images")["zsl_accuracy"] > 60  # Chance is 33.
    (tmp_path / "new.csv").write_text("class,r,g,b\ngrey,125,125,125\n")
    run = Run.load(tmp_path).with_classes(tmp_path / "new.csv")
    assert run.probabilities(torch.ones(1, 64)).shape == (1, 19)


def test_drawn_pictures_are_embedded_whatever_the_default_device(tiles):
    pictures, backbone = (
        torch.randint(256, (2, 64, 64, 3)).byte(),
        BackboneConfig(**tiles.settings["backbone"]),
    )
    with torch.device("meta"):  # It stands in for a GPU.
        features = embed_pictures(pictures, backbone)
    assert torch.equal(features, embed_pictures(pictures, backbone))


def test_sp_aen_rebuilds_photos_of_unseen_classes_with_its_own_decoder(tiles, tmp_path):
    assert train(tiles, tmp_path / "run", "sp-aen-pixels", **{"zsl.sp_aen.epochs": 5})["zsl_accuracy"] > 60
    # A decoder trained now, at this rate, would learn nothing.
    settings = {"drawing.decoder.rate": 1e-9}
    unseen = draw_features(tmp_path / "run", tiles.dataset, tmp_path / "out", settings=settings)["unseen"]
    # Not lower: the tiles' grain is random, and this decoder is tiny and briefly trained.
    assert unseen["error"] < 0.7 * unseen["median_picture_error"]
    assert [path.name for path in (tmp_path / "out").glob("*.png")] == ["rebuilt.png"]


def test_what_a_generator_imagines_has_the_colour_of_its_class(draw, tiles, tmp_path):
    generator = {"zsl.autoencoder": {"hidden": 32, "rate": 0.01, "noise": 1}, "zsl.projection.jitter": 0}
    train(tiles, tmp_path / "run", "denoising-ae", **generator)
    # A smaller decoder would leave all colours near grey.
    longer = "--set=drawing.decoder.epochs=10", "--set=drawing.decoder.width=8"
    printed = draw("features", tmp_path / "run", tiles.dataset, "--out", tmp_path / "out", *longer)
    share = json.loads((tmp_path / "out/metrics.json").read_text())["nearest_of_class"]
    assert share > 60  # Chance is 6.
    assert f"{share}%" in printed
    rows = np.asarray(Image.open(tmp_path / "out/imagined.png")).reshape(3, 86, -1, 3)
    colours = np.array([tiles.colour(name) for name in tiles.unseen])
    drawn = rows[:, 18:82, 4:408][:, :, np.arange(404) % 68 < 64].mean((1, 2))
    assert np.abs(drawn[:, None] - colours).mean(2).argmin(1).tolist() == [0, 1, 2]


def test_methods_and_data_that_do_not_go_together_are_explained(tiles, benchmark_folder, tmp_path):
    with pytest.raises(UserError, match="needs a built dataset"):
        zsl_train(benchmark_folder, tmp_path / "run", method="sp-aen-pixels")
    with pytest.raises(UserError, match="needs a backbone"):
        zsl_train(tiles.dataset, tmp_path / "run", method="drawn-images", unseen=tiles.inputs["unseen"])
    with pytest.raises(UserError, match="no few-shot mode"):
        train(tiles, tmp_path / "run", "drawn-images", **{"zsl.shots": 1})
    with pytest.raises(UserError, match="Run it with `autoset zsl train`"):
        zsl_compare(benchmark_folder, tmp_path / "table", methods=["drawn-images"])
    train(tiles, tmp_path / "run", "ale", **{"zsl.ale.epochs": 1})
    with pytest.raises(UserError, match="neither generates nor rebuilds"):
        draw_features(tmp_path / "run", tiles.dataset, tmp_path / "out")


@pytest.mark.parametrize("name, part", [("gan-int-cls", "gan"), ("sp-aen-pixels", "decoder")])
def test_the_published_painters_take_a_step_when_narrowed(name, part):
    narrow = {f"drawing.{part}.{width}": 4 for width in ("width", "critic_width")}
    painter = ImageGan(getattr(load(CONFIGS / f"{name}.yaml", narrow).drawing, part), 8)
    vectors, noise = torch.randn(2, 8), painter.noise(2)
    before = painter.draw(vectors, noise)
    painter.step(torch.zeros(2, 64, 64, 3, dtype=torch.uint8), vectors)
    assert not torch.equal(painter.draw(vectors, noise), before)


@pytest.mark.parametrize("name", ["word-cnn-rnn", "char-cnn-rnn"])
def test_the_published_encoders_give_vectors_of_1024(name):
    encoder = TextEncoder(load(CONFIGS / f"{name}.yaml").text_encoder, ["red"], 2048)
    assert encoder(["a red bird"]).shape == (1, 1024)
