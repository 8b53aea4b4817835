"""Twins: edited copies and near-identical shots. They are all kept, but must share a split.

The backbone's features give each picture a few candidates. A sketch, which is a tiny grey picture without
its margins, confirms one even if it was mirrored, cropped, padded or watermarked.
"""

import numpy as np
from PIL import Image
from scipy.cluster.hierarchy import DisjointSet

from autoset.arrays import geometry

SIDE, _VIEW, _WORKING_SIDE = 24, 12, 96
_FLAT = 20
"""The most that grey levels differ along a line of margin."""
_CANDIDATES, _LARGEST = 6, 8
"""The second bounds a family, so that a class of look-alikes does not become one."""
_ALIKE, _STANDS_OUT = 0.86, 0.45
"""The least correlation of two sketches, and the most distance as a share of that to the last candidate."""
_CROPS = 0.04, 0.08
_BLOCK = 2000


def sketch(picture: Image.Image) -> bytes:
    grey = picture.convert("L").resize((_WORKING_SIDE, _WORKING_SIDE), Image.Resampling.BILINEAR)
    pixels = np.asarray(grey)
    for _ in range(4):  # Rows and columns twice, as there may be a frame around a white background.
        busy = np.flatnonzero(np.ptp(pixels, axis=1) > _FLAT)
        pixels = (pixels[busy[0] : busy[-1] + 1] if len(busy) > _VIEW // 2 else pixels).T
    return Image.fromarray(pixels).resize((SIDE, SIDE), Image.Resampling.BILINEAR).tobytes()


def links(features: np.ndarray, sketches: np.ndarray) -> np.ndarray:
    """(links, 2) rows, from (N, D) unit `features` and (N, SIDE, SIDE) `sketches`, which may be blank."""
    cosines, near = geometry.nearest(geometry.index(features), features, _CANDIDATES + 1)
    rows = np.broadcast_to(np.arange(len(near))[:, None], near.shape)
    is_other = (near != rows) & (near >= 0)
    stands_out = (1 - cosines <= _STANDS_OUT * (1 - cosines[:, -1:])) & (near[:, -1:] >= 0)
    blocks = range(0, len(near), _BLOCK) if sketches.any() else ()
    alike = np.zeros_like(cosines)
    for block in (slice(start, start + _BLOCK) for start in blocks):
        alike[block] = _correlations(sketches[block], sketches[near[block]])
    scores = np.where(is_other, alike + cosines, -np.inf)
    chosen = is_other & (stands_out | ((alike >= _ALIKE) & (scores == scores.max(1, keepdims=True))))
    families, found = DisjointSet(), []
    for a, b in np.c_[rows[chosen], near[chosen]][np.argsort(-scores[chosen], kind="stable")].tolist():
        families.add(a)
        families.add(b)
        if families.subset_size(a) + families.subset_size(b) <= _LARGEST and families.merge(a, b):
            found.append((a, b))
    return np.array(found, int).reshape(-1, 2)


def _correlations(own: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(N, K): the best over mirroring, and over cropping either one. `others` is (N, K, SIDE, SIDE)."""
    crops = [(0.0, 0.0), *((crop, 0.0) for crop in _CROPS), *((0.0, crop) for crop in _CROPS)]
    theirs = {crop: _view(others, crop) for crop in (0.0, *_CROPS)}
    found = [
        np.einsum("nd,nkd->nk", _view(each, first), theirs[second])
        for each in (own, own[..., ::-1])
        for first, second in crops
    ]
    return np.max(found, axis=0)


def _view(sketches: np.ndarray, crop: float) -> np.ndarray:
    """The middle of each sketch, with `crop` of it taken off every side, as a centred unit vector."""
    centres = (crop + (1 - 2 * crop) * (np.arange(_VIEW) + 0.5) / _VIEW) * SIDE - 0.5
    weights = np.maximum(1 - np.abs(np.arange(SIDE) - centres[:, None]) / 2, 0).astype(np.float32)
    weights /= weights.sum(1, keepdims=True)
    views = (weights @ sketches.astype(np.float32) @ weights.T).reshape(*sketches.shape[:-2], -1)
    return geometry.unit((views - views.mean(-1, keepdims=True)).round(2))
