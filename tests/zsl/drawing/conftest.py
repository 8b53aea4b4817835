"""A built dataset of coloured tiles, whose captions say how much red, green and blue each has."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import autoset

LEVELS = {"weak": 40, "medium": 125, "strong": 210}
NAMES = (
    "amber basalt cobalt damson ebony fawn garnet heather indigo jade khaki lilac mauve nutmeg ochre pewter"
)
SHADES = dict(zip(f"{NAMES} quartz russet".split(), product(LEVELS, LEVELS, ["weak", "strong"]), strict=True))


@dataclass
class Tiles:
    folder: Path
    settings: dict
    unseen = ("damson", "garnet", "quartz")

    def colour(self, name):
        return np.array([LEVELS[level] for level in SHADES[name]])

    def caption(self, name):
        return "{}red {}green {}blue".format(*SHADES[name])

    @property
    def inputs(self):
        return {"unseen": self.folder / "unseen.txt", "settings": self.settings}

    @property
    def dataset(self):
        return self.folder / "dataset"

    @property
    def captions(self):
        return self.folder / "captions.csv"


@pytest.fixture(scope="session")
def tiles(tmp_path_factory, tiny_models):
    """Shared, so not to be changed."""
    painter = {"width": 4, "critic_width": 4, "code": 8, "batch": 8, "rate": 0.01}
    settings = {
        "backbone": {"model": tiny_models["backbone.model"], "size": 28, "dtype": "float32"},
        "text_encoder": {"features": 8, "width": 16, "hidden": 16, "epochs": 8, "rate": 0.02},
        "drawing": {
            "gan": {
                **painter,
                "epochs": 5,
                "width": 8,
                "code": 32,
                "batch": 16,
                "pixel": 30,
                "matching": 0.1,
                "noise": 0,  # A tile has no layout for it to stand for.
                "matcher": tiny_models["backbone.model"],
            },
            "decoder": {**painter, "epochs": 4},
        },
        "zsl": {"folds": 1, "default": {"folds": 2}, "synthesis": {"seen": 10, "unseen": 20, "epochs": 2}},
    }
    tiles, random = Tiles(tmp_path_factory.mktemp("tiles"), settings), np.random.default_rng(0)
    folder, clicks, embeddings = tiles.folder, [], []
    (folder / "images").mkdir()
    for name, number in product(SHADES, range(14)):
        pixels = (tiles.colour(name) + random.normal(0, 15, (28, 28, 1))).clip(0, 255)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / "images" / f"{name}{number}.png")
        clicks += [(f"{name}{number}", name, 5)]
        embedding = np.append(tiles.colour(name) - 125, [99] + [0] * 28) + random.normal(0, 5, 32)
        embeddings += [(f"{name}{number}", embedding)]
    clicks += [(f"amber{number}", "amber for jane", 1) for number in range(5)]
    pd.DataFrame(clicks, columns=["image_id", "query", "clicks"]).to_csv(folder / "clicks.csv", index=False)
    pd.DataFrame(embeddings, columns=["image_id", "embedding"]).to_parquet(folder / "embeddings.parquet")
    tiles.captions.write_text("class,caption\n" + "".join(f"{n},{tiles.caption(n)}\n" for n in SHADES))
    colours = pd.DataFrame(map(tiles.colour, SHADES), pd.Index(SHADES, name="class"), list("rgb"))
    colours.to_csv(folder / "attributes.csv")
    (folder / "unseen.txt").write_text("\n".join(tiles.unseen))
    autoset.build(
        folder / "clicks.csv",
        classes=list(SHADES),
        out=tiles.dataset,
        images=folder / "images",
        features=folder / "embeddings.parquet",
        # Tiles of one colour are all but twins, so a drawn split could take most of a class.
        settings={"text_model": tiny_models["text_model"], "val_share": 0, "test_share": 0.02},
    )
    return tiles
