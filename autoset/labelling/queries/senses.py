"""Names that are clicked for two unlike things, as "mustang" is for a horse and for a car."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from autoset.arrays import matrices
from autoset.arrays.geometry import unit

_FEWEST, _LEAST_SHARE, _MOST = 4, 0.12, 400
"""Images of a sense, its share of a class's images, and the most of those to look at."""
_UNLIKE, _COHERENT, _SAME = 0.3, 0.5, 0.75
"""Mean cosines, as shares of that within a sense: to the other sense, within it, and to another class."""
_SHOWN = 6

type Ask = Callable[[np.ndarray, Sequence[str]], np.ndarray]
"""From rows of the sample and texts to a vision-language model's (rows, texts) cosines, or NaN."""


@dataclass(frozen=True)
class Senses:
    """A row for each of S classes with two senses. Features have D dimensions."""

    classes: np.ndarray
    centres: np.ndarray
    """(S, 2, D) unit vectors."""
    examples: np.ndarray
    """(S, 2, SHOWN) rows of the sample, the most typical first."""
    meant: np.ndarray
    """(S,): 0 or 1, or -1 if nothing says which sense the user means."""

    def unmeant(self, features: np.ndarray, classes: int) -> sparse.csr_array:
        """(images, classes): 1 where an image is nearer to the sense that is not meant."""
        known = np.flatnonzero(self.meant >= 0)
        towards = self.centres[known, 1 - self.meant[known]] - self.centres[known, self.meant[known]]
        rows, which = np.nonzero(features @ towards.T > 0)
        ones = np.ones(len(rows), np.float32)
        return sparse.csr_array((ones, (rows, self.classes[known][which])), (len(features), classes))

    def settled_by_marks(self, features: np.ndarray, right: np.ndarray, wrong: sparse.csr_array) -> Senses:
        """Marks settle a class if several are against one sense, and none is for it."""
        meant = self.meant.copy()
        for n, label in enumerate(self.classes):
            sense = (features @ self.centres[n].T).argmax(1)
            liked = np.bincount(sense[right == label], minlength=2)
            refused = (np.bincount(sense, wrong[:, label].toarray(), 2) >= _FEWEST) & (liked == 0)
            if refused.sum() == 1 and liked.any():
                meant[n] = liked.argmax()
        return replace(self, meant=meant)

    def settled_by_descriptions(self, descriptions: Sequence[str | None], ask: Ask, count: int) -> Senses:
        """A description settles a class if one sense fits it hardly better than any of `count` images do."""
        open_ = [n for n, label in enumerate(self.classes) if descriptions[label] and self.meant[n] < 0]
        if not open_:
            return self
        anything = np.arange(count)[:: count // (4 * _SHOWN) + 1]
        texts = [descriptions[self.classes[n]] or "" for n in open_]
        cosines = ask(np.append(self.examples[open_], anything), texts)
        meant, usual = self.meant.copy(), np.ma.median(np.ma.masked_invalid(cosines[-len(anything) :]), 0)
        for place, n in enumerate(open_):
            own = cosines[2 * _SHOWN * place :][: 2 * _SHOWN, place].reshape(2, _SHOWN)
            fit = np.median(own, axis=1) - usual[place]
            if own[fit.argmax()].min() > own[fit.argmin()].max() and fit.min() < fit.max() / 2:
                meant[n] = fit.argmax()
        return replace(self, meant=meant)


def find(features: np.ndarray, clicked: np.ndarray, classes: int) -> Senses:
    """`clicked` is each image's most clicked class, or -1."""
    some = features[:: len(features) // _MOST + 1]
    unrelated = np.quantile(some @ some.T, 0.1)
    members = [rows[:_MOST] for rows in matrices.groups(clicked, classes)]
    means = np.stack([features[rows].sum(0) / max(len(rows), 1) for rows in members])
    found = []
    for label, rows in enumerate(members):
        if len(rows) < 2 * _FEWEST:
            continue
        second = _split(features[rows])
        groups = rows[~second], rows[second]
        if (smaller := min(map(len, groups))) < max(_FEWEST, _LEAST_SHARE * len(rows)):
            continue
        centres, sizes = np.stack([features[g].mean(0) for g in groups]), np.array([*map(len, groups)])
        # The mean cosine between two images of a group, which leaves out each image with itself.
        within = (sizes * np.square(centres).sum(1) - 1) / (sizes - 1) - unrelated
        between = centres[0] @ centres[1] - unrelated
        # Stray clicks have no look in common, or have that of another class.
        elsewhere = (
            np.delete(means @ centres[sizes.tolist().index(smaller)], label).max(initial=-1) - unrelated
        )
        is_own_thing = within.min() > _COHERENT * within.max() and elsewhere < _SAME * within.min()
        if is_own_thing and between < _UNLIKE * within.min():
            typical = [g[np.argsort(-features[g] @ c)] for g, c in zip(groups, centres, strict=True)]
            found.append((label, unit(centres), [np.resize(g, _SHOWN) for g in typical]))
    shapes = (), (2, features.shape[1]), (2, _SHOWN)
    labels, centres, examples = (
        np.array([f[n] for f in found]).reshape(-1, *s) for n, s in enumerate(shapes)
    )
    return Senses(
        labels.astype(int), centres.astype(np.float32), examples.astype(int), np.full(len(found), -1)
    )


def _split(points: np.ndarray) -> np.ndarray:
    """Two-means, from the sign of the first principal component."""
    centred = points - points.mean(0)
    side = centred @ centred[np.square(centred).sum(1).argmax()]
    for _ in range(8):
        side = centred @ unit(centred.T @ side)
    second = side > 0
    for _ in range(5):
        second = points @ (unit(points[second].sum(0)) - unit(points[~second].sum(0))) > 0
    return second
