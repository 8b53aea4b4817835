"""What an evaluation returns, and the summary that the command prints."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pandas as pd

from autoset.evaluation.audit import Audit
from autoset.evaluation.transfer import Matrix
from autoset.evaluation.truth import Accuracy
from autoset.storage import versions

OWN = "this dataset"


@dataclass(frozen=True)
class Evaluation:
    """Shares run from 0 to 1. A measure is None if its input was not given."""

    sizes: dict[str, int]
    """Kept images by class."""
    estimated_precision: float | None
    audit: Audit | None
    truth: Accuracy | None
    diversity: dict[str, dict[str, int]]
    """By set, then class: the bytes in a PNG of the mean image. Fewer means more varied."""
    averaged: int
    """Images in each mean. A class with fewer has no diversity."""
    cleaning: Matrix | None
    """One classifier, trained on raw, cleaned and true labels."""
    generalisation: Matrix | None
    """The same classifier, trained on each set and tested on each."""
    left_out: dict[str, int]
    """Images by the reason for which some measure did not use them."""
    format: int = versions.current("evaluation")

    def __str__(self) -> str:
        return "\n\n".join(self._paragraphs())

    def _paragraphs(self) -> Iterator[str]:
        yield self._classes()
        if any(self.diversity.values()):
            yield f"Diversity: PNG bytes of the mean of {self.averaged} images. Fewer is more varied."
        if self.estimated_precision is not None:
            yield f"Estimated precision: {self.estimated_precision:.1%}."
        if audit := self.audit:
            basis = f"{audit.right} of {audit.count} right, 95% interval {audit.low:.1%} to {audit.high:.1%}"
            yield f"By the audit: precision {audit.precision:.1%}, {basis}."
        if truth := self.truth:
            shares = f"precision {truth.precision:.1%}, recall {truth.recall:.1%}, F1 {truth.f1:.1%}"
            yield f"By the truth file: {shares}.\n{_counts(truth.counts)}"
        if self.cleaning:
            yield _matrix("Did cleaning help? Accuracy by training labels", self.cleaning)
        if self.generalisation:
            yield _matrix("Generalisation: accuracy by training set", self.generalisation)
        elif len(self.diversity) > 1:
            yield "Generalisation needs two classes with two or more distinct images in every set."
        if self.left_out:
            yield f"Left out:\n{_counts(self.left_out)}"

    def _classes(self) -> str:
        shown = {"images": {name: f"{size:,}" for name, size in self.sizes.items()}}
        if self.truth:
            shown["precision"] = {name: f"{p:.1%}" for name, p in self.truth.precision_by_class.items()}
        for name, sizes in self.diversity.items():
            if sizes:
                title = "diversity" if name == OWN else f"diversity of {name}"
                shown[title] = {label: f"{size:,}" for label, size in sizes.items()}
        return pd.DataFrame(shown, list(self.sizes)).to_string(na_rep="-")


def _matrix(title: str, matrix: Matrix) -> str:
    table = pd.DataFrame(matrix.accuracy).T.map("{:.1%}".format)
    table.loc["(images)"] = {name: f"{count:,}" for name, count in matrix.test_images.items()}
    table.insert(0, "(images)", pd.Series({name: f"{n:,}" for name, n in matrix.train_images.items()}))
    caption = f"{title} (rows) and test set (columns), over {matrix.classes:,} classes."
    return f"{caption}\n{table.to_string(na_rep='')}"


def _counts(counts: Mapping[str, int]) -> str:
    return "\n".join(f"{count:>12,}  {name}" for name, count in counts.items() if count)
