"""`autoset draw features`: what a zero-shot run keeps of a photo, and imagines for an unseen class."""

import time
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from autoset import storage
from autoset.config import ConfigSource, Settings, load
from autoset.drawing import sheets
from autoset.errors import UserError
from autoset.models.seeding import seeded_device
from autoset.models.zsl.image_gan import ImageGan
from autoset.models.zsl.problem import Pictured
from autoset.models.zsl.sp_aen import SpAenPixels
from autoset.models.zsl.synthesis import Synthesiser
from autoset.training import run_folder
from autoset.zsl.built import Mined
from autoset.zsl.run import Run

KIND = "feature-drawing"
REBUILT, IMAGINED = "rebuilt.png", "imagined.png"
COLUMNS = 6
MEASURED = 1000
"""Most photos of a group that are rebuilt for the figures."""


def draw_features(
    run: storage.AnyPath,
    dataset: storage.AnyPath,
    out: storage.AnyPath,
    *,
    config: ConfigSource = None,
    settings: Settings = None,
) -> dict[str, Any]:
    """Turn a zero-shot run's features back into pictures, write the sheets in `out`, and return figures.

    A run that generates features gets a decoder, trained here on the seen classes of its `dataset`.
    An sp-aen-pixels run brings its own, and has nothing to imagine.
    """
    started, resolved = time.process_time(), load(config, settings)
    out = run_folder.check(out, KIND)
    model = Run.load(run, resolved.zsl.device)
    method = model.method.eval()
    if not isinstance(method, Synthesiser | SpAenPixels):
        raise UserError(
            f"The method {method.config.method} neither generates nor rebuilds. "
            "Train a run with --method f-clswgan, f-vaegan or sp-aen-pixels."
        )
    mined = Mined(dataset, resolved, model.classes[method.seen :])
    mined.backbone = model.backbone
    if mined.names[: mined.seen] != model.classes[: method.seen]:
        raise UserError(f"{dataset} has other classes than the run. Give the dataset that it was trained on.")
    train, others = mined.pictured(mined.training), mined.rows[~mined.rows["trains"]]
    model.probabilities(train.features[:1])  # Explains features of the wrong length.
    # Without any photo held out, the sheet can only show those that trained.
    held = mined.pictured(mined.sample(others)) if len(others) else train
    with seeded_device(resolved.zsl) as device:

        @torch.no_grad()
        def coded(examples: Pictured) -> Pictured:
            examples = examples.to(device)
            codes = method.project_features(examples.features)
            codes = method.embed(codes, sample=False) if isinstance(method, Synthesiser) else codes
            return Pictured(codes, examples.labels, examples.photos)

        train, held = coded(train), coded(held)
        if isinstance(method, SpAenPixels):
            decoder = method.painter
        else:
            decoder = ImageGan(resolved.drawing.decoder, train.features.shape[1])
            decoder.fit(train.photos, train.features.__getitem__)
        run_folder.begin(out, KIND)
        storage.remove(f"{out}/{IMAGINED}")
        groups = {"seen": held[held.labels < mined.seen], "unseen": held[held.labels >= mined.seen]}
        groups = {name: group[torch.randperm(len(group))[:MEASURED]] for name, group in groups.items()}
        metrics: dict[str, Any] = {
            name: _measures(decoder, group, train.photos) if len(group) > 1 and len(others) else None
            for name, group in groups.items()
        }
        sheets.write(f"{out}/{REBUILT}", list(_rebuilt(decoder, groups)))
        if isinstance(method, Synthesiser):
            vectors = dict(zip(model.classes, model.semantics.vectors.to(device), strict=True))
            rows, metrics["nearest_of_class"] = _imagined(method, decoder, vectors, mined, train, held)
            sheets.write(f"{out}/{IMAGINED}", rows)
    metrics["counts"] = {"train": len(train), "held_out": len(held) if len(others) else 0, **mined.counts}
    metrics["cpu_seconds"] = round(time.process_time() - started, 1)
    run_folder.finish(
        out, KIND, {"method": method.config.method, "decoder": decoder.config.model_dump()}, metrics
    )
    return metrics


def _measures(decoder: ImageGan, examples: Pictured, train: Tensor) -> dict[str, float]:
    """The mean error in grey levels, beside that of always drawing the training photos' median."""
    photos, pictures = examples.photos.flatten(1).float(), decoder.draw(examples.features).flatten(1).float()
    distances = torch.cdist(pictures, photos)
    closer = (distances > distances.diag()[:, None]).sum() / (len(photos) * (len(photos) - 1))
    figures = {
        "error": (pictures - photos).abs().mean(),
        "median_picture_error": (train.flatten(1).median(0).values - photos).abs().mean(),
        "closer_to_own_photo": 100 * closer,
    }
    return {name: round(float(value), 1) for name, value in figures.items()}


def _rebuilt(decoder: ImageGan, groups: dict[str, Pictured]) -> Iterator[sheets.Row]:
    for name, group in groups.items():
        for rows in torch.arange(len(group))[: 4 * COLUMNS].split(2 * COLUMNS) if len(group) else ():
            yield sheets.Row(f"Photos of {name} classes", list(group.photos[rows].cpu().numpy()))
            yield sheets.Row(
                "Rebuilt from their features", list(decoder.draw(group.features[rows]).cpu().numpy())
            )


@torch.no_grad()
def _imagined(
    method: Synthesiser, decoder: ImageGan, vectors: dict[str, Tensor], mined: Mined, *groups: Pictured
) -> tuple[list[sheets.Row], float | None]:
    """A row for each unseen class, and the percentage of its nearest photos that are of the class."""
    codes, labels, photos = map(torch.cat, zip(*(vars(group).values() for group in groups), strict=True))
    codes, rows, shares = normalize(codes), [], []
    for label, name in enumerate(mined.names[mined.seen :], mined.seen):
        imagined = method.imagine(method.project_semantics(vectors[name].expand(COLUMNS, -1)))
        nearest = (codes @ normalize(imagined).mean(0)).argsort(descending=True)[:COLUMNS]
        own = (labels[nearest] == label).tolist()
        shares += own if (labels == label).any() else []
        first = mined.names[int(labels[nearest[0]])]
        rows.append(
            sheets.Row(
                f"{name}: imagined, then the nearest photos (the very nearest: {first})",
                [*decoder.draw(imagined).cpu().numpy(), None, *photos[nearest].cpu().numpy()],
                [place for place, is_own in enumerate(own, COLUMNS + 1) if is_own],
            )
        )
    return rows, round(100 * sum(shares) / len(shares), 1) if shares else None
