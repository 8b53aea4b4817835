"""Writes `<version>.tar.xz`: one tiny output of every stored kind, and the answers that it gave.

Run it at a release, from `tests/`, as `python -m released.write`. Never write an archive again afterwards.
"""

import json
import shutil
import tempfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import version
from pathlib import Path

import archives
import numpy as np
import pandas as pd
import transformers as hf
import worlds

import autoset
from autoset.models.zsl import METHODS, PIXEL_METHODS

THINGS = {name: [name] for name in ("cat", "dog", "owl", "fox", "bee", "ant", "eel")}
NETWORK = {"epochs": 1, "batch": 16, "hidden": 4}
PAINTER = {"width": 1, "critic_width": 1, "code": 2, "batch": 8, "epochs": 1}
SMALL = {
    "zsl": {
        "folds": 1,
        "checkpoints": 1,
        "default": {"folds": 1},
        "synthesis": {"seen": 4, "unseen": 4, "epochs": 1},
        "ale": {"epochs": 1},
        "se_ood": {"hidden": 4, "latent": 2},
        "cada_vae": NETWORK | {"latent": 2},
        **dict.fromkeys(["gmmn", "ac_gan", "autoencoder", "f_clswgan", "f_vaegan", "sp_aen"], NETWORK),
    },
    "text_encoder": {"features": 4, "width": 2, "hidden": 2, "epochs": 1, "folds": 2},
    "drawing": {"gan": PAINTER | {"noise": 2, "matching": 0}, "decoder": PAINTER},
    "tower": {"size": 28, "widths": [4, 4], "dimensions": 4, "epochs": 1},
}


def write_inputs(root):
    settings = worlds.write_models(root / "models")
    small = {"num_attention_heads": 2, "hidden_size": 16, "num_hidden_layers": 2}
    hf.Dinov2Model(hf.Dinov2Config(image_size=56, **small)).save_pretrained(root / "models/vision")
    hf.BertModel(hf.BertConfig(vocab_size=57, intermediate_size=8, **small)).save_pretrained(
        root / "models/text"
    )
    world = worlds.write_world(root, settings, THINGS, list(THINGS)[:6], 12, 0.1)
    for path in world.images.iterdir():
        worlds.Image.open(path).resize((12, 12)).save(path)
    shutil.make_archive(root / "images", "gztar", world.images)
    (root / "photos").mkdir()
    for number in range(6):
        worlds.picture(number / 7, np.random.default_rng(number), 16).save(root / f"photos/{number}.png")
    (root / "marks.csv").write_text(
        "image_id,label,mark,audit,format\nimg000,cat,right,true,1\nimg001,dog,wrong,true,1\n"
    )
    (root / "unseen.txt").write_text("ant\n")
    rows = (f"{thing},{n},{n % 2}\n" for n, thing in enumerate(world.classes))
    (root / "attributes.csv").write_text("class,legs,wings\n" + "".join(rows))
    return world


def write_datasets(root, world):
    world.build(root / "dataset", marks=root / "marks.csv")
    world.build(root / "unpacked", {"export_images": False}, images=root / "images.tar.gz")
    handler = partial(SimpleHTTPRequestHandler, directory=world.images)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        urls = [f"http://127.0.0.1:{server.server_port}/{image_id}.png" for image_id in world.truth]
        pd.DataFrame({"image_id": list(world.truth), "url": urls}).to_csv(root / "urls.csv", index=False)
        settings = {"export_images": False, "images.download.allow_private": True}
        world.build(root / "downloaded", settings, images=root / "urls.csv")
        server.shutdown()
    for layout in "imagefolder", "parquet", "webdataset", "xlsa17":
        autoset.export(root / "dataset", layout, root / f"exports/{layout}")


def write_runs(root, world):
    dataset, runs, small = (
        root / "dataset",
        root / "runs",
        SMALL | {"text_model": world.settings["text_model"]},
    )
    autoset.train(dataset, runs / "plain")
    autoset.train(dataset, runs / "attention", attention=True, settings={"train.attention.part_size": 28})
    tune = partial(autoset.train, dataset, runs / "tuned")
    schedules = ({"epochs": 4, "rate": 10.0**-n, "crop": 1, "batch": 8} for n in range(2, 6))
    assert any(tune(settings={"train.finetune": each})["epochs"] for each in schedules), "No epoch was kept."
    zero_shot = partial(autoset.zsl_train, dataset, unseen=root / "unseen.txt", settings=small)
    zero_shot(runs / "names")
    zero_shot(runs / "encoder", text_encoder="words")
    for method in METHODS | PIXEL_METHODS:
        zero_shot(runs / method, method=method, semantics=root / "attributes.csv")
    autoset.draw_train(dataset, root / "drawing", settings=small)
    autoset.draw_features(runs / "f-clswgan", dataset, root / "feature-drawing", settings=small)
    autoset.train_tower(world.log, images=world.images, out=root / "tower", settings=small)


def answers(root):
    dataset = root / "dataset"
    predictions = {run.name: autoset.predict(run, root / "photos") for run in (root / "runs").iterdir()}
    return {
        "labels": autoset.BuiltDataset(dataset).manifest(["image_id", "label", "split"]).to_pydict(),
        "explain": str(autoset.explain(dataset, "img002")),
        "words": [near.term for near in autoset.words(dataset, "cat", top=5)],
        "search": [hit.image_id for hit in autoset.search(dataset, "dog", top=5)],
        "predictions": {
            name: table[["label", "score"]].to_dict("list") for name, table in predictions.items()
        },
        "drawn": autoset.draw_text(root / "drawing", "cat", count=1).mean((0, 1, 2, 4)).tolist(),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        world = write_inputs(root := Path(scratch))
        write_datasets(root, world)
        write_runs(root, world)
        (root / "answers.json").write_text(json.dumps(answers(root)))
        archives.pack(root, Path(__file__).with_name(f"{version('autoset')}.tar.xz"))
