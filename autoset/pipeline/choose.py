"""Choosing the images that are worth embedding, and the sample of them to learn from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from autoset.arrays.hashing import Column, draw
from autoset.inputs.classes import ClassSpec
from autoset.labelling import lexicon
from autoset.pipeline import records
from autoset.pipeline.stage import Receipt, Stage, Task

_SURVEY_ROWS = 3_000_000
_FEWEST_OTHERS = 2000
_OTHERS_SHARE = 0.3
"""Of a full sample, for images that no class name was clicked for."""


@dataclass(frozen=True)
class Choice:
    """Reads what `survey` decided."""

    surveyed: Stage

    def names(self) -> lexicon.Lexicon:
        return records.load(self.surveyed.path(0, "names.npz"))

    def masks(self, ids: Column, clicks: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        """Which of a shard's images to embed, and which to learn from. The second are among the first."""
        [rates], draws = self.surveyed.receipts(), draw(ids, "sample")
        label = self.names().clicked_class(clicks, len(ids))
        return (label >= 0) | (draws < rates["explore"]), draws < np.array(rates["sample"])[label]

    def rates(self, clicks: pa.Table, count: int) -> np.ndarray:
        """The chance that each of `count` images had of being sampled."""
        return np.array(self.surveyed.total("sample"))[self.names().clicked_class(clicks, count)]


def surveyed_shards(joined: Stage) -> Iterator[tuple[int, pa.Table]]:
    """The first shards' clicks: a fair, bounded part of any log, and all of a small one."""
    rows = 0
    for shard in range(len(joined)):
        if rows < _SURVEY_ROWS:
            yield shard, (clicks := joined.read(shard, "clicks"))
            rows += len(clicks)


def survey(task: Task, joined: Stage, specs: Sequence[ClassSpec], explore: float, sample: int) -> Receipt:
    """Spell out the class names, and set the rates at which images are explored and sampled."""
    shards, sizes = dict(surveyed_shards(joined)), [receipt["images"] for receipt in joined.receipts()]
    queries = pa.concat_tables(shards.values())["query"].combine_chunks()
    names = lexicon.from_names(specs, lexicon.count_words(queries))
    records.save(task.path("names.npz"), names)
    labels = np.concatenate([names.clicked_class(clicks, sizes[shard]) for shard, clicks in shards.items()])
    counts = (
        np.bincount(labels % (len(specs) + 1), minlength=len(specs) + 1) * sum(sizes) / max(len(labels), 1)
    )
    named, others = counts[:-1], counts[-1]
    # Without classes there are no candidates to measure by, and the whole sample explores.
    wanted = max(explore * named.sum(), _FEWEST_OTHERS if explore else 0) if specs else sample
    explored = min(others, wanted)
    sampled_others = min(explored, max(sample * _OTHERS_SHARE, sample - named.sum()))
    per_class = _level(named, sample - sampled_others)
    return {
        "candidates": int(named.sum()),
        "images": int(named.sum() + explored),
        "explore": explored / others if others else 1.0,
        "sample": [
            *np.minimum(per_class / np.maximum(named, 1), 1).tolist(),
            sampled_others / others if others else 1.0,
        ],
    }


def _level(counts: np.ndarray, budget: float) -> float:
    """The most images per class that fit `budget`, so that small classes stay whole."""
    if counts.sum() <= budget:
        return np.inf
    levels = np.append(0, np.sort(counts))
    spent = np.cumsum(levels) + levels * np.arange(len(counts), -1, -1)
    return float(np.interp(budget, spent, levels))
