"""A vision-language model's second opinion on the images that are still in doubt."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoset.arrays import columns, geometry
from autoset.inputs.queries import normalise_one
from autoset.labelling.noise import opinion
from autoset.labelling.noise.thresholds import is_doubtful, rounded
from autoset.models.backbones import siglip
from autoset.pipeline.stages.embed import Count, Embedded, Embedder
from autoset.pipeline.stages.fit import Fitted, label_model
from autoset.pipeline.stages.score import Scored, write_predictions
from autoset.workdir import records
from autoset.workdir.stage import Receipt, Stage, Task


class Weighed(Receipt, frozen=True):
    known: tuple[int, ...]
    weights: tuple[float, float]


def read_names(task: Task, names: Sequence[str], embedder: Embedder, learned: Stage[Fitted]) -> Count:
    """The vector of each class's name, and the IDs of the sure images that each name is tried on."""
    vectors = siglip.embed_names([*map(normalise_one, names)], embedder.backbone.model)
    records.save(task.path("names.npz"), vectors)
    posteriors = label_model(learned).posteriors
    rows = opinion.examples(posteriors, len(names))
    task.write("examples", learned.read(0, "sample").take(rows))
    return Count(images=len(rows))


def score_second_opinion(
    task: Task,
    shard: int,
    embedded: Stage[Embedded],
    scored: Stage[Scored],
    named: Stage[Count],
    margin: float,
    embedder: Embedder,
) -> Count:
    """Write `opinions`: the predictions of doubtful images and of examples, with the model's `cosine` to the
    label's name and its own `guess`."""
    table = scored.read(shard, "predictions").filter(pc.field("veto").is_null())
    ids = embedded.read(shard, "embedded", ["image_id", "row"])
    examples = ids["row"].filter(pc.is_in(ids["image_id"], named.read(0, "examples")["image_id"]))
    table = columns.with_columns(
        table,
        doubtful=is_doubtful(table["confidence"].to_numpy(), margin),
        example=pc.is_in(table["row"], examples),
    ).filter(pc.field("doubtful") | pc.field("example"))
    features = embedder.embed_rows(task, embedded, shard, table["row"])["features"]
    table, names = table.filter(features.is_valid()), records.load(named.path(0, "names.npz"), np.ndarray)
    points = columns.to_matrix(features.drop_null(), np.float16).astype(np.float32)
    points = points.reshape(-1, names.shape[1])  # Without rows, it has no width.
    cosine = geometry.cosines(points, names, table["label_id"].to_numpy()[:, None])[:, 0]
    guess = geometry.nearest(geometry.index(names), points, 1)[1][:, 0]
    task.write("opinions", columns.with_columns(table, cosine=cosine, guess=guess))
    return Count(images=len(table))


def fit_second_opinion(task: Task, consulted: Stage[Count], classes: int) -> Weighed:
    """It holds a few numbers for each doubtful image."""
    names = ["label_id", "confidence", "example", "cosine", "guess"]
    rows = pa.concat_tables(consulted.read(n, "opinions", names) for n in range(len(consulted))).to_pandas()
    examples = rows[rows.example]
    known = opinion.known_by_name(examples.label_id.to_numpy(), examples.guess.to_numpy(), classes)
    rows = rows[known[rows.label_id]].sort_values(["cosine", "confidence"])
    weights = opinion.fit(rows.cosine.to_numpy(float), rows.confidence.to_numpy())
    return Weighed(known=tuple(np.flatnonzero(known).tolist()), weights=weights)


def apply_second_opinion(
    task: Task, shard: int, scored: Stage[Scored], consulted: Stage[Count], weighed: Stage[Weighed]
) -> Scored:
    """The predictions again, with new confidences."""
    found, predictions = weighed.total, scored.read(shard, "predictions")
    heeded = pc.field("doubtful") & pc.field("label_id").isin(pa.array(found.known, pa.int32()))
    opinions = consulted.read(shard, "opinions").filter(heeded)
    confidence = predictions["confidence"].to_numpy().copy()
    rows = columns.rows_of(opinions["row"], predictions["row"])
    weights = opinion.Weights(*found.weights)
    confidence[rows] = rounded(opinion.revised(confidence[rows], opinions["cosine"].to_numpy(), weights))
    return write_predictions(task, columns.with_columns(predictions, confidence=confidence))
