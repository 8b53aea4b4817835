"""All the classes that an image shows, where the label model picks only one.

Clicks name some of what an image shows, so a class without a click is unlabelled, not absent. With r the
share of an image's neighbours that were clicked under a class, scaled to be 1 for the class's usual image
(Elkan and Noto, 2008), a click is believed from a low r, and a class without one is added from a high r.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from autoset.arrays.kriging import Kriging
from autoset.arrays.matrices import scale_rows
from autoset.labelling.noise.click_model import BENEFIT
from autoset.labelling.noise.label_model import LabelModel
from autoset.labelling.observations import Observations

_CLICKED, _UNCLICKED = 0.5, 1.15
_PILOT, _LEAST_USUAL = 6000, 0.15


@dataclass(frozen=True)
class Several:
    sample: Kriging
    clicked: sparse.csr_array
    """(sample, classes), scaled so that kernel ridge gives r."""
    doubt: float
    """The r below which a click is not believed."""

    def shown(self, observed: Observations) -> sparse.csr_array:
        """(images, classes), 1 or 0."""
        likeness, classes = (
            self.sample.weights(observed.features, leave_out=True) @ self.clicked,
            slice(self.clicked.shape[1]),
        )
        clicked = observed.evidence[:, classes].sign()
        found = clicked * (likeness > self.doubt) if self.doubt else clicked
        found = (found + (likeness > _UNCLICKED)).sign()
        return found - found * observed.barred[:, classes]


def fit(model: LabelModel) -> Several:
    features, clicked = model.sample.features, model.sample.evidence[:, : model.classes].sign()
    sample, rows = Kriging(features.mean(0), features), slice(None, None, len(features) // _PILOT + 1)
    own = (sample.weights(features[rows], leave_out=True) @ clicked) * clicked[rows]
    usual = np.maximum(own.sum(axis=0) / np.maximum(clicked[rows].sum(axis=0), 1), _LEAST_USUAL)
    # Where clicks and looks nearly always agree, as with tags, every click is believed.
    doubt = 0.0 if model.clicks.benefit > BENEFIT / 2 else _CLICKED
    return Several(sample, scale_rows(clicked.T.tocsr(), usual).T.tocsr(), doubt)
