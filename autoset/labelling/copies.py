"""Finding copies of one picture: the same file, or the same picture resized, recompressed or brightened.

A signature is a picture's lowest spatial frequencies. Copies nearly always fall on the same side of every
plane in at least one band of random planes, so only pictures that share such a key need to be compared.
"""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy import fft, sparse

from autoset.arrays.geometry import unit

BANDS, _BITS = 6, 24
_SHAPE, _COLOUR = 144, 48
_WINDOW = 12
"""In a crowded bucket, each picture is compared with this many others, which keeps the work linear."""
_FREQUENCIES = np.argsort(np.hypot(*np.indices((32, 32))).ravel(), kind="stable")[1 : _SHAPE + 1]
# Photos fade with frequency. Undoing that lets fine detail tell look-alikes apart.
_BOOST = np.hypot(*np.unravel_index(_FREQUENCIES, (32, 32)))
_PLANES = np.random.default_rng(0).choice([-1, 1], (_SHAPE, BANDS * _BITS))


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
    signs = (signatures[:, :_SHAPE].astype(np.int32) @ _PLANES > 0).reshape(len(signatures), _BITS, BANDS)
    return (signs << np.arange(_BITS)[:, None]).sum(1) + (np.arange(BANDS) << _BITS)


def pairs(keys: np.ndarray, signatures: np.ndarray, strict: bool) -> np.ndarray:
    """Pairs of rows that share a key and are copies. `strict` is for signatures of features."""
    shape, colour = unit(signatures[:, :_SHAPE].astype(np.float32)), signatures[:, _SHAPE:].astype(np.float32)
    order, found = np.lexsort((*signatures[:, 2::-1].T, keys)), [np.zeros((0, 2), int)]
    for gap in range(1, _WINDOW + 1):
        together = keys[order[gap:]] == keys[order[:-gap]]
        a, b = order[:-gap][together], order[gap:][together]
        shift = (colour[a] - colour[b]).reshape(-1, _COLOUR // 3, 3)
        tint = np.abs(shift - shift.mean(2, keepdims=True)).max((1, 2), initial=0)
        same = np.einsum("ij,ij->i", shape[a], shape[b]) >= (0.999 if strict else 0.99)
        same &= (tint <= 4) & (np.abs(shift).max((1, 2), initial=0) <= 24)
        same |= (signatures[a] == signatures[b]).all(1)
        found.append(np.stack([a[same], b[same]], 1))
    return np.concatenate(found)


def originals(links: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` pictures, the first one that `links` connect it to."""
    graph = sparse.coo_array((np.ones(len(links), bool), links.T), (count, count))
    groups = sparse.csgraph.connected_components(graph, directed=False)[1]
    return np.unique(groups, return_index=True)[1][groups]


def _to_bytes(vectors: np.ndarray) -> np.ndarray:
    largest = np.maximum(np.abs(vectors).max(1, keepdims=True), 1e-3)
    return (vectors * 127 / largest).round().astype(np.int8)
