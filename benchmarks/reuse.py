"""What starting from an ImageNet backbone's output neurons gives, at few images a class.

    python benchmarks/reuse.py SET DATASET [--model NAME] [--size N] [--images N] [--photos N]

SET has test.tar, which holds <class>/<image> photos that are not in the log, and DATASET is its build.
"""

import tempfile
from collections import Counter
from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

from autoset.config import load
from autoset.inputs.images import load_all
from autoset.prediction.predict import predict
from autoset.training.train import train


def main(
    labelled_set: Path,
    dataset: Path,
    model: str = "microsoft/resnet-50",
    size: int = 224,
    images: Annotated[int, typer.Option(help="To learn from, of each class.")] = 5,
    photos: Annotated[int, typer.Option(help="To test on, of each class.")] = 1000,
) -> None:
    settings = {"backbone.model": model, "backbone.size": size, "train.max_images": images}
    sizes, rows, known = Counter[str](), {}, list[str]()
    with tempfile.TemporaryDirectory() as scratch:
        test, run = Path(scratch, "test"), Path(scratch, "run")
        for name, content in load_all(str(labelled_set / "test.tar"), load().images):
            sizes[label := Path(name).parent.name] += 1
            if sizes[label] <= photos and isinstance(content, bytes):
                (test / label).mkdir(parents=True, exist_ok=True)
                (test / label / Path(name).name).write_bytes(content)
        for reuse in True, False:
            metrics = train(dataset, run, test=test, settings=settings | {"train.reuse": reuse})
            known += metrics["reused"]
            row = {"top-1": metrics["accuracy"], "top-5": metrics["top5_accuracy"]}
            if known:
                found = predict(run, [test / label for label in known], settings={"train.unknown": False})
                right = found["label"] == [Path(name).parent.name for name in found["image"]]
                row["top-1 of known classes"] = 100 * right.mean()
            rows["old neurons" if reuse else "from zero"] = row
    print(f"{metrics['counts']}\n{len(known)} of {len(sizes)} classes are known: {', '.join(known)}")
    print(pd.DataFrame(rows).T.round(1).to_string())


if __name__ == "__main__":
    typer.run(main)
