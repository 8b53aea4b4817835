"""Small generated logs with known truth, and tiny models that tell their pictures apart by colour."""

import colorsys
import json
import string
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import autoset
from autoset.mining.demo import clicks

NAMES = {
    "cherry": ["cherry"],
    "lemon": ["lemon", "citron"],
    "green apple": ["green apple"],
    "plum": ["plum"],
    "blueberry": ["blueberry"],
    "mint": ["mint"],
}
CLASSES = list(NAMES)[:4]
"""The other two are rivals."""


def write_models(folder):
    """Settings that name a random two-layer DINOv2 and a one-layer sentence encoder."""
    import torch
    import transformers as hf

    torch.manual_seed(0)
    small = {"num_attention_heads": 2, "hidden_size": 64}
    vision = hf.Dinov2Config(num_hidden_layers=2, image_size=56, **small)
    hf.Dinov2Model(vision).save_pretrained(folder / "vision")
    pieces = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        *(p + c for p in ("", "##") for c in string.ascii_lowercase),
    ]
    hf.BertTokenizer(vocab={piece: n for n, piece in enumerate(pieces)}).save_pretrained(folder / "text")
    text = hf.BertConfig(vocab_size=len(pieces), num_hidden_layers=1, intermediate_size=64, **small)
    hf.BertModel(text).save_pretrained(folder / "text")
    return {
        "backbone.model": str(folder / "vision"),
        "backbone.size": 56,
        "labels.first_look": 28,
        "labels.second_opinion": None,
        "text_model": str(folder / "text"),
    }


def write_siglip(folder, text_model):
    import transformers as hf

    tokenizer = hf.AutoTokenizer.from_pretrained(text_model)
    small = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    text, vision = small | {"vocab_size": len(tokenizer)}, small | {"image_size": 32}
    hf.set_seed(0)
    hf.SiglipModel(hf.SiglipConfig(text_config=text, vision_config=vision)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(
        json.dumps({"image_mean": [0.5] * 3, "image_std": [0.5] * 3})
    )
    return str(folder)


def teach_siglip(monkeypatch, model, hues):
    """Make the random SigLIP know texts: one that has a word of `hues` means pictures of that hue."""
    from autoset.models.backbones import siglip
    from autoset.models.backbones.backbone import Backbone

    backbone, random = Backbone(siglip.backbone(model)), np.random.default_rng(2)
    examples = backbone.embed([picture(hue, random) for hue in hues.values() for _ in range(16)])
    vectors = np.linalg.pinv(examples, rcond=0.01) @ np.eye(len(hues)).repeat(16, 0)
    looks = dict(zip(hues, vectors.T, strict=True))

    def embed_texts(texts, model):
        return np.stack([next(look for word, look in looks.items() if word in text) for text in texts])

    monkeypatch.setattr(siglip, "embed_names", embed_texts)


def picture(hue, random, size=64):
    """Blotches around one colour, so that pictures of a thing are alike but never copies."""
    colour = np.array(colorsys.hsv_to_rgb(hue, 0.8, 0.8)) * 255
    blotches = (colour + random.normal(0, 28, (8, 8, 3))).clip(0, 255).astype(np.uint8)
    return Image.fromarray(blotches).resize((size, size), Image.Resampling.BICUBIC)


def write_photos(folder, each):
    """`each` pictures of every thing in NAMES that are in no log, as <class>/<image>."""
    random = np.random.default_rng(1)
    for number, name in enumerate(NAMES):
        (folder / name).mkdir()
        for image in range(each):
            picture(number / len(NAMES), random).save(folder / name / f"{image}.png")
    return folder


@dataclass
class World:
    folder: Path
    truth: dict
    """The thing that each image ID shows."""
    classes: list
    settings: dict

    @property
    def log(self):
        return self.folder / "clicks.tsv"

    @property
    def images(self):
        return self.folder / "images"

    def build(self, out, settings=None, **changes):
        arguments = {"log": self.log, "images": self.images, "classes": self.classes} | changes
        return autoset.build(**arguments, out=out, settings=self.settings | (settings or {}))

    def command(self, out):
        """The arguments of the same build on the command line."""
        sets = [
            part
            for key, value in self.settings.items()
            for part in ("--set", f"{key}={'null' if value is None else value}")
        ]
        files = "--images", self.images, "--classes", self.folder / "classes.txt", "--out", out
        return ["build", *map(str, (self.log, *files)), *sets]

    def add(self, image_id, image, *rows, suffix=".png"):
        """One more image, with (query, clicks) rows. `image` may be bytes, or None for no file."""
        path = self.images / f"{image_id}{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        if image is not None:
            path.write_bytes(image) if isinstance(image, bytes) else image.save(path)
        with self.log.open("a", encoding="utf-8") as log:
            log.writelines(f"{image_id}\t{query}\t{count}\n" for query, count in rows)

    def score(self, out):
        """Precision and recall of the dataset in `out`."""
        kept = pd.read_parquet(Path(out) / "manifest.parquet")
        right = (kept.label == kept.image_id.map(self.truth)).sum()
        return right / max(len(kept), 1), right / sum(thing in self.classes for thing in self.truth.values())


def write_world(folder, settings, names=NAMES, classes=CLASSES, each=40, noise=0.2, ids="img{:03}".format):
    """`each` pictures of every thing in `names`. `ids` makes an image's ID from its number."""
    folder.mkdir(parents=True, exist_ok=True)
    world, random = World(folder, {}, list(classes), settings), np.random.default_rng(0)
    world.log.write_text("image_id\tquery\tclicks\n")
    (folder / "classes.txt").write_text("".join(f"{name}\n" for name in classes), encoding="utf-8")
    for number, thing in enumerate([*names] * each):
        world.truth[ids(number)] = thing
        image = picture(number % len(names) / len(names), random)
        world.add(ids(number), image, *clicks.queries(thing, names, noise, random))
    return world
