"""Twins: edited copies and near-identical shots. They are all kept, but must share a split.

The backbone's features give each picture its candidates. A twin is much nearer than the others, either by
those features or by a sketch: a tiny grey picture without its margins, which may be mirrored or cropped.
Nearness is always relative, because on a white background every shirt is near every other.
"""

import numpy as np
from PIL import Image
from scipy.cluster.hierarchy import DisjointSet

from autoset.arrays import geometry

SIDE, _VIEW, _WORKING_SIDE = 24, 12, 96
_FLAT = 20
"""The most that grey levels differ along a line of margin."""
_CANDIDATES, _USUAL_FEATURES, _USUAL_SKETCH = 32, 6, 4
"""The last two are the ranks of the candidate whose distance counts as 1."""
_MOST_GROUPS, _MOST_MOVED = 8, 50
"""A family has at most this many groups, and two larger than the second are not joined. Otherwise a class
of look-alikes would become one family, and fall in one split."""
_ALIKE, _SKETCH_WEIGHT = 0.86, 1.5
"""The least correlation at which sketches count, and what their distance is multiplied by."""
_SURE, _LIKELY, _NEAREST = 0.3, 0.4, 0.75
"""The most distance for a link that is beyond doubt, for any link, and for one to the nearest by features."""
_CROPS = 0.0, 0.04, 0.08
_BLOCK, _NOISE = 500, 1e-3


def sketch(picture: Image.Image) -> bytes:
    grey = picture.convert("L").resize((_WORKING_SIDE, _WORKING_SIDE), Image.Resampling.BILINEAR)
    pixels = np.asarray(grey)
    for _ in range(4):  # Rows and columns twice, as there may be a frame around a white background.
        busy = np.flatnonzero(np.ptp(pixels, axis=1) > _FLAT)
        pixels = (pixels[busy[0] : busy[-1] + 1] if len(busy) > _VIEW // 2 else pixels).T
    return Image.fromarray(pixels).resize((SIDE, SIDE), Image.Resampling.BILINEAR).tobytes()


def links(features: np.ndarray, sketches: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(links, 2) rows, the closest first, and whether each is beyond doubt.

    `features` are (N, D) unit vectors, and `sketches` (N, SIDE, SIDE), perhaps blank. `groups` numbers the
    images that already share a split. One on its own is a group too.
    """
    has_sketches = sketches.any()
    candidates = _CANDIDATES if has_sketches else _MOST_GROUPS  # Only a sketch can pick out a far one.
    cosines, near = geometry.nearest(geometry.index(features), features, candidates + 1)
    rows = np.broadcast_to(np.arange(len(near))[:, None], near.shape)
    is_other = (near != rows) & (near >= 0)
    alike = _correlations(sketches, near) if has_sketches else np.zeros_like(cosines)
    by_sketch = _SKETCH_WEIGHT * _relative(np.where(is_other, 1 - alike, np.inf), _USUAL_SKETCH)
    by_features = _relative(np.where(is_other, 1 - cosines, np.inf), _USUAL_FEATURES)
    distances = np.minimum(by_features, np.where(alike >= _ALIKE, by_sketch, np.inf))
    chosen = (distances <= _LIKELY) | (by_features <= by_features.min(1, keepdims=True).clip(0, _NEAREST))
    order = np.argsort(distances[chosen], kind="stable")
    pairs = np.c_[rows[chosen], near[chosen]][order]
    joined = _bounded(groups[pairs], np.bincount(groups))
    return pairs[joined], distances[chosen][order][joined] <= _SURE


def _relative(distances: np.ndarray, rank: int) -> np.ndarray:
    """As shares of each row's `rank`th smallest. Infinite if the row has fewer."""
    usual = np.partition(distances, rank - 1, axis=1)[:, rank - 1, None].clip(_NOISE)
    return np.divide(distances, usual, out=np.full_like(distances, np.inf), where=np.isfinite(usual))


def _bounded(pairs: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Which `pairs` of groups to join, taking them in order. `sizes` counts each group's images."""
    families, joined = DisjointSet(pairs.ravel().tolist()), np.zeros(len(pairs), bool)
    for row, pair in enumerate(pairs.tolist()):
        first, second = map(families.__getitem__, pair)
        has_room = families.subset_size(first) + families.subset_size(second) <= _MOST_GROUPS
        if has_room and min(sizes[first], sizes[second]) <= _MOST_MOVED and families.merge(first, second):
            sizes[families[first]], joined[row] = sizes[first] + sizes[second], True
    return joined


def _correlations(sketches: np.ndarray, near: np.ndarray) -> np.ndarray:
    """Between each sketch and its row of `near`: the best over mirroring, and over cropping either."""
    blocks = [slice(start, start + _BLOCK) for start in range(0, len(near), _BLOCK)]
    views = np.concatenate([np.stack([_view(sketches[b], crop) for crop in _CROPS], 1) for b in blocks])
    found = []
    for block in blocks:
        own, theirs = views[block], views[near[block]]  # (n, crops, pixels) and (n, K, crops, pixels)
        mirrored = own.reshape(-1, _VIEW)[:, ::-1].reshape(own.shape)
        both = np.concatenate([own, mirrored], 1)
        found.append(np.einsum("nap,nkbp->nkab", both, theirs, optimize=True).max((2, 3)))
    return np.concatenate(found)


def _view(sketches: np.ndarray, crop: float) -> np.ndarray:
    """The middle of each sketch, with `crop` of it taken off every side, as a centred unit vector."""
    centres = (crop + (1 - 2 * crop) * (np.arange(_VIEW) + 0.5) / _VIEW) * SIDE - 0.5
    weights = np.maximum(1 - np.abs(np.arange(SIDE) - centres[:, None]) / 2, 0).astype(np.float32)
    weights /= weights.sum(1, keepdims=True)
    views = (weights @ sketches.astype(np.float32) @ weights.T).reshape(*sketches.shape[:-2], -1)
    return geometry.unit((views - views.mean(-1, keepdims=True)).round(2))
