"""`autoset draw text` and `autoset draw between`."""

from collections.abc import Sequence

import numpy as np
import torch

from autoset.config import ConfigSource, Settings, load
from autoset.drawing import sheets
from autoset.drawing.run import DrawingRun, standard
from autoset.errors import UserError
from autoset.models.seeding import seeded_device
from autoset.storage import AnyPath


def draw_text(
    run: AnyPath,
    texts: str | Sequence[str],
    out: AnyPath | None = None,
    *,
    count: int = 8,
    config: ConfigSource = None,
    settings: Settings = None,
) -> np.ndarray:
    """(texts, count, 64, 64, 3) bytes, also written to the PNG `out`. A column shares its noise."""
    texts, path = [texts] if isinstance(texts, str) else list(texts), out and sheets.check(out)
    if not texts or count < 1:
        raise UserError("Give at least one text, and a --count of 1 or more.")
    with seeded_device(load(config, settings).zsl) as device:
        model = DrawingRun.load(run)
        vectors, noise = model.read(texts).to(device), model.painter.noise(count)
        pictures = np.stack([model.painter.draw(one.expand(count, -1), noise).cpu() for one in vectors])
    if path:
        sheets.write(path, [sheets.Row(text, list(row)) for text, row in zip(texts, pictures, strict=True)])
    return pictures


def draw_between(
    run: AnyPath,
    first: str,
    last: str,
    out: AnyPath | None = None,
    *,
    count: int = 4,
    steps: int = 8,
    config: ConfigSource = None,
    settings: Settings = None,
) -> np.ndarray:
    """(count, steps, 64, 64, 3) bytes. Each row keeps its noise, and goes from `first` to `last`."""
    path = out and sheets.check(out)
    if count < 1 or steps < 2:
        raise UserError("--count must be 1 or more, and --steps 2 or more.")
    with seeded_device(load(config, settings).zsl) as device:
        model = DrawingRun.load(run)
        start, end = model.read([first, last]).to(device)
        vectors = standard(start.lerp(end, torch.linspace(0, 1, steps)[:, None]))
        noise = model.painter.noise(count)
        pictures = np.stack([model.painter.draw(vectors, one.expand(steps, -1)).cpu() for one in noise])
    if path:
        titles = [f"{first}  >  {last}"] + [""] * (count - 1)
        sheets.write(path, [sheets.Row(text, list(row)) for text, row in zip(titles, pictures, strict=True)])
    return pictures
