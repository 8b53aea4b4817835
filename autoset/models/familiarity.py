"""Learning to tell photos of a classifier's classes from all others."""

import torch
from torch import Tensor

from autoset.models.examples import Examples
from autoset.models.final import Familiarity, near
from autoset.models.head import whitener

EXEMPLARS, PER_CLASS, REJECTS = 4096, 8, 2048
"""The most that are kept, which bounds a run's size and a photo's cost. Many classes get a few each."""
_FEW = 5


def fit(train: Examples, validation: Examples, rejects: Tensor, refused: float) -> Familiarity:
    """It refuses about the share `refused` of known photos, such as `validation`, but no whole class."""
    classes = len(train.counts())
    space = Familiarity(*whitener(train, classes), None, None, torch.zeros(()), torch.zeros(()))
    known = train.at_most(max(EXEMPLARS, PER_CLASS * classes)).features
    uncut = space._replace(known=space.place(known), rejects=space.place(rejects))
    if len(rejects):  # As near as a usual known photo is to them.
        uncut = uncut._replace(floor=near(space.place(validation.features[:1024]), uncut.rejects).median())
    margins = torch.cat([uncut.margin(part) for part in validation.features.split(1024)])
    # The fewer images there are, the less their worst says about the next photo, so the lower the cut.
    doubt = margins.std(correction=0) * (len(margins) ** -0.5 + _FEW / len(margins))
    # A class may be too small a part of them to move the quantile.
    best = margins.new_zeros(classes).scatter_reduce(
        0, validation.labels, margins, "amax", include_self=False
    )
    bounds = best[validation.labels][validation.counts()[validation.labels] > 1]
    cut = torch.cat([margins.quantile(refused, interpolation="lower")[None], bounds]).min()
    return uncut._replace(cut=cut - doubt)
