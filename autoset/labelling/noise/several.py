"""All the classes that an image shows, where the label model picks only one.

Clicks name some of what an image shows, so a class without a click is unlabelled, not absent. With r the
share of an image's neighbours that were clicked under a class, scaled to be 1 for the class's usual image
(Elkan and Noto, 2008), a class without a click is added from a high r. A click is believed from an r that
rises with the log's share of stray clicks: a second tag is mostly right, and a second query mostly a slip.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from autoset.arrays.kriging import Kriging
from autoset.labelling.noise.label_model import LabelModel
from autoset.labelling.observations import Observations

_UNCLICKED, _LEAST_SHARE = 1.15, 0.4
"""To add a class: the least r, and the least share, which keeps out the look-alikes of a rare class."""
_STRAY, _DOUBT_PER_STRAY = 0.1, 5
"""The r below which a click is stray, and what the share of those is multiplied by."""
_PILOT, _LEAST_USUAL = 6000, 0.15


@dataclass(frozen=True)
class Several:
    sample: Kriging
    clicked: sparse.csr_array
    """(sample, classes), 1 or 0."""
    usual: np.ndarray
    """(classes,): the share of neighbours at which r is 1."""
    doubt: float
    """The r below which a click is not believed."""

    def shown(self, observed: Observations) -> sparse.csr_array:
        """(images, classes), 1 or 0."""
        shares, classes = (
            self.sample.weights(observed.features, leave_out=True) @ self.clicked,
            len(self.usual),
        )
        likeness, clicked = shares * (1 / self.usual), observed.evidence[:, :classes].sign()
        found = clicked * (likeness > self.doubt) if self.doubt else clicked
        found = (found + (likeness > _UNCLICKED) * (shares > _LEAST_SHARE)).sign()
        return found - found * observed.barred[:, :classes]


def fit(model: LabelModel) -> Several:
    features, clicked = model.sample.features, model.sample.evidence[:, : model.classes].sign()
    sample, rows = Kriging(features.mean(0), features), slice(None, None, len(features) // _PILOT + 1)
    own = (sample.weights(features[rows], leave_out=True) @ clicked) * clicked[rows]
    usual = np.maximum(own.sum(axis=0) / np.maximum(clicked[rows].sum(axis=0), 1), _LEAST_USUAL)
    strays = float(clicked[rows].sum() - (own * (1 / usual) > _STRAY).sum()) / max(clicked[rows].sum(), 1)
    return Several(sample, clicked, usual, min(float(_DOUBT_PER_STRAY * strays), _UNCLICKED))
