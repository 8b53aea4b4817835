"""`autoset.load`: a run that stays in memory."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import batched
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from PIL.Image import Image

from autoset import config as configs
from autoset import storage
from autoset.config import Config, ConfigSource, Settings
from autoset.errors import UserError
from autoset.inputs.images import Unreadable
from autoset.inputs.tables import frames
from autoset.prediction import photos, scorers
from autoset.prediction.photos import Content, Photo
from autoset.prediction.scorers import Scored
from autoset.training import run_folder
from autoset.training.run import KIND, SHOWN, SHRUNK_BEYOND, Classifier, broader, for_new_photos

if TYPE_CHECKING:
    from autoset.prediction.attributes import Attributes
    from autoset.zsl.run import Run
    from autoset.zsl.semantics import NewClasses

UNKNOWN = "unknown"
_AT_ONCE = 8 * max(8, os.process_cpu_count() or 1)
"""Photos that are decoded together: enough to give every core a batch."""


class Batch(NamedTuple):
    names: list[Any]
    problems: list[str | None]
    scored: Scored | None
    """A row for each photo without a problem. None if there is none."""
    pictures: list[Image]


class Predictor:
    """Call it with photos. Threads may share it."""

    def __init__(self, model: Classifier | Run, config: Config, few: bool = False) -> None:
        """`few` says that only a few photos will come."""
        if not model.backbones:
            raise UserError(
                "This run was trained on ready-made features, so it cannot read photos. Use --features."
            )
        first, *others = model.backbones
        first = first.model_copy(update=config.backbone.model_dump(exclude_unset=True))
        backbones = [for_new_photos(each, config.backbone) for each in (first, *others)]
        self.classes, self._model, self._limits = list(model.classes), model, config.images
        self._size = SHRUNK_BEYOND * max(each.size for each in backbones)
        self._score = scorers.scorer(model, backbones, few)

    def predict(self, images: Photo | Iterable[Photo], *, top: int = 1) -> pd.DataFrame:
        """The table of `autoset.predict`, for a path, a file's bytes, a PIL image or an array, or several.

        An array is height × width × 3 bytes, in RGB. `image` is a file's path, or else the photo's place.
        """
        return table(self._model, self.batches(photos.named(images, self._limits)), top)

    __call__ = predict

    def batches(self, contents: Iterable[tuple[Any, Content]]) -> Iterator[Batch]:
        for batch in batched(contents, _AT_ONCE, strict=False):
            with ThreadPoolExecutor(os.process_cpu_count()) as pool:
                each = pool.map if batch[1:] else map
                found = list(each(lambda item: photos.picture(item[1], self._size, self._limits), batch))
            pictures = [picture for picture in found if not isinstance(picture, Unreadable)]
            problems = [str(picture) if isinstance(picture, Unreadable) else None for picture in found]
            yield Batch(
                [name for name, _ in batch], problems, self._score(pictures) if pictures else None, pictures
            )


@frames.accepted
def load(
    run: storage.AnyPath,
    *,
    new_classes: NewClasses | None = None,
    config: ConfigSource = None,
    settings: Settings = None,
) -> Predictor:
    """Load the run of `train` or `zsl_train` once, to call it many times. The options are `predict`'s."""
    resolved = configs.load(config, settings)
    return Predictor(open_run(run, new_classes, resolved), resolved)


def open_run(run: storage.AnyPath, new_classes: NewClasses | None, config: Config) -> Classifier | Run:
    if run_folder.kind_of(path := storage.absolute(run)) != KIND:
        from autoset.zsl.run import Run

        model = Run.load(path, config.zsl.device)
        return model if new_classes is None else model.with_classes(new_classes)
    if new_classes is not None:
        raise UserError(
            "This run knows classes only by their images. For --new-classes, use `autoset zsl train`."
        )
    classifier = Classifier.load(path, light=True)
    return classifier if config.train.unknown else replace(classifier, familiarity=None)


def table(
    model: Classifier | Run, batches: Iterable[Batch], top: int, explainer: Attributes | None = None
) -> pd.DataFrame:
    """`top` rows for each photo, in their order, or one row that names its problem."""
    if top < 1:
        raise UserError(f"--top is how many classes to list for each image, so it cannot be {top}.")
    several = isinstance(model, Classifier) and model.multi_label
    parents, classes = model.parents if isinstance(model, Classifier) else {}, model.classes
    rows = list[tuple]()
    for names, problems, scored, _ in batches:
        sentences = explainer.sentences(scored.probabilities, classes) if scored and explainer else []
        said, answers = iter(sentences), zip(*scored[:2], strict=True) if scored else iter(())
        for name, problem in zip(names, problems, strict=True):
            if not problem:
                (scores, margin), sentence = next(answers), next(said, None)
                problem = UNKNOWN if margin < 0 else None
            if problem:
                rows.append((name, None, None, problem, [], None))
                continue
            order = np.argsort(-scores, kind="stable")
            shown = [classes[n] for n in order[: max(1, (scores >= SHOWN).sum())]]
            labels = list(dict.fromkeys([*shown, *broader(shown, parents)]))
            for number in order[:top]:
                rows.append((name, classes[number], float(scores[number]), None, labels, sentence))
                sentence = None
    found = pd.DataFrame(rows, columns=["image", "label", "score", "problem", "labels", "explanation"])
    found["score"] = found["score"].astype(float)
    return found.drop(columns=["labels"] * (not several) + ["explanation"] * (not explainer))
