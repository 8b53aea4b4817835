"""Choosing the images that are worth embedding, and the sample of them to learn from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from autoset.arrays.hashing import Column, hash_uniform
from autoset.config import ENGLISH
from autoset.inputs.classes import ClassSpec
from autoset.labelling.queries import lexicon
from autoset.labelling.queries.lexicon import Lexicon
from autoset.models import text
from autoset.pipeline.stages.ingest import Joined
from autoset.workdir import records
from autoset.workdir.stage import Receipt, Stage, Task

_SURVEY_ROWS = 2_000_000
_FEWEST_OTHERS = 2000
_OTHERS_SHARE = 0.3
"""Of a full sample, for images that no class name was clicked for."""


class Rates(Receipt, frozen=True):
    images: int
    """About how many will be embedded."""
    explore: float
    """The share to embed of the images that no class name was clicked for."""
    sample: list[float]
    """The share to learn from of each class's images, and last of those others."""
    text_model: str


@dataclass(frozen=True)
class SamplingPlan:
    planned: Stage[Rates]

    def names(self) -> Lexicon:
        return records.load(self.planned.path(0, "names.npz"), Lexicon)

    def choose(self, ids: Column, clicks: pa.Table, embeds_all: bool) -> tuple[np.ndarray, np.ndarray]:
        """Which of a shard's images to embed, and which of those to learn from."""
        rates, hashes = np.array(self.planned.total.sample), hash_uniform(ids, "sample")
        is_explored = embeds_all | (hashes < self.planned.total.explore)
        # Reading queries is slow, so it is left out where the class would change nothing.
        matters = ~is_explored | ((hashes >= rates.min()) & (hashes < rates.max()))
        labels = self.names().clicked_class(clicks.filter(matters[clicks["row"].to_numpy()]), len(ids))
        return is_explored | (labels >= 0), hashes < rates[labels]

    def rates(self, clicks: pa.Table, count: int) -> np.ndarray:
        """The chance that each of `count` images had of being sampled."""
        return np.array(self.planned.total.sample)[self.names().clicked_class(clicks, count)]


def surveyed_shards(joined: Stage[Joined]) -> Iterator[tuple[int, pa.Table]]:
    """The first shards' clicks: a fair, bounded part of any log, and all of a small one."""
    rows = 0
    for shard in range(len(joined)):
        if rows < _SURVEY_ROWS:
            yield shard, (clicks := joined.read(shard, "clicks"))
            rows += len(clicks)


def plan_sampling(
    task: Task,
    joined: Stage[Joined],
    specs: Sequence[ClassSpec],
    explore: float,
    sample: int,
    text_model: str,
) -> Rates:
    """Spell out the class names, and set the rates at which images are explored and sampled."""
    shards, sizes = dict(surveyed_shards(joined)), joined.total.sizes
    queries = pa.concat_tables(shards.values())["query"].combine_chunks()
    names = lexicon.from_names(specs, words := lexicon.count_words(queries))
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
    rates = [
        *np.minimum(per_class / np.maximum(named, 1), 1).tolist(),
        sampled_others / others if others else 1,
    ]
    return Rates(
        images=int(named.sum() + explored),
        explore=explored / others if others else 1,
        sample=rates,
        text_model=text.for_language(words) if text_model == ENGLISH else text_model,
    )


def _level(counts: np.ndarray, budget: float) -> float:
    """The most images per class that fit `budget`, so that small classes stay whole."""
    if counts.sum() <= budget:
        return np.inf
    levels = np.append(0, np.sort(counts))
    spent = np.cumsum(levels) + levels * np.arange(len(counts), -1, -1)
    return float(np.interp(budget, spent, levels))
