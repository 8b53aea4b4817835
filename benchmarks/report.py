"""What the report costs at scale: `report.py DATASET SCRATCH`, for a built dataset with its work folder.

The dataset's decisions are drawn again and again under new IDs, and dealt out to as many classes as asked.
"""

import argparse
import resource
import shutil
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from playwright.sync_api import sync_playwright

from autoset import BuiltDataset
from autoset.arrays import columns
from autoset.report import page

SHARDS = 128


class Enlarged(BuiltDataset):
    def __init__(self, small: BuiltDataset, scratch: Path, images: int, classes: int) -> None:
        names, random = pa.array([f"class {n}" for n in range(classes)]), np.random.default_rng(0)
        table, size = pa.concat_tables(map(small.decisions, small.shards)), images // SHARDS
        kept, self.scratch = np.zeros(classes, int), scratch
        for shard in range(SHARDS):
            drawn, label = (
                table.take(random.integers(len(table), size=size)),
                random.integers(classes, size=size),
            )
            drawn = columns.with_columns(
                drawn,
                image_id=[f"{shard:03}-{n:08}" for n in range(size)],
                label_id=label,
                label=names.take(label),
                clicked=columns.take(names, np.where(drawn["clicked"].is_valid(), label, -1)),
            )
            kept += np.bincount(label[drawn["reason"].is_null().to_numpy()], minlength=classes)
            pq.write_table(drawn, scratch / f"{shard}.parquet")
        first = small.run["classes"][0]
        listed = [first | {"name": f"class {n}", "label_id": n, "kept": int(k)} for n, k in enumerate(kept)]
        counts = small.run["counts"] | {"images": size * SHARDS, "kept": int(kept.sum())}
        super().__init__(small.folder, small.run | {"shards": SHARDS, "classes": listed, "counts": counts})

    def decisions(self, shard: int, names: list[str] | None = None) -> pa.Table:
        return pq.read_table(self.scratch / f"{shard}.parquet", columns=names)


def peak() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def browse(report: Path) -> None:
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        tools = tab.context.new_cdp_session(tab)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})

        def busy() -> float:
            metrics = tools.send("Performance.getMetrics")["metrics"]
            return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

        steps = {
            "open the page": (lambda: tab.goto(report.as_uri()), "#status:not(:empty)"),
            "open a class": (lambda: tab.keyboard.press("n"), "figure:focus"),
            "mark an image": (lambda: tab.keyboard.press("r"), "[data-mark=right]"),
        }
        before = 0.0
        for name, (action, sign) in steps.items():
            action()
            tab.wait_for_selector(sign, timeout=120_000)
            print(f"{name}: {(now := busy()) - before:.2f} s of the tab's main thread")
            before = now


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("scratch", type=Path, help="A folder that does not exist yet.")
    parser.add_argument("--images", type=int, default=1_000_000)
    parser.add_argument("--classes", type=int, default=1000)
    asked = parser.parse_args()
    out = asked.scratch.absolute()
    out.mkdir(parents=True)
    (out / "images").symlink_to(asked.dataset.absolute() / "images")
    dataset = Enlarged(BuiltDataset(asked.dataset), out, asked.images, asked.classes)
    start, held = time.process_time(), peak()
    page.write(dataset, str(out))
    print(f"write: {time.process_time() - start:.1f} CPU s; peak memory from {held:.2f} to {peak():.2f} GB")
    sizes = [path.stat().st_size / 1e6 for path in (out / "report.html", *out.glob("report/*.js"))]
    print(f"report.html: {sizes[0]:.1f} MB; report/: {sum(sizes[1:]):.0f} MB in {len(sizes) - 1:,} files")
    browse(out / "report.html")
