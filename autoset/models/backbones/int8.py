"""Linear layers in 8-bit integers, on oneDNN's kernels.

Scales are fixed when the model loads, so an image's features do not depend on its batch-mates.
"""

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFilter
from torch import Tensor
from torch.nn import functional

type Affine = tuple[Tensor, Tensor]
"""A weight and a bias."""

HEADROOM = 1.5
"""Photos reach further than the pictures that set the scales."""
_HAS_VNNI = any(map(torch.cpu.get_capabilities().get, ("avx512_vnni", "avx_vnni")))
_LARGEST_WEIGHT = 127 if _HAS_VNNI else 63
"""Without VNNI, x86 adds two products in 16 bits, and 2 × 255 × 63 is the most that fits."""
_OUTLIERS = 32
"""Hidden channels that stay in floats. A few reach hundreds of times further than the rest."""
_GELU_FLOOR = 0.17
"""GELU never falls further below zero."""
_GELU_FADES = 3.0
"""From this far below zero, GELU is within 0.005 of 0."""


class Linear:
    """A layer whose input arrives as uint8 steps of `step`, with zero at `zero`."""

    def __init__(self, weight: Tensor, bias: Tensor, step: float = 1.0, zero: int = 128) -> None:
        self.step, self.zero, self.bias = step, zero, bias
        scales = weight.abs().amax(1).clamp_min(1e-12) / _LARGEST_WEIGHT
        rounded = (weight / scales[:, None]).round().to(torch.int8)
        self.weight = torch.ops.onednn.qlinear_prepack(rounded, None), scales, torch.zeros(len(bias)).long()

    def __call__(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        return self._run(x, 1.0, 0, dtype)

    def in_bytes(self, x: Tensor, step: float, zero: int) -> Tensor:
        return self._run(x, step, zero, None)

    def _run(self, x: Tensor, *output: object) -> Tensor:
        return torch.ops.onednn.qlinear_pointwise(
            x, self.step, self.zero, *self.weight, self.bias, *output, "none", [], ""
        )


class Gelu:
    """GELU from bytes to bytes, by table. Working it out would cost two thirds as much as the layer before.

    The exact GELU also stands in for the tanh form, which is within 0.0005 of it.
    """

    def __init__(self, peak: float) -> None:
        self.input, self.output = _scale(_GELU_FADES, peak), _scale(_GELU_FLOOR, peak)
        values = functional.gelu((torch.arange(256) - self.input[1]) * self.input[0])
        table = to_bytes(values / self.output[0] + self.output[1] + 0.5).numpy().astype(np.uint16)
        self._pairs = (table[:, None] << 8 | table).ravel()  # Two bytes at a time is twice as fast.

    def __call__(self, x: Tensor) -> Tensor:
        """`x` has an even number of columns."""
        return torch.from_numpy(self._pairs.take(x.numpy().view(np.uint16), mode="wrap").view(np.uint8))


class Mlp:
    """down(gelu(up(x))), for an `x` from `after_norm`. `seen` holds outputs of the GELU."""

    def __init__(self, up: Affine, down: Affine, seen: Tensor) -> None:
        peaks = seen.flatten(0, -2).amax(0).float()
        pairs = max(len(peaks) - _OUTLIERS, len(peaks) // 2) // 2
        rest, outliers = peaks.argsort().tensor_split([2 * pairs])
        self.up, self.gelu = Linear(up[0][rest], up[1][rest]), Gelu(float(peaks[rest].max()) * HEADROOM)
        self.down = Linear(down[0][:, rest], down[1], *self.gelu.output)
        self.outliers_up = Linear(up[0][outliers], up[1][outliers])
        self.outliers_down = down[0][:, outliers].T.contiguous()

    def __call__(self, x: Tensor) -> Tensor:
        steps = to_bytes(x).flatten(0, 1)
        bulk = self.down(self.gelu(self.up.in_bytes(steps, *self.gelu.input)), x.dtype)
        outliers = functional.gelu(self.outliers_up(steps, x.dtype))
        return bulk.addmm_(outliers, self.outliers_down.to(x.dtype)).view_as(x)


def _scale(below: float, above: float) -> tuple[float, int]:
    """The step and the zero of bytes that reach this far on either side of 0."""
    step = (below + above) / 254
    return step, int(below / step) + 1


def to_bytes(x: Tensor) -> Tensor:
    """It overwrites `x`. The cast rounds down, which `after_norm` has allowed for."""
    return torch.from_numpy(x.clamp_(0, 255).numpy().astype(np.uint8))  # torch casts five times slower.


def after_norm(norm: Affine, layer: Affine, seen: Tensor) -> tuple[Affine, Affine]:
    """Rewrite a layer norm to give values from 0 to 255, and the `layer` after it to take them.

    A few channels are far larger than the rest. Each channel's range is therefore shared evenly between
    its input and its weights (SmoothQuant). `seen` holds outputs of the norm.
    """
    (weight, bias), (low, high) = layer, seen.flatten(0, -2).float().aminmax(dim=0)
    middle, reach = (low + high) / 2, (high - low) / 2 + 1e-4
    balance = (reach / (weight.abs().amax(0) + 1e-6)).sqrt()
    step = balance * (reach / balance).max() * HEADROOM / 127
    return (norm[0] / step, (norm[1] - middle) / step + 128.5), (weight * step, bias + weight @ middle)


def scale_pictures(size: int) -> np.ndarray:
    """Overlapping discs, from few to many. They have the edges and contrasts of photos, and need no file."""
    random, pictures = np.random.default_rng(0), []
    for number in range(6):
        picture = Image.new("RGB", (size, size), tuple(random.integers(0, 256, 3)) if number % 3 else "white")
        draw = ImageDraw.Draw(picture)
        for _ in range(3 ** (number + 1)):
            centre, radius = random.uniform(0, size, 2), size * random.uniform(0.1, 0.7, 2) ** 2
            colour = np.clip(random.integers(0, 256) + random.integers(-50, 50, 3), 0, 255)
            draw.ellipse([*(centre - radius), *(centre + radius)], fill=tuple(colour))
        pictures.append(np.asarray(picture.filter(ImageFilter.GaussianBlur(number % 2))))
    return np.stack(pictures)[:: 1 if size <= 140 else 5]  # Two large ones have patches enough.
