"""Finding copies of one picture: the same file, or the same picture resized, recompressed or brightened.

A signature is a picture's lowest spatial frequencies. Copies nearly always fall on the same side of every
plane in at least one band of random planes, so only pictures that share such a key need to be compared.
Their pixels then have the last word.
"""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy import fft, ndimage, sparse

from autoset.arrays.geometry import unit

BANDS, _BITS = 6, 24
_SHAPE, _COLOUR = 144, 48
_WINDOW = 12
"""In a crowded bucket, each picture is compared with this many others, which keeps the work linear."""
_AT_ONCE = 50_000
COMPARED_AT, _PART = 96, 4
"""The most pixels across at which two pictures are compared, and those across one part."""
_MOST_LIGHT, _MOST_COLOUR, _LEAST_GAIN = 10, 8, 0.98
"""The first two are differences in a part, out of 255."""
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_FREQUENCIES = np.argsort(np.hypot(*np.indices((32, 32))).ravel(), kind="stable")[1 : _SHAPE + 1]
# Photos fade with frequency. Undoing that lets fine detail tell look-alikes apart.
_BOOST = np.hypot(*np.unravel_index(_FREQUENCIES, (32, 32)))
_PLANES = np.random.default_rng(0).choice([-1, 1], (_SHAPE, BANDS * _BITS)).astype(np.float32)
_PLACES = np.kron(2.0 ** np.arange(_BITS)[:, None], np.eye(BANDS)).astype(np.float32)
"""What each plane's bit is worth in each key. Floats are far faster, and hold both sums exactly."""


def signatures(pictures: Sequence[Image.Image]) -> np.ndarray:
    small = np.array(
        [picture.resize((32, 32), Image.Resampling.BILINEAR) for picture in pictures], np.float32
    )
    shape = fft.dctn(small.mean(3), axes=(1, 2)).reshape(len(small), -1)[:, _FREQUENCIES] * _BOOST
    colour = small.reshape(-1, 4, 8, 4, 8, 3).mean((2, 4)).reshape(len(small), -1) / 2
    return np.hstack([_to_bytes(shape), colour.astype(np.int8)])


def feature_signatures(features: np.ndarray) -> np.ndarray:
    """Without pictures, only embeddings that are all but equal count as copies."""
    projection = np.random.default_rng(0).standard_normal((features.shape[1], _SHAPE + _COLOUR), np.float32)
    projected = features @ projection
    return np.hstack(
        [_to_bytes(projected[:, :_SHAPE]), (projected[:, _SHAPE:] * 40).clip(-127, 127).astype(np.int8)]
    )


def keys(signatures: np.ndarray) -> np.ndarray:
    """A key per picture and band."""
    signs = signatures[:, :_SHAPE].astype(np.float32) @ _PLANES > 0
    return (signs.astype(np.float32) @ _PLACES).astype(int) + (np.arange(BANDS) << _BITS)


def pairs(keys: np.ndarray, signatures: np.ndarray, strict: bool) -> np.ndarray:
    """Pairs of rows that share a key and may be copies. `strict` is for signatures of features."""
    order, found = np.lexsort((*signatures[:, 2::-1].T, keys)), [np.zeros((0, 2), int)]
    for start in range(0, len(order), _AT_ONCE):
        rows = order[start : start + _AT_ONCE + _WINDOW]
        for gap in range(1, _WINDOW + 1):
            together = np.stack([rows[:-gap], rows[gap:]], 1)[keys[rows[gap:]] == keys[rows[:-gap]]]
            equal = (signatures[together[:, 0]] == signatures[together[:, 1]]).all(1)
            # Equal signatures lie side by side, so links between neighbours connect them all.
            others = together[~equal]
            found += [
                together[equal & (gap == 1)],
                others[_are_close(signatures[others[:, 0]], signatures[others[:, 1]], strict)],
            ]
    return np.concatenate(found)


def _are_close(a: np.ndarray, b: np.ndarray, strict: bool) -> np.ndarray:
    shift = (a[:, _SHAPE:].astype(np.float32) - b[:, _SHAPE:]).reshape(-1, _COLOUR // 3, 3)
    tint = np.abs(shift - shift.mean(2, keepdims=True)).max((1, 2), initial=0)
    shapes = np.einsum("ij,ij->i", *(unit(each[:, :_SHAPE].astype(np.float32)) for each in (a, b)))
    return (
        (shapes >= (0.999 if strict else 0.99)) & (tint <= 4) & (np.abs(shift).max((1, 2), initial=0) <= 24)
    )


def are_same(first: Image.Image, second: Image.Image) -> bool:
    """Whether no small part differs by more than resizing, compression and one change of brightness explain.

    A signature cannot tell this: two ties on white have the same outline, and that is most of it.
    """
    side = int(np.clip(min(*first.size, *second.size) // 2, 4 * _PART, COMPARED_AT))
    scaled = (
        np.asarray(p.resize((side, side), Image.Resampling.BILINEAR), np.float32) for p in (first, second)
    )
    darker, lighter = sorted(scaled, key=np.mean)
    unclipped = (lighter < 250) & (darker > 5)
    if unclipped.sum() > side and darker[unclipped].std() > 1:
        gain, offset = np.polyfit(darker[unclipped], lighter[unclipped], 1)
        # Brightening would not make the dark parts lighter at the cost of the light ones.
        darker = darker if gain < _LEAST_GAIN else np.clip(gain * darker + offset, 0, 255)
    light = (darker - lighter) @ _LUMA
    # Compression smears colour across edges. Over a wider part that cancels out, and another dye does not.
    colour = ndimage.uniform_filter(darker - lighter - light[..., None], (2 * _PART, 2 * _PART, 1))
    return bool(
        ndimage.uniform_filter(np.abs(light), _PART).max() <= _MOST_LIGHT
        and np.abs(colour).max() <= _MOST_COLOUR
    )


def originals(links: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` pictures, the first one that `links` connect it to."""
    graph = sparse.coo_array((np.ones(len(links), bool), links.T), (count, count))
    groups = sparse.csgraph.connected_components(graph, directed=False)[1]
    return np.unique(groups, return_index=True)[1][groups]


def _to_bytes(vectors: np.ndarray) -> np.ndarray:
    largest = np.maximum(np.abs(vectors).max(1, keepdims=True), 1e-3)
    return (vectors * 127 / largest).round().astype(np.int8)
