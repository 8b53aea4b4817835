"""`autoset draw train`."""

import time
from typing import Any

import torch
from torch import Tensor

from autoset.config import ConfigSource, Settings, load
from autoset.drawing.run import KIND, DrawingRun, standard
from autoset.errors import UserError
from autoset.inputs.tables import frames
from autoset.models.seeding import seeded_device
from autoset.models.zsl.image_gan import ImageGan
from autoset.storage import AnyPath
from autoset.training import run_folder
from autoset.zsl import encoding
from autoset.zsl.built import Mined


@frames.accepted
def draw_train(
    dataset: AnyPath,
    out: AnyPath,
    *,
    captions: AnyPath | None = None,
    unseen: AnyPath | None = None,
    config: ConfigSource = None,
    settings: Settings = None,
) -> dict[str, Any]:
    """Train a text encoder and a GAN on a built dataset, save both in `out`, and return counts and time.

    `captions` is a table of `caption` with `image_id` or `class`. Without it, the texts are the log's
    queries. The classes in `unseen`, and the test split, are left out.
    """
    started, resolved = time.process_time(), load(config, settings)
    out = run_folder.check(out, KIND)
    mined = Mined(dataset, resolved, unseen)
    if not mined.seen:
        raise UserError("No class has images to learn from. Mine more classes, or make fewer unseen.")
    given = mined.captions(captions)
    train, pairs = mined.pictured(mined.training), given.pair(mined.training, mined.names)
    encoder = encoding.learn(train, pairs, given.rare_below, resolved, mined.counts)
    train, pairs, gan = train[pairs.counts > 0], pairs[pairs.counts > 0], resolved.drawing.gan
    vectors = encoder(pairs.texts)
    with seeded_device(resolved.zsl) as device:
        painter, vectors = ImageGan(gan, vectors.shape[1]), vectors.to(device)

        def describe(rows: Tensor) -> Tensor:
            texts = int(torch.randint(gan.texts, ())) + 1
            return standard(vectors[pairs.draw(rows.expand(texts, -1))].sum(0))

        painter.fit(train.photos.to(device), describe)
    metrics = {
        "counts": {"train": len(train), **mined.counts},
        "texts": len(pairs.texts),
        "steps": painter.steps,
        "cpu_seconds": round(time.process_time() - started, 1),
    }
    DrawingRun(encoder, painter).save(out, metrics)
    return metrics
