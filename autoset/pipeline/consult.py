"""Consult: a vision-language model's second opinion on the images that are still in doubt."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoset.arrays import columns, geometry
from autoset.inputs.queries import normalise_one
from autoset.labelling import opinion
from autoset.labelling.confidence import is_doubtful, rounded
from autoset.models import siglip
from autoset.pipeline import records
from autoset.pipeline.embed import Look
from autoset.pipeline.filter import write_verdicts
from autoset.pipeline.stage import Receipt, Stage, Task


def read_names(task: Task, names: Sequence[str], look: Look, learned: Stage) -> Receipt:
    """The vector of each class's name, and the IDs of the sure images that each name is tried on."""
    vectors = siglip.embed_names([*map(normalise_one, names)], look.backbone.model)
    records.save(task.path("names.npz"), vectors)
    beliefs = records.load(learned.path(0, "rule.npz"))["rule"].beliefs
    rows = opinion.examples(beliefs, len(names))
    task.write("examples", learned.read(0, "sample").take(rows))
    return {"examples": len(rows)}


def consult(
    task: Task, shard: int, embedded: Stage, filtered: Stage, named: Stage, margin: float, look: Look
) -> Receipt:
    """Write `opinions`: the verdicts of doubtful images and of examples, with the model's `cosine` to the
    label's name and its own `guess`."""
    table = filtered.read(shard, "verdicts").filter(pc.field("veto").is_null())
    ids = embedded.read(shard, "embedded", ["image_id", "row"])
    examples = ids["row"].filter(pc.is_in(ids["image_id"], named.read(0, "examples")["image_id"]))
    table = columns.with_columns(
        table,
        doubtful=is_doubtful(table["confidence"].to_numpy(), margin),
        example=pc.is_in(table["row"], examples),
    ).filter(pc.field("doubtful") | pc.field("example"))
    features = look.again(task, embedded, shard, table["row"])["features"]
    table, names = table.filter(features.is_valid()), records.load(named.path(0, "names.npz"))
    points = columns.to_matrix(features.drop_null(), np.float16).astype(np.float32)
    points = points.reshape(-1, names.shape[1])  # Without rows, it has no width.
    cosine = geometry.cosines(points, names, table["label_id"].to_numpy()[:, None])[:, 0]
    guess = geometry.nearest(geometry.index(names), points, 1)[1][:, 0]
    task.write("opinions", columns.with_columns(table, cosine=cosine, guess=guess))
    return {"embedded": len(table)}


def weigh(task: Task, consulted: Stage, classes: int) -> Receipt:
    """It holds a few numbers for each doubtful image."""
    names = ["label_id", "confidence", "example", "cosine", "guess"]
    rows = pa.concat_tables(consulted.read(n, "opinions", names) for n in range(len(consulted))).to_pandas()
    examples = rows[rows.example]
    known = opinion.known_by_name(examples.label_id.to_numpy(), examples.guess.to_numpy(), classes)
    rows = rows[known[rows.label_id]].sort_values(["cosine", "confidence"])
    weights = opinion.fit(rows.cosine.to_numpy(float), rows.confidence.to_numpy())
    return {"known": np.flatnonzero(known).tolist(), "weights": weights}


def revise(task: Task, shard: int, filtered: Stage, consulted: Stage, weighed: Stage) -> Receipt:
    """The verdicts again, with new confidences."""
    [found], verdicts = weighed.receipts(), filtered.read(shard, "verdicts")
    heeded = pc.field("doubtful") & pc.field("label_id").isin(pa.array(found["known"], pa.int32()))
    opinions = consulted.read(shard, "opinions").filter(heeded)
    confidence = verdicts["confidence"].to_numpy().copy()
    rows = columns.rows_of(opinions["row"], verdicts["row"])
    weights = opinion.Weights(*found["weights"])
    confidence[rows] = rounded(opinion.revised(confidence[rows], opinions["cosine"].to_numpy(), weights))
    return write_verdicts(task, columns.with_columns(verdicts, confidence=confidence))
