"""Edited copies of a set's photos: how many share a split with their original, beside cleanvision.

    python benchmarks/twins.py [SET] [--work DIR] [--each N] [--identical N]

Each twin gets its original's clicks. Any two images share a split two times in three, so the figure to read
is "linked": merged as copies, or put in one family. cleanvision is measured if it is installed.
"""

import argparse
import importlib.util
import io
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import build, read_tsv
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

import autoset
from autoset.dataset import places


def watermarked(image: Image.Image) -> Image.Image:
    """Half-transparent text across the middle, and a solid label in a corner."""
    width, height = image.size
    marked = image.copy()
    pen = ImageDraw.Draw(marked, "RGBA")
    text = Image.new("L", image.size)
    ImageDraw.Draw(text).text((width / 2, height / 2), "stock photo", 150, anchor="mm", font_size=width / 6)
    pen.bitmap((0, 0), text, "white")
    pen.rectangle((0.6 * width, 0.88 * height, width, height), "black")
    pen.text((0.8 * width, 0.94 * height), "example.com", "white", anchor="mm", font_size=width / 18)
    return marked


EDITS = {
    "mirrored": ImageOps.mirror,
    "cropped by 5%": lambda i: i.crop((0.05 * i.width, 0.05 * i.height, 0.95 * i.width, 0.95 * i.height)),
    "cropped off centre": lambda i: i.crop((0.1 * i.width, 0.1 * i.height, i.width, i.height)),
    "padded": lambda i: ImageOps.expand(i, max(i.size) // 10, "white"),
    "watermarked": watermarked,
    "halved": lambda i: i.resize((i.width // 2, i.height // 2), Image.Resampling.LANCZOS),
    "brightened": lambda i: ImageEnhance.Brightness(i).enhance(1.1),
}


def write_twins(folder: Path, images: Path, each: int) -> pd.DataFrame:
    """Fill `images` with the set's photos and their twins. Gives `image_id`, `original` and `edit`."""
    with tarfile.open(folder / "images.tar") as archive:
        files = {Path(m.name).stem: archive.extractfile(m).read() for m in archive if m.isfile()}
    truth = read_tsv(folder / "truth.tsv").drop_duplicates("original", keep=False)
    originals = truth[truth.label != ""].image_id.sample(each * len(EDITS), random_state=0)
    twins = pd.DataFrame({"image_id": "twin-" + originals, "original": originals, "edit": [*EDITS] * each})
    images.mkdir()
    for name, content in files.items():
        (images / f"{name}.jpg").write_bytes(content)
    for name, original, edit in twins.itertuples(index=False):
        EDITS[edit](Image.open(io.BytesIO(files[original])).convert("RGB")).save(images / f"{name}.jpg")
    return twins


def by_cleanvision(images: Path, twins: pd.DataFrame) -> pd.Series:
    from cleanvision import Imagelab

    lab, kinds = Imagelab(str(images), verbose=False), ("exact_duplicates", "near_duplicates")
    lab.find_issues({kind: {} for kind in kinds}, n_jobs=1, verbose=False)
    sets = [{Path(path).stem for path in paths} for kind in kinds for paths in lab.info[kind]["sets"]]
    return twins.apply(lambda row: any({row.image_id, row.original} <= found for found in sets), axis=1)


def quality(folder: Path, scratch: Path, work: Path, each: int) -> None:
    twins, log = write_twins(folder, scratch / "images", each), read_tsv(folder / "clicks.tsv")
    theirs = log.assign(image_id="twin-" + log.image_id)[log.image_id.isin(twins.original)]
    inputs = {"images": scratch / "images", "classes": folder / "classes.txt", "out": scratch / "out"}
    settings = {"export_images": False, "labels.doubt": 0.5, "labels.second_opinion": None}
    autoset.build(pd.concat([log, theirs]), **inputs, work=work, settings=settings)
    kept, rejects = (pd.read_parquet(scratch / f"out/{name}.parquet") for name in ("manifest", "rejects"))
    copies = rejects[rejects.reason == "copy"].set_index("image_id").detail
    place = pd.read_parquet(scratch / "out" / places.FILE).set_index("key").place
    kept = kept.set_index("image_id").assign(place=place)
    ends = [twins[end].map(copies).fillna(twins[end]) for end in ("image_id", "original")]
    found = pd.DataFrame({"merged": ends[0] == ends[1]})
    for name, column in ("linked", "place"), ("share a split", "split"):
        found[name] = ends[0].map(kept[column]) == ends[1].map(kept[column])
    if importlib.util.find_spec("cleanvision"):
        found["cleanvision"] = by_cleanvision(scratch / "images", twins)
    found = found[ends[0].isin(kept.index) & ends[1].isin(kept.index)]
    table = (100 * found.groupby(twins.edit, sort=False).mean()).assign(
        pairs=twins.edit[found.index].value_counts()
    )
    print(f"Percent of the pairs that are kept:\n{table.round(1).to_string()}")
    sizes = kept[~kept.index.isin([*twins.image_id, *twins.original])].place.value_counts()
    print(
        f"Of the other images, {sizes[sizes > 1].sum() / sizes.sum():.1%} are linked, at most {sizes.max()}."
    )
    print("Splits:", kept.split.value_counts(normalize=True).round(3).to_dict())


def memory(count: int, scratch: Path) -> None:
    """One picture under `count` IDs, beside 400 others."""
    random, labels = np.random.default_rng(0), np.r_[np.zeros(count, int), np.arange(400) % 4]
    others = random.standard_normal((4, 384))[labels[count:]] + random.normal(0, 0.5, (400, 384))
    vectors = others.astype(np.float32)[np.r_[np.zeros(count, int), np.arange(400)]]
    ids, names = [f"img{n}" for n in range(len(labels))], np.array(["fox", "owl", "van", "oak"])
    pd.DataFrame({"image_id": ids, "embedding": list(vectors)}).to_parquet(scratch / "features.parquet")
    pd.DataFrame({"image_id": ids, "query": names[labels]}).to_csv(
        scratch / "clicks.tsv", sep="\t", index=False
    )
    (scratch / "classes.txt").write_text("\n".join(names))
    del vectors
    print(f"{count:,} identical embeddings: {build(scratch, scratch / 'out')}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path, nargs="?")
    parser.add_argument("--work", type=Path, help="Keeps features between runs.")
    parser.add_argument("--each", type=int, default=60, help="Twins of each kind.")
    parser.add_argument("--identical", type=int, default=0, help="Also build this many equal embeddings.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if given.set:
            quality(given.set, Path(scratch), given.work or Path(scratch, "work"), given.each)
    with tempfile.TemporaryDirectory() as scratch:
        if given.identical:
            memory(given.identical, Path(scratch))


if __name__ == "__main__":
    main()
