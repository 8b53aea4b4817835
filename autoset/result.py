"""What a build returns, and the summary that the command prints."""

import statistics
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class BuildResult:
    out: str
    """The dataset's folder."""
    kept: int
    dropped: Mapping[str, int]
    """Images by the reason for which they were dropped."""
    sizes: Mapping[str, int]
    """Kept images by class."""
    estimated_precision: float | None
    """The share of labels expected to be right. None if none was kept, by the paper's rule, or on a tower."""
    run: Mapping[str, Any] = field(repr=False)
    """All of run.json."""

    @classmethod
    def of(cls, out: str, run: Mapping[str, Any]) -> BuildResult:
        sizes = {entry["name"]: entry["kept"] for entry in run["classes"]}
        return cls(
            out, run["counts"]["kept"], run["counts"]["dropped"], sizes, run["estimated_precision"], run
        )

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
        counts, classes = self.run["counts"], f"{len(self.sizes) - len(self.empty):,} of {len(self.sizes):,}"
        yield f"Kept {self.kept:,} of {counts['images']:,} images, in {classes} classes."
        yield from _table(counts["kept_by_origin"])
        if self.dropped:
            yield f"Dropped {sum(self.dropped.values()):,}."
            yield from _table(self.dropped)
        if unreadable := counts["unreadable_rows"]:
            where = f"{self.run['work']}/{self.run['stages']['log']}"
            yield f"Skipped {sum(unreadable.values()):,} unreadable log rows, which are kept in {where}."
            yield from _table(unreadable)
        if counts["marks_unmatched"]:
            yield f"Marks for images that are not in the log: {counts['marks_unmatched']:,}."
        for title, names in ("Thin classes", self.thin), ("Empty classes", self.empty):
            if names:
                yield f"{title}: {', '.join(names[:12])}" + (
                    f" and {len(names) - 12:,} more." if names[12:] else "."
                )
        if self.estimated_precision is not None:
            yield f"Estimated precision: {self.estimated_precision:.1%}."
        yield f"The dataset is in {self.out}."


def _table(counts: Mapping[str, int]) -> Iterator[str]:
    return (f"{count:>12,}  {name}" for name, count in counts.items())
