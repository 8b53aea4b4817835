"""What a build returns, and the summary that the command prints."""

import statistics
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from autoset.dataset.changes import describe
from autoset.dataset.format import BuildRecord


@dataclass(frozen=True)
class BuildResult:
    out: str
    """The dataset's folder."""
    record: BuildRecord = field(repr=False)

    @property
    def run(self) -> dict[str, Any]:
        """All of run.json."""
        return self.record.model_dump(mode="json")

    @property
    def kept(self) -> int:
        return self.record.counts.kept

    @property
    def dropped(self) -> Mapping[str, int]:
        """Images by the reason for which they were dropped."""
        return self.record.counts.dropped

    @property
    def sizes(self) -> Mapping[str, int]:
        """Kept images by class."""
        return {entry.name: entry.kept for entry in self.record.classes}

    @property
    def estimated_precision(self) -> float | None:
        """A cautious estimate of the share of right labels. None without any, or by the paper's rule."""
        return self.record.estimated_precision

    @property
    def empty(self) -> list[str]:
        return [name for name, size in self.sizes.items() if not size]

    @property
    def thin(self) -> list[str]:
        """Classes with fewer than five images, or under a fifth of the usual number."""
        enough = max(5, statistics.median(self.sizes.values()) / 5)
        return [name for name, size in self.sizes.items() if 0 < size < enough]

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        counts, classes = self.record.counts, f"{len(self.sizes) - len(self.empty):,} of {len(self.sizes):,}"
        yield f"Kept {self.kept:,} of {counts.images:,} images, in {classes} classes."
        yield from _table(counts.kept_by_origin)
        if self.dropped:
            yield f"Dropped {sum(self.dropped.values()):,}."
            yield from _table(self.dropped)
        if unreadable := counts.unreadable_rows:
            where = f"{self.record.stages['log']}, in the work folder"
            yield f"Skipped {sum(unreadable.values()):,} unreadable log rows, which are kept in {where}."
            yield from _table(unreadable)
        if others := counts.other_events:
            yield f"Left out {sum(others.values()):,} events that are neither clicks nor impressions."
            yield from _table(dict(islice(others.items(), 6)))
        if counts.marks_unmatched:
            yield f"Marks for images that are not in the log: {counts.marks_unmatched:,}."
        ambiguous = [entry.name for entry in self.record.classes if entry.is_ambiguous]
        concerns = {
            "Clicked for two unlike things": ambiguous,
            "Thin classes": self.thin,
            "Empty classes": self.empty,
        }
        for title, names in concerns.items():
            if names:
                yield f"{title}: {', '.join(names[:12])}" + (
                    f" and {len(names) - 12:,} more." if names[12:] else "."
                )
        if self.record.changes is not None:
            yield f"Since the last build: {describe(self.record.changes)}"
        if self.estimated_precision is not None:
            yield f"Estimated precision: {self.record.precision_range}."
        yield f"The dataset is in {self.out}."


def _table(counts: Mapping[str, int]) -> Iterator[str]:
    return (f"{count:>12,}  {name}" for name, count in counts.items())
