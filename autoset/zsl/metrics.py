"""The measures of generalised zero-shot learning (Xian et al., 2017; Chao et al., 2016)."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from autoset.models.examples import Examples

CURVE_POINTS = 200


def harmonic(u: np.ndarray, s: np.ndarray) -> np.ndarray:
    return 2 * u * s / np.maximum(u + s, 1e-12)


@dataclass(frozen=True)
class Outcomes:
    """For each test image, all that the measures need at any offset between seen and unseen scores."""

    margins: np.ndarray
    """The best seen score minus the best unseen one. The image is called seen if this beats the offset."""
    unseen: np.ndarray
    """Whether the image's class is unseen."""
    right: np.ndarray
    """Whether its class is the best within its own group."""
    weights: np.ndarray
    """Such that classes count equally."""

    @classmethod
    def of(cls, scores: Tensor, test: Examples, seen: int) -> Outcomes:
        best_seen, best_unseen = scores[:, :seen].max(1), scores[:, seen:].max(1)
        right = (best_seen.indices == test.labels) | (best_unseen.indices + seen == test.labels)
        margins = (best_seen.values - best_unseen.values).double()
        return cls(
            *(part.cpu().numpy() for part in (margins, test.labels >= seen, right, test.weights(seen)))
        )

    @classmethod
    def pooled(cls, folds: list[Outcomes]) -> Outcomes:
        return cls(*map(np.concatenate, zip(*(vars(fold).values() for fold in folds), strict=True)))

    def accuracies(self, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """u and s, in percent, at each offset."""
        u = self._share_below(offsets, self.unseen, self.right)
        lost = self._share_below(np.append(offsets, np.inf), ~self.unseen, self.right)
        return 100 * u, 100 * (lost[-1] - lost[:-1])

    def best_offset(self, most_lost: float = 100) -> float:
        """The middle of the offsets whose H is near the best, which is steadier than the peak itself.

        It is lowered until it costs the seen classes at most `most_lost` points of accuracy.
        """
        margins = np.sort(self.margins)
        offsets = (margins + np.append(margins[1:], margins[-1] + 1)) / 2
        u, s = self.accuracies(offsets)
        h = harmonic(u, s)
        good = offsets[h >= 0.99 * h.max()]
        (whole,) = self.accuracies(np.array([-np.inf]))[1]
        return float(min(good[len(good) // 2], offsets[whole - s <= most_lost].max(initial=margins[0] - 1)))

    def curve(self) -> dict[str, list[float]]:
        """Points from calling every image seen to calling every image unseen."""
        offsets = np.append(-np.inf, np.quantile(self.margins, np.linspace(0, 1, CURVE_POINTS - 1)))
        u, s = self.accuracies(offsets)
        return {"u": u.round(2).tolist(), "s": s.round(2).tolist()}

    def measures(self, offset: float) -> dict[str, float | None]:
        """In percent. One that needs a group without test images is None."""
        u, s = self.accuracies(np.array([offset]))
        offsets = np.append(-np.inf, np.unique(self.margins))
        all_u, all_s = self.accuracies(offsets)
        caught, lost = (self._share_below(offsets, group, True) for group in (self.unseen, ~self.unseen))
        has_unseen, has_seen = self.unseen.any(), not self.unseen.all()
        both = has_unseen and has_seen
        figures = {
            "u": (u[0], has_unseen),
            "s": (s[0], has_seen),
            "H": (harmonic(u, s)[0], both),
            "zsl_accuracy": (all_u[-1], has_unseen),
            "seen_accuracy": (all_s[0], has_seen),
            "ausuc": (np.trapezoid(all_s, all_u) / 100, both),
            "auroc": (100 * np.trapezoid(caught, lost), both),
        }
        return {name: round(float(value), 2) if known else None for name, (value, known) in figures.items()}

    def _share_below(self, offsets: np.ndarray, group: np.ndarray, counted: np.ndarray | bool) -> np.ndarray:
        """The share of `group` that is `counted` and called unseen, at each offset."""
        order = self.margins.argsort()
        weights = self.weights * group
        shares = np.append(0, (weights * counted)[order].cumsum()) / (weights.sum() or 1)
        return shares[np.searchsorted(self.margins[order], offsets, "right")]
