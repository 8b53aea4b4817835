"""What happened to each class's images, summed a batch at a time, and which classes need attention."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from autoset.dataset.format import ClassRecord
from autoset.dataset.summary import BuildResult

_ENOUGH = 5
"""Fewer images than this make no pattern."""


class Tallies:
    """Each is a count of images, by class name and then by what the attribute says."""

    def __init__(self) -> None:
        self.dropped: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.rivals: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.confused: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """Relabelled from either class to the other, or dropped as undecided between them."""

    def add(self, table: pa.Table, names: list[str]) -> None:
        """Count a batch of decisions, which have `subject` and `outcome`."""
        keys = ["subject", "outcome", "reason", "clicked", "other"]
        listed = table.select(keys).filter((pc.field("subject") >= 0) & (pc.field("outcome") != "clicked"))
        counted, classes = listed.group_by(keys).aggregate([([], "count_all")]), set(names)
        rows = zip(*counted.select([*keys, "count_all"]).to_pydict().values(), strict=True)
        for subject, outcome, reason, clicked, other, count in rows:
            name = names[subject]
            if reason:
                self.dropped[name][reason] += count
            if reason == "rival":
                self.rivals[name][other] += count
            second = {"relabelled": clicked, "two_classes": other, "low_confidence": other}.get(outcome)
            if second in classes and second != name:
                self.confused[name][second] += count
                self.confused[second][name] += count

    def pairs(self) -> list[tuple[tuple[str, str], int]]:
        """The pairs of classes that were confused, most often first."""
        both_ways = ((a, b, count) for a, others in self.confused.items() for b, count in others.items())
        return ranked(Counter({(a, b): count for a, b, count in both_ways if a < b}))

    def concerns(self, result: BuildResult) -> dict[str, list[str]]:
        """Why a class needs attention. The classes with the most concerns come first."""
        thin = set(result.thin)
        found = {entry.name: list(self._concerns(entry, thin)) for entry in result.record.classes}
        order = sorted(found, key=lambda name: (-len(found[name]), result.sizes[name]))
        return {name: found[name] for name in order if found[name]}

    def _concerns(self, entry: ClassRecord, thin: set[str]) -> Iterator[str]:
        name, kept, precision = entry.name, entry.kept, entry.estimated_precision
        lost = self.dropped[name].total() - self.dropped[name]["over_cap"]
        if not kept:
            yield "No images kept" if lost else "No images found: try adding synonyms"
        elif name in thin:
            yield f"Only {kept:,} kept"
        if entry.is_ambiguous:
            yield "Clicked for two unlike things: describe the one you mean, or mark a few"
        if precision is not None and precision < 0.9:
            yield f"Estimated precision is {precision:.0%}"
        if kept and lost >= max(_ENOUGH, kept + self.dropped[name]["over_cap"]):
            yield f"{lost:,} dropped against {kept:,} kept"
        for other, count in ranked(self.confused[name])[:1]:
            if count >= max(_ENOUGH, kept / 5):
                yield f"Often confused with {other}"


def ranked(counts: Counter) -> list:
    """Like `most_common`, with ties in an order that does not depend on the shards."""
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))
