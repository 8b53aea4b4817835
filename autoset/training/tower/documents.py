"""What a tower learns from: a sample of a log's images, as pixels and click documents."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse

from autoset.arrays import columns
from autoset.arrays.hashing import hash_uniform
from autoset.config import Config
from autoset.errors import UserError
from autoset.inputs import images
from autoset.labelling.queries.lexicon import count_words
from autoset.labelling.queries.privacy import shareable
from autoset.labelling.queries.vocabulary import Vocabulary
from autoset.models import bow
from autoset.pipeline.stages.ingest import Joined
from autoset.training import pixels
from autoset.workdir.stage import Stage

HELD_OUT = 0.1
FEWEST_IMAGES = 20


@dataclass(frozen=True)
class ClickDocuments:
    pixels: np.ndarray
    documents: sparse.csr_array
    """tf-idf, a row for each of `pixels`."""
    words: list[str]
    train: np.ndarray
    validation: np.ndarray
    """Row numbers. An image without any of the words is in neither."""
    counts: dict[str, int]


def read(joined: Stage[Joined], work: str, config: Config) -> ClickDocuments:
    """From the shards that `ingest.join` wrote."""
    table, clicks = _sample(joined, config.tower.images / joined.total.found)
    located, unreadable = images.download(table, f"{work}/downloads", config.images), list[tuple[str, str]]()
    contents = zip(table["image_id"].to_pylist(), images.read(located, config.images), strict=True)
    names, stacked = pixels.stack(contents, len(table), config.tower.size, config.images, unreadable)
    ids = pa.array(names, pa.string())
    vocabulary = Vocabulary.of(count_words(clicks["query"].combine_chunks()), {}, [])
    documents = vocabulary.documents(clicks, len(table))[columns.rows_of(ids, table["image_id"])]
    # The words go into the tower's folder, which is meant to be shared.
    may_share = shareable(vocabulary, clicks, documents.sign().sum(axis=0), max(config.rare_below, 2))
    common = np.flatnonzero(may_share)[: config.tower.words]
    documents = documents[:, common]
    usable = np.flatnonzero(np.diff(documents.indptr))
    if len(usable) < FEWEST_IMAGES or len(common) < 2:
        raise UserError(
            f"A tower needs {FEWEST_IMAGES} images and 2 common words, but the log gives {len(usable)} and "
            f"{len(common)}. Give a larger log, or lower rare_below."
        )
    order = usable[hash_uniform(ids, "split")[usable].argsort(kind="stable")]
    validation, train = np.split(order, [round(HELD_OUT * len(order))])
    counts = {
        "train": len(train),
        "validation": len(validation),
        "missing": sum(joined.total.sizes) - joined.total.found,
        "beyond_sample": joined.total.found - len(table),
        "unreadable": len(unreadable),
        "without_common_words": len(names) - len(usable),
    }
    words = [vocabulary.words[number] for number in common]
    return ClickDocuments(stacked, bow.tf_idf(documents), words, train, validation, counts)


def _sample(joined: Stage[Joined], rate: float) -> tuple[pa.Table, pa.Table]:
    """Located images, and the clicks whose `row` is among them."""
    tables, clicks = list[pa.Table](), []
    for shard in range(len(joined)):
        table, part = joined.read(shard, "images"), joined.read(shard, "clicks")
        chosen = (hash_uniform(table["image_id"], "sample") < rate) & table["codec"].is_valid().to_numpy()
        part = part.filter(chosen[part["row"].to_numpy()])
        rows = sum(map(len, tables)) + chosen.cumsum() - 1
        clicks.append(columns.with_columns(part, row=rows[part["row"].to_numpy()]))
        tables.append(table.filter(chosen))
    return pa.concat_tables(tables), pa.concat_tables(clicks)
