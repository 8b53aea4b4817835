"""`autoset evaluate`: the measures of Bai et al. (2015), and whether cleaning helped."""

from collections import Counter
from collections.abc import Sequence

from autoset import storage
from autoset.dataset.reader import BuiltDataset
from autoset.errors import UserError
from autoset.evaluation import audit, mined, outside, transfer
from autoset.evaluation import truth as truths
from autoset.evaluation.result import OWN, Evaluation
from autoset.inputs.tables import frames


@frames.accepted
def evaluate(
    dataset: storage.AnyPath,
    *,
    test: storage.AnyPath | Sequence[storage.AnyPath] | None = None,
    truth: storage.AnyPath | None = None,
    marks: storage.AnyPath | None = None,
) -> Evaluation:
    """Measure a built dataset, on the features that its work folder holds.

    Args:
        test: One or more folders or archives of <class>/<image>, labelled by someone else.
        truth: A table of `image_id` and `label`, for any of the log's images.
        marks: Marks from the report, with those of its audit sample.
    """
    built, counts = BuiltDataset(dataset), Counter[str]()
    names = [spec.name for spec in built.classes]
    if not built.record.counts.kept:
        raise UserError(f"{dataset} kept no images, so there is nothing to measure. See its report.html.")
    audited = None if marks is None else audit.score(marks, names)
    true = None if truth is None else truths.read(truth, names)
    accuracy = None if true is None else truths.score(built, true)
    own, means = mined.read(built, true, counts), mined.means(built, counts)
    sources = storage.several(test)
    others = [outside.read(source, built, means.count, counts) for source in dict.fromkeys(sources)]
    others = outside.without_copies(others, built, counts)

    best = next((kind for kind in ("true", "cleaned") if kind in own.test), None)
    held_out = {f"test split, {best} labels": own.test[best]} if best else {}
    halved = {each.name: transfer.halves(each.photos) for each in others}
    if train := own.train.get("cleaned"):
        parts = (train, own.test["cleaned"]) if "cleaned" in own.test else transfer.halves(train)
        halved = {OWN: parts} | halved
    return Evaluation(
        sizes={entry.name: entry.kept for entry in built.record.classes},
        estimated_precision=built.record.estimated_precision,
        audit=audited,
        truth=accuracy,
        diversity={
            name: {names[label]: size for label, size in of_set.file_sizes().items()}
            for name, of_set in ({OWN: means} | {each.name: each.means for each in others}).items()
        },
        averaged=means.count,
        cleaning=transfer.matrix(own.train, held_out | {each.name: each.photos for each in others}),
        generalisation=transfer.across(halved) if others else None,
        left_out=dict(+counts),
    )
