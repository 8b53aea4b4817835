"""`autoset demo`: the real pipeline on drawn pictures and simulated clicks, whose truth is known."""

import io
from dataclasses import dataclass

import numpy as np
import pandas as pd

from autoset import storage
from autoset.config import ConfigSource, Settings
from autoset.dataset.reader import BuiltDataset
from autoset.dataset.summary import BuildResult
from autoset.errors import UserError
from autoset.mining.build import build
from autoset.mining.demo import catalogue, clicks

_NAMES = {
    "star": ["star", "pentagram"],
    "heart": ["heart", "valentine"],
    "tree": ["tree", "fir"],
    "house": ["house", "cottage"],
    "fish": ["fish"],
    "wine glass": ["wine glass", "goblet"],
    "moon": ["moon", "crescent"],
    "gear": ["gear", "cog"],
}
_CLASSES = list(_NAMES)[:6]
_EACH, _NOISE = 70, 0.2
_OWN = ".autoset-demo"


@dataclass(frozen=True)
class DemoResult:
    build: BuildResult
    wrong_before: float
    """The share of wrong labels if each image takes the class that it was clicked under most."""
    wrong_after: float
    recall: float
    """The share of the classes' pictures that were kept under the right label."""

    def __str__(self) -> str:
        return (
            f"{self.build}\n\n"
            f"The pictures are drawn and the clicks simulated, so the truth is known.\n"
            f"Wrong labels: {self.wrong_before:.1%} by most clicked name, {self.wrong_after:.1%} now.\n"
            f"Kept {self.recall:.1%} of the classes' pictures.\n"
            f"Open {self.build.out}/report.html to look."
        )


def demo(
    out: storage.AnyPath = "autoset-demo", *, config: ConfigSource = None, settings: Settings = None
) -> DemoResult:
    """Write a catalogue, a log and a class list into `out`, and build `out`/dataset from them."""
    folder = storage.absolute(out)
    if storage.info(folder).is_file or (storage.listing(folder) and not storage.exists(f"{folder}/{_OWN}")):
        raise UserError(f"{out} holds other files. Choose a new folder for --out.")
    storage.write_bytes(f"{folder}/{_OWN}", b"")
    truth, log = _write_inputs(folder)
    result = build(
        f"{folder}/clicks.tsv",
        images=f"{folder}/images",
        classes=f"{folder}/classes.txt",
        out=f"{folder}/dataset",
        config=config,
        settings=settings,
    )
    log["label"] = log["query"].str.extract(rf"\b({'|'.join(_CLASSES)})s?\b")
    totals = log.groupby(["image_id", "label"], as_index=False).clicks.sum()
    before = totals.sort_values("clicks", kind="stable").drop_duplicates("image_id", keep="last")
    after = BuiltDataset(result.out).manifest(["image_id", "label"]).to_pandas()
    right_before, right_after = (rows.label == rows.image_id.map(truth) for rows in (before, after))
    return DemoResult(
        result, 1 - right_before.mean(), 1 - right_after.mean(), right_after.sum() / (_EACH * len(_CLASSES))
    )


def _write_inputs(folder: str) -> tuple[dict[str, str | None], pd.DataFrame]:
    random, truth, rows = np.random.default_rng(0), {}, []
    things = [*_NAMES] * _EACH + [None] * (_EACH // 2)
    for number, index in enumerate(random.permutation(len(things))):
        image_id, thing = f"{number:04}", things[index]
        picture = catalogue.draw(thing, random)
        versions = {image_id: picture} | (
            {f"{image_id}-small": picture.resize((96, 96))} if number % 30 == 0 else {}
        )
        for name, version in versions.items():
            version.save(file := io.BytesIO(), "JPEG", quality=90)
            storage.write_bytes(f"{folder}/images/{name}.jpg", file.getvalue())
            truth[name] = thing
            rows += [(name, *query) for query in clicks.queries(thing, _NAMES, _NOISE, random)]
    log = pd.DataFrame(rows, columns=["image_id", "query", "clicks"])
    storage.write_bytes(f"{folder}/clicks.tsv", log.to_csv(sep="\t", index=False).encode())
    storage.write_bytes(f"{folder}/classes.txt", "".join(f"{name}\n" for name in _CLASSES).encode())
    return truth, log
