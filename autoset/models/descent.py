"""Gradient descent on pixels: the loop, and the random views that it learns from."""

from collections.abc import Callable, Iterable, Iterator
from math import cos, pi

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from autoset import progress
from autoset.config.train import Schedule
from autoset.errors import UserError

WARM_UP = 0.1
"""The share of the steps in which the rate rises."""


def train_epochs(
    weights: Iterable[Tensor],
    loss: Callable[[np.ndarray], Tensor],
    rows: np.ndarray,
    schedule: Schedule,
) -> Iterator[int]:
    """Lower the `loss` of random batches of `rows`, yielding the number of each finished epoch."""
    batches = max(1, len(rows) // schedule.batch)
    steps, optimiser = batches * schedule.epochs, torch.optim.AdamW(weights, weight_decay=schedule.decay)
    with progress.bar("train", steps) as advance:
        for epoch in range(schedule.epochs):
            order = rows[torch.randperm(len(rows)).numpy()]
            for step, batch in enumerate(np.array_split(order, batches), epoch * batches):
                share = min((step + 1) / steps / WARM_UP, (1 + cos(pi * step / steps)) / 2)
                optimiser.param_groups[0]["lr"] = schedule.rate * share
                optimiser.zero_grad()
                if not (value := loss(batch)).isfinite():
                    raise UserError("Training diverged. Lower its rate; see `autoset config`.")
                value.backward()
                optimiser.step()
                advance(1)
            yield epoch + 1


def random_views(pixels: Tensor, crop: float) -> Tensor:
    """A crop of each of (images, size, size, 3) floats, at the same size, and mirrored half of the time."""
    count, planes = len(pixels), pixels.permute(0, 3, 1, 2)
    sides = torch.empty(count, 2).uniform_(crop, 1)
    centres = (1 - sides) * torch.empty(count, 2).uniform_(-1, 1)
    sides[:, 0] *= torch.randint(2, (count,)) * 2 - 1
    maps = torch.cat([sides.diag_embed(), centres[..., None]], 2).to(pixels.device)
    grid = functional.affine_grid(maps, list(planes.shape), align_corners=False)
    return functional.grid_sample(planes, grid, "bilinear", "border", False).permute(0, 2, 3, 1)
