"""Simple pictures of a few things, each drawn in its own colours, size and tilt."""

import colorsys

import numpy as np
from PIL import Image, ImageDraw

SIZE = 128


def _round(radius: np.ndarray | float, count: int = 60, start: float = 0, turn: float = 1) -> np.ndarray:
    angles = (start + turn * np.arange(count) / count) * 2 * np.pi
    return np.stack([radius * np.sin(angles), -radius * np.cos(angles)], 1)


def _mirrored(*right_half: tuple[float, float]) -> np.ndarray:
    return np.array([*right_half, *((-x, y) for x, y in reversed(right_half))])


_ANGLES = np.linspace(0, 2 * np.pi, 60)
OUTLINES = {
    "star": _round(np.tile([1, 0.4], 5), 10),
    "heart": np.stack([np.sin(_ANGLES) ** 3, -np.cos(np.outer(_ANGLES, [1, 2, 3])) @ [0.8, -0.31, -0.12]], 1),
    "tree": _mirrored(
        (0, -1), (0.4, -0.4), (0.2, -0.4), (0.6, 0.1), (0.3, 0.1), (0.8, 0.7), (0.1, 0.7), (0.1, 1)
    ),
    "house": _mirrored((0, -0.9), (1, 0), (0.7, 0), (0.7, 0.9), (0.2, 0.9), (0.2, 0.3)),
    "fish": _mirrored((0, -1), (0.3, -0.75), (0.45, -0.3), (0.35, 0.2), (0.1, 0.55), (0.45, 1), (0, 0.85))[
        :, ::-1
    ],
    "wine glass": _mirrored((0.5, -1), (0.5, -0.4), (0.35, -0.1), (0.06, 0.1), (0.06, 0.85), (0.45, 1)),
    "moon": np.vstack(
        [_round(1, start=0.45, turn=0.62), (_round(0.85, start=0.5, turn=0.52) + np.array([0.35, 0]))[::-1]]
    ),
    "gear": _round(np.tile([1, 1, 0.7, 0.7], 10), 40),
}


def draw(thing: str | None, random: np.random.Generator) -> Image.Image:
    """A picture of `thing`, or a scribble."""

    def colour(saturation: float, brightness: float) -> tuple[int, ...]:
        return tuple(int(255 * part) for part in colorsys.hsv_to_rgb(random.random(), saturation, brightness))

    side = 2 * SIZE  # Drawn large and then shrunk, for smooth edges.
    picture = Image.new("RGB", (side, side), colour(random.uniform(0, 0.25), 0.97))
    pen = ImageDraw.Draw(picture)
    if thing is None:
        for _ in range(random.integers(2, 9)):
            points = random.uniform(0, side, 2 * random.integers(2, 6)).tolist()
            pen.line(points, colour(0.7, 0.7), width=int(random.integers(2, 30)))
    else:
        tilt = random.normal(0, 0.15)
        turn = np.array([[np.cos(tilt), np.sin(tilt)], [-np.sin(tilt), np.cos(tilt)]])
        points = (OUTLINES[thing] * random.uniform(0.3, 0.42, 2)) @ turn + random.uniform(0.44, 0.56, 2)
        pen.polygon(
            (points * side).ravel().tolist(), colour(random.uniform(0.5, 1), random.uniform(0.5, 0.9))
        )
    return picture.reduce(2)
