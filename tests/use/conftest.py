import os
from itertools import count, cycle
from types import SimpleNamespace

import pandas as pd
import pyarrow as pa
import pytest
import worlds
from PIL import Image

from autoset.arrays.hashing import hash_uniform

os.environ["HF_DATASETS_OFFLINE"] = "1"

MARKUP = '<b>"x"</b> | [a](b): #1'
CLASSES = ["train", "=cmd()", MARKUP, "null", "../plum", "never clicked"]
NAMES = {name: [name] for name in CLASSES[:-1]}
PRIVATE = "jane doe 555 0100"


@pytest.fixture(scope="session")
def awkward(tmp_path_factory, tiny_models):
    """A catalogue with awkward IDs and class names. One class has no image, and one none to test on."""
    folder = tmp_path_factory.mktemp("awkward")
    world = worlds.write_world(folder, tiny_models, NAMES, CLASSES, each=24, ids="a.b/c+{0}/{0}.v2".format)
    world.add("a.b/c+0/0.v2", None, (f"train {PRIVATE}", 1))
    files = {name: world.images / f"{name}.png" for name in world.truth}
    for name, suffix in zip(list(files)[::7], cycle([".jpg", ".avif", ".gif", ".webp"])):
        Image.open(files[name]).save(files[name].with_suffix(suffix), quality=95)
        files[name] = files[name].with_suffix(suffix)
    catalogue = pd.DataFrame({"image_id": list(files), "path": [*map(str, files.values())]})
    catalogue["credit"] = '=Zoë, "' + catalogue["image_id"] + '"'
    # Splits are drawn from groups. These all fall in train, so that one class is missing from the others.
    groups = (group for group in map(str, count()) if hash_uniform(pa.array([group]), "split")[0] > 0.4)
    catalogue["group"] = [(next(groups) if thing == "null" else None) for thing in world.truth.values()]
    catalogue.to_parquet(folder / "catalogue.parquet")
    shares = {"val_share": 0.2, "test_share": 0.2}
    world.build(folder / "out", shares, images=folder / "catalogue.parquet")
    manifest = pd.read_parquet(folder / "out/manifest.parquet").set_index("image_id")
    assert manifest["split"][manifest["label"] == "null"].nunique() == 1
    assert manifest["label"].nunique() == 5
    return SimpleNamespace(
        out=folder / "out", manifest=manifest, files=files, classes=CLASSES, private=PRIVATE
    )


@pytest.fixture(scope="session")
def sharded(tmp_path_factory, world):
    """`world`'s dataset in several shards, and without copies of the images."""
    out = tmp_path_factory.mktemp("sharded")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("autoset.pipeline.stages.ingest.count_shards", lambda sources: 4)
        world.build(out, {"export_images": False})
    return out


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Six new photos of each thing in `world`, as <class>/<image>."""
    return worlds.write_photos(tmp_path_factory.mktemp("photos"), 6)
