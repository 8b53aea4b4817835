"""Photos of no known class, the cost of one photo, and ONNX beside `predict`.

    python benchmarks/serving.py SET OUT [--python PYTHON]

SET has clicks.tsv, images.tar, classes.txt and test.tar. Every fourth class is left off the list. A dataset
that is already in OUT/dataset is used as it is. PYTHON needs only onnxruntime and Pillow.
"""

import io
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import typer
from PIL import Image
from sklearn.metrics import roc_auc_score

import autoset
from autoset.features.extract import class_numbers
from autoset.inputs.images import load_all
from autoset.training import new_photos
from autoset.training.run import Classifier, for_new_photos

CLIENT = """
import io, json, sys, tarfile
import numpy, onnxruntime
from PIL import Image, ImageOps

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session, answers = onnxruntime.InferenceSession(sys.argv[1], options), {}
with tarfile.open(sys.argv[2]) as tar:
    for member in filter(tarfile.TarInfo.isfile, tar):
        image = ImageOps.exif_transpose(Image.open(io.BytesIO(tar.extractfile(member).read()))).convert("RGB")
        answers[member.name] = [each.tolist() for each in session.run(None, {"image": numpy.asarray(image)})]
print(json.dumps(answers))
"""


def milliseconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - start)


def main(labelled_set: Path, out: Path, python: str = sys.executable) -> None:
    dataset, run, test, config = out / "dataset", out / "run", labelled_set / "test.tar", autoset.Config()
    if not dataset.exists():
        listed = (labelled_set / "classes.txt").read_text().splitlines()
        del listed[3::4]
        autoset.build(
            labelled_set / "clicks.tsv", images=labelled_set / "images.tar", classes=listed, out=dataset
        )
    autoset.train(dataset, run)
    predictor, photos = autoset.load(run), dict(load_all(str(test), config.images))
    batches = [batch.scored for batch in predictor.batches(photos.items()) if batch.scored]
    scores, margins = (np.concatenate([batch[field] for batch in batches]) for field in (0, 1))
    labels = class_numbers(list(photos), predictor.classes).numpy()
    known, refused, right = labels >= 0, margins < 0, scores.argmax(1) == labels
    print(
        f"Known: {known.sum()} photos, {refused[known].mean():.1%} refused, top-1 {right[known].mean():.1%}"
    )
    print(f"Left out: {(~known).sum()} photos, {refused[~known].mean():.1%} refused")
    print(
        f"AUROC {roc_auc_score(known, margins):.3f}, "
        f"of the highest score {roc_auc_score(known, scores.max(1)):.3f}"
    )

    content, backbone = next(iter(photos.values())), Classifier.load(run).backbone
    assert backbone and isinstance(content, bytes)
    (path := out / "photo.jpg").write_bytes(content)
    image, embed = (
        Image.open(io.BytesIO(content)).convert("RGB"),
        new_photos.embedder(for_new_photos(backbone, config.backbone)),
    )
    calls = {
        "backbone alone": lambda: embed([image]),
        "path": lambda: predictor(path),
        "bytes": lambda: predictor(content),
        "array": lambda: predictor(np.asarray(image)),
    }
    rounds = [{name: milliseconds(call) for name, call in calls.items()} for _ in range(15)]
    print(
        "Milliseconds for one photo:",
        {name: round(median(each[name] for each in rounds)) for name in calls},
        flush=True,
    )

    seconds = milliseconds(lambda: autoset.export(run, "onnx", out / "onnx")) / 1000
    command = python, "-I", "-c", CLIENT, out / "onnx/model.onnx", test
    answers = json.loads(subprocess.check_output(command, env=os.environ | {"ORT_DISABLE_TELEMETRY": "1"}))
    served, unknown = (np.array([answers[name][field] for name in photos]) for field in (0, 1))
    agrees = (served.argmax(1) == scores.argmax(1)) & (unknown == refused)
    print(
        f"ONNX: exported in {seconds:.0f} CPU s, agrees on {agrees.sum()} of {len(agrees)}, "
        f"scores within {abs(served - scores).max():.3f}"
    )


if __name__ == "__main__":
    typer.run(main)
