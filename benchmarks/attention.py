"""Two-level attention on a set's own photos, and on the same photos placed small in generated clutter.

    python benchmarks/attention.py SET DATASET CLUTTER OUT [--word WORD]... [--images N]

SET has test.tar, which holds <class>/<image>, and DATASET is its build. CLUTTER holds photos of other things.
A scene is one of them as a backdrop, eight more on top, and last the photo, all at a third of the scene's
side. Training and test scenes share no clutter. --word keeps the classes that have it in their names.
"""

import io
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer
from PIL import Image

from autoset.config import load
from autoset.dataset.reader import BuiltDataset
from autoset.features.extract import class_numbers
from autoset.inputs.images import Unreadable, load_all
from autoset.training.data import TrainingData
from autoset.training.run import Classifier, for_new_photos
from autoset.training.train import train

SIDE, OTHERS = 504, 8
Contents = Iterable[tuple[str, bytes | Unreadable]]


def opened(content: bytes | Unreadable) -> Image.Image:
    assert isinstance(content, bytes), content
    return Image.open(io.BytesIO(content)).convert("RGB")


def scene(photo: Image.Image, clutter: list[Image.Image], random: np.random.Generator) -> Image.Image:
    backdrop, *others = (clutter[n] for n in random.choice(len(clutter), 1 + OTHERS, replace=False))
    canvas = backdrop.resize((SIDE, SIDE))
    for piece in *others, photo:
        canvas.paste(piece.resize((SIDE // 3, SIDE // 3)), random.integers(0, SIDE - SIDE // 3, 2).tolist())
    return canvas


def write_photos(folder: Path, contents: Contents, clutter: list[Image.Image] | None, seed: int) -> None:
    random = np.random.default_rng(seed)
    for name, content in contents:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if clutter:
            scene(opened(content), clutter, random).save(folder / name, "JPEG", quality=92)
        elif isinstance(content, bytes):
            (folder / name).write_bytes(content)


def write_dataset(
    folder: Path, data: TrainingData, rows: pd.DataFrame, clutter: list[Image.Image] | None
) -> None:
    """A dataset of `rows` alone, under their mined labels."""
    paths = [f"images/{number}.jpg" for number in range(len(rows))]
    write_photos(folder, zip(paths, (content for _, content in data.contents(rows)), strict=True), clutter, 0)
    labels = [data.names[number] for number in rows["label"]]
    rows.drop(columns=["labels", "digest"]).assign(label=labels, path=paths).to_parquet(
        folder / "manifest.parquet"
    )
    classes = [entry.model_dump() for entry in data.dataset.record.classes if entry.name in labels]
    (folder / "run.json").write_text(json.dumps(data.dataset.run | {"classes": classes, "work": "work"}))


def main(
    labelled_set: Path,
    dataset: Path,
    clutter: Path,
    out: Path,
    word: Annotated[list[str] | None, typer.Option()] = None,
    images: Annotated[int, typer.Option(help="To learn from, of each class.")] = 1000,
) -> None:
    config = load(settings={"train.max_images": images})
    data, classes = TrainingData(dataset, config, keep_test_split=False), BuiltDataset(dataset).classes
    names = [spec.name for spec in classes if not word or set(word) & set(spec.name.split())]
    rows = data.learning[[data.names[number] in names for number in data.learning["label"]]]
    tests = load_all(str(labelled_set / "test.tar"), config.images)
    tests = [(name, content) for name, content in tests if Path(name).parent.name in names]
    others = [opened(content) for _, content in load_all(str(clutter), config.images)]
    table = {}
    for kind, pool in ("ordinary", []), ("cluttered", others):
        write_dataset(out / kind, data, rows, pool[::2])
        write_photos(out / f"{kind}-test", tests, pool[1::2], 1)
        metrics = train(out / kind, out / f"{kind}-run", attention=True, test=out / f"{kind}-test")
        table[kind] = metrics["levels"] | {key: metrics[key] for key in ("parts", "cpu_seconds")}
    model = Classifier.load(out / "ordinary-run")
    assert model.backbone and model.attention
    photos, backbone = load_all(str(out / "cluttered-test"), config.images), model.backbone
    scored = model.attention.selector.select(photos, for_new_photos(backbone, config.backbone), config.images)
    labels = class_numbers(scored.names, model.classes)
    table["ordinary, tested on cluttered"] = {
        level: 100 * float((scores.argmax(1) == labels).float().mean())
        for level, scores in model.attention.probabilities(scored.patches, model.head).items()
    }
    print(f"{len(names)} classes, {len(rows)} images to learn from, {len(tests)} test photos")
    print(pd.DataFrame(table).T.round(1).to_string())


if __name__ == "__main__":
    typer.run(main)
