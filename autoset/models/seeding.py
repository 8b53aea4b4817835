"""Random draws that repeat."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

import torch

from autoset.config.zsl import ZslConfig
from autoset.errors import UserError


@contextmanager
def seeded(seed: int, gpus: Sequence[int] = ()) -> Iterator[None]:
    """Seeds the CPU, and with `gpus` those too. Leaves the caller's random state alone."""
    with torch.random.fork_rng(gpus):
        (torch.manual_seed if gpus else torch.default_generator.manual_seed)(seed)
        yield


@contextmanager
def seeded_device(config: ZslConfig) -> Iterator[torch.device]:
    """Make new tensors on the configured device, from the configured seed."""
    name = config.device
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    gpus = range(torch.cuda.device_count())
    usable = ["cpu", *["cuda"][: len(gpus)], *(f"cuda:{gpu}" for gpu in gpus)]
    if name not in usable:
        raise UserError(f"zsl.device is {name!r}, but this machine has only {', '.join(usable)}.")
    device = torch.device(name)
    with seeded(config.seed, gpus), nullcontext() if name == "cpu" else device:
        yield device
