"""Precision as measured by the report's random audit sample."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from scipy.stats import binomtest

from autoset import storage
from autoset.errors import UserError
from autoset.inputs import marks

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Audit:
    right: int
    count: int
    precision: float
    low: float
    high: float
    """Wilson's 95% interval, as the report shows it."""


def score(source: storage.AnyPath, classes: Sequence[str]) -> Audit:
    """Other marks do not count: people pick out the mistakes."""
    audited = [mark for mark in marks.read(source, classes) if mark.audit]
    if not audited:
        raise UserError(
            f"{source} has no marks of an audit. Mark the audit sample in report.html. "
            "For a random sample of your own, add a column `audit` that says true."
        )
    if skipped := sum(mark.skipped for mark in audited):
        log.warning("The audit skipped %d of its images. Leaving out hard ones biases it.", skipped)
    result = binomtest(sum(mark.right for mark in audited), len(audited))
    return Audit(result.k, result.n, *map(float, (result.statistic, *result.proportion_ci(method="wilson"))))
