"""Whether a run's semantics tell the validation classes apart at all."""

import logging
from collections.abc import Sequence

from torch import Tensor

from autoset.models.examples import Examples

NEVER = -1e4
"""An offset that no unseen class overcomes."""

log = logging.getLogger(__name__)


def is_all_luck(scored: Sequence[tuple[Tensor, Examples, int]]) -> bool:
    """From each fold's scores, test images and number of seen classes. It warns if the answer is yes.

    A class's images are right or wrong together, so the sample is the n classes that played unseen. With
    chance p, their accuracy must pass p + 2 √(p (1 - p) / n). A handful of classes could never show
    that, so a third of the way from p to 1 is enough too.
    """
    shares = []
    for scores, test, seen in scored:
        right = scores[:, seen:].argmax(1) + seen == test.labels
        shares += [float(right[test.labels == n].float().mean()) for n in test.labels.unique() if n >= seen]
    scores, _, seen = scored[0]
    accuracy, chance = sum(shares) / len(shares), 1 / (scores.shape[1] - seen)
    lead = min(2 * (chance * (1 - chance) / len(shares)) ** 0.5, (1 - chance) / 3)
    # With one class a fold there was no choice to make, and so nothing is known.
    if chance == 1 or accuracy >= chance + lead:
        return False
    log.warning(
        "The semantics do not tell validation classes apart: %.0f%% right, where guessing gets %.0f%%. "
        "Give names, descriptions or attributes that say what the classes look like.",
        100 * accuracy,
        100 * chance,
    )
    return True
