"""The dataset card. It holds class names and counts, and never a query or a path."""

import re
import string
from collections.abc import Mapping

import yaml

from autoset.dataset.format import BuildRecord, ClassRecord

_PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}]")
_TEXT = """\
---
{header}---

# {kept:,} images in {classes:,} classes

autoset {version} mined these labels from a click log of {images:,} images. They are not checked by people, \
except where `origin` is `marked`. {estimate}The test split is \
labelled in the same way, so it shares the mistakes and the biases of the clicks.

The images keep their owners' rights. JPEG, PNG, WebP, BMP and TIFF files also keep their bytes, with any \
metadata in them. Add a licence before you share them.

## Splits

| Split | Images |
|---|---:|
{splits}

## Columns

| Column | Meaning |
|---|---|
| `image`, `image_id` | The file, and its ID in the log |
| `label`, `label_name` | The class's number, which is the same in every split, and its name |
| `labels` | The name of every class that the image shows, broader ones included |
| `confidence` | The estimated chance that the label is right |
| `origin` | `clicked` under this class, `relabelled` from another, `rescued` from none, or `marked` |
| `width`, `height` | In pixels, upright |
| `group` | Images that share a group are in one split |
| `extra` | The catalogue's other columns, as JSON |

## Classes

| Label | Name | Images | Estimated precision |
|---:|---|---:|---:|
{table}
"""


def text(run: BuildRecord, patterns: Mapping[str, str]) -> str:
    """`patterns` gives the files of each split."""
    files = [{"split": split, "path": pattern} for split, pattern in patterns.items()]
    header = {
        "task_categories": ["image-classification"],
        "task_ids": [f"multi-{'label' if run.config.get('multi_label') else 'class'}-image-classification"],
        "annotations_creators": ["machine-generated"],
        "tags": ["autoset"],
        "configs": [{"config_name": "default", "data_files": files}],
    }
    counts, precision = run.counts, run.precision_range
    return _TEXT.format(
        header=yaml.safe_dump(header, sort_keys=False),
        kept=counts.kept,
        images=counts.images,
        classes=len(run.classes),
        version=run.versions["autoset"],
        estimate=precision and f"The build estimates that {precision} of them are right. ",
        splits="\n".join(f"| {split} | {count:,} |" for split, count in counts.kept_by_split.items()),
        table="\n".join(map(_class_row, run.classes)),
    )


def _class_row(entry: ClassRecord) -> str:
    precision = _percent(entry.estimated_precision)
    return f"| {entry.label_id} | {_plain(entry.name)} | {entry.kept:,} | {precision} |"


def _plain(words: str) -> str:
    """Markdown and HTML both show a character reference as the character, and never act on it."""
    return _PUNCTUATION.sub(lambda sign: f"&#{ord(sign[0])};", words)


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"
