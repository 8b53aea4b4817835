"""Whether drawn pictures match their texts, teach unseen classes, and resemble the photos they rebuild.

    python benchmarks/drawing.py SET DATASET OUT [--only NAME]... [--set KEY=VALUE]...

SET has attributes.csv, unseen.txt and test.tar, and DATASET is its build. OUT gets the runs and sheets.
`text` trains the GAN, and `judge` has two classifiers name its pictures. They learn from test.tar alone,
which the GAN never saw, and they share no network with it. The other names are zero-shot methods.
"""

import argparse
from pathlib import Path
from typing import Any

import captions
import numpy as np
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from autoset.cli.options import parse
from autoset.config import load
from autoset.config.backbone import BackboneConfig
from autoset.drawing.features import draw_features
from autoset.drawing.text import draw_between, draw_text
from autoset.drawing.train import draw_train
from autoset.inputs.images import decode, load_all
from autoset.models.backbones.backbone import Backbone
from autoset.models.zsl.image_gan import SIDE
from autoset.zsl.train import zsl_train

PER_CLASS = 6
COLOURS = "red", "yellow", "blue", "black", "white", "brown"
PARTS = "text", "judge", "f-clswgan", "drawn-images", "sp-aen", "sp-aen-pixels"


def histograms(pictures: np.ndarray) -> np.ndarray:
    """Of 125 colours, in the middle of each picture, where the bird is."""
    bins = (pictures[:, 12:-12, 12:-12].astype(int) * 5 // 256) @ [25, 5, 1]
    return np.sqrt([np.bincount(one.ravel(), minlength=125) for one in bins])


def resnet(pictures: np.ndarray) -> np.ndarray:
    model = Backbone(BackboneConfig(model="microsoft/resnet-50", size=SIDE))
    return model.embed([Image.fromarray(picture) for picture in pictures])


def judge(folder: Path, run: Path) -> None:
    """How often a picture for a new caption is given the caption's class, among the classes of its group."""
    limits = load().images
    files = {
        name: data for name, data in load_all(str(folder / "test.tar"), limits) if isinstance(data, bytes)
    }
    photos = np.stack([decode(data, SIDE, limits).image.resize((SIDE, SIDE)) for data in files.values()])
    labels = np.array([Path(name).parent.name.replace("_", " ") for name in files])
    asked = captions.generate(folder, seed=1).groupby("class").head(PER_CLASS)
    drawn = np.concatenate(
        [
            draw_text(run, list(part["caption"]), count=1, settings={"zsl.seed": seed})[:, 0]
            for seed, part in asked.groupby(asked.groupby("class").cumcount())
        ]
    )
    wanted = np.tile(asked["class"].unique(), PER_CLASS)
    unseen, trains = (folder / "unseen.txt").read_text().splitlines(), np.arange(len(labels)) % 4 > 0
    again = draw_text(run, list(asked["caption"][::PER_CLASS]), count=4)
    by_class = np.mean([photos[labels == name].std(0).mean() for name in set(labels)])
    print(f"Spread of a pixel: {again.std(1).mean():.0f} for one text, {by_class:.0f} in a class's photos")
    for look in histograms, resnet:
        real, fake = np.split(look(np.concatenate([photos, drawn])), [len(photos)])
        for group in "seen", "unseen":
            among, of_group = (np.isin(names, unseen) == (group == "unseen") for names in (labels, wanted))
            model = make_pipeline(StandardScaler(), LogisticRegression(alpha=20, max_iter=300))
            model.fit(real[among & trains], labels[among & trains])
            print(
                f"{look.__name__}, {group}: drawn {100 * model.score(fake[of_group], wanted[of_group]):.1f}",
                f"real {100 * model.score(real[among & ~trains], labels[among & ~trains]):.1f}",
                f"chance {100 / len(model.classes_):.1f}",
                flush=True,
            )


def measure(part: str, folder: Path, dataset: str, out: Path, settings: dict[str, Any]) -> None:
    run, inputs = out / part, {"unseen": folder / "unseen.txt", "settings": settings}
    if part == "text":
        captions.generate(folder).to_csv(table := out / "captions.csv", index=False)
        print(draw_train(dataset, run, captions=table, **inputs), flush=True)
        texts = [f"this bird has {colour} body, {colour} breast and {colour} crown" for colour in COLOURS]
        draw_text(run, texts, out / "text.png")
        draw_between(run, texts[2], texts[0], out / "between.png")
    elif part == "judge":
        judge(folder, out / "text")
    else:
        metrics = zsl_train(dataset, run, method=part, semantics=folder / "attributes.csv", **inputs)
        print(part, {key: metrics[key] for key in ("zsl_accuracy", "u", "s", "H", "cpu_seconds")}, flush=True)
        if part in ("f-clswgan", "sp-aen-pixels"):
            print(draw_features(run, dataset, out / f"{part}-sheets", settings=settings), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", metavar="SET", type=Path)
    parser.add_argument("dataset")
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", action="append", choices=PARTS)
    parser.add_argument("--set", action="append")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for part in arguments.only or PARTS:
        measure(part, arguments.folder, arguments.dataset, arguments.out, parse(arguments.set))


if __name__ == "__main__":
    main()
