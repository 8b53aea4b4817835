"""Zero-shot accuracy with class vectors from the CNN-RNN text encoders.

    python benchmarks/text_encoders.py SET DATASET [--only NAME]... [--set KEY=VALUE]...

SET has attributes.csv and unseen.txt, and DATASET is its build. The captions are those of captions.py.
The test images are the dataset's test split and its images of unseen classes, with their mined labels.
"""

import argparse
import tempfile
import time
from pathlib import Path

import captions

from autoset.cli.options import parse
from autoset.zsl.train import zsl_train


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", metavar="SET", type=Path)
    parser.add_argument("dataset")
    parser.add_argument("--only", action="append")
    parser.add_argument("--set", action="append")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        captions.generate(arguments.folder).to_csv(table := f"{scratch}/captions.csv", index=False)
        variants = {
            "attributes": (arguments.folder / "attributes.csv", {}),
            "words": (table, {"tokens": "words"}),
            "words-three-encoders": (table, {"tokens": "words", "folds": 3}),
            "characters": (table, {"tokens": "characters"}),
            "words-queries": (None, {"tokens": "words"}),
            "characters-queries": (None, {"tokens": "characters"}),
        }
        for name in arguments.only or variants:
            (semantics, encoder), started = variants[name], time.process_time()
            metrics = zsl_train(
                arguments.dataset,
                f"{scratch}/run",
                unseen=arguments.folder / "unseen.txt",
                semantics=semantics,
                settings={**{f"text_encoder.{key}": v for key, v in encoder.items()}, **parse(arguments.set)},
            )
            test = {key: metrics[key] for key in ("zsl_accuracy", "u", "s", "H")}
            validation = {key: metrics["validation"][key] for key in ("zsl_accuracy", "H")}
            seconds = time.process_time() - started
            print(name, test, "validation", validation, metrics["counts"], f"{seconds:.0f} CPU s", flush=True)


if __name__ == "__main__":
    main()
