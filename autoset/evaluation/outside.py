"""Other people's side of an evaluation: sets of <class>/<image> photos."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from autoset import storage
from autoset.arrays import columns
from autoset.arrays.hashing import hash_uniform
from autoset.dataset.reader import BuiltDataset
from autoset.errors import UserError
from autoset.evaluation import diversity
from autoset.evaluation.classifier import Labelled
from autoset.evaluation.mined import most_per_class
from autoset.features import extract
from autoset.inputs import images
from autoset.inputs.class_folders import class_finder
from autoset.labelling import copies


@dataclass(frozen=True)
class PhotoSet:
    """Its photos are in an order drawn from their names."""

    name: str
    photos: Labelled
    signatures: np.ndarray
    means: diversity.Means


def read(source: storage.AnyPath, dataset: BuiltDataset, averaged: int, counts: Counter[str]) -> PhotoSet:
    """The photos of the dataset's classes, embedded as its own images were."""
    backbone, config = dataset.embedded_by, dataset.config.images
    if backbone is None:
        raise UserError("This dataset was built from --features, so new photos have none. Leave out --test.")
    class_of = class_finder([spec.name for spec in dataset.classes])
    labels, signatures, sizes, means = [], [], Counter[int](), diversity.Means(averaged)

    def wanted() -> extract.Contents:
        for name, content in images.load_all(storage.absolute(source), config):
            if (label := class_of(name)) < 0 or sizes[label] >= 2 * most_per_class(dataset):
                counts["test_of_no_listed_class" if label < 0 else "test_beyond_sample"] += 1
                continue
            try:
                image = images.decode(content, backbone.size, config).image
            except images.Unreadable:
                counts["test_unreadable"] += 1
                continue
            labels.append(label)
            signatures.append(copies.signatures([image])[0])
            means.add(label, image)
            sizes[label] += 1
            yield name, content
        if not labels:
            example = dataset.classes[0].name
            raise UserError(f"--test must hold <class>/<image>, but {source} has no photo under {example!r}.")

    found = extract.embed(wanted(), backbone, config)
    order = hash_uniform(np.array(found.names, object), "half").argsort(kind="stable")
    labelled = Labelled(found.features.numpy(), np.array(labels))
    return PhotoSet(str(source), labelled[order], np.stack(signatures)[order], means)


def without_copies(sets: Sequence[PhotoSet], dataset: BuiltDataset, counts: Counter[str]) -> list[PhotoSet]:
    """Drop each photo that is a copy of an image that the build embedded, or of an earlier photo."""
    if not sets:
        return []
    outside = np.concatenate([each.signatures for each in sets])
    wanted, suspects = copies.keys(outside), []
    for shard in dataset.shards:
        if len(own := columns.to_matrix(dataset.embedded_column(shard, "signature")["signature"], np.int8)):
            suspects.append(own[np.isin(copies.keys(own), wanted).any(1)])
    signatures = np.concatenate([*suspects, outside])
    links = np.concatenate(
        [copies.pairs(band, signatures, strict=False) for band in copies.keys(signatures).T]
    )
    first = (copies.originals(links, len(signatures)) == np.arange(len(signatures)))[-len(outside) :]
    counts["test_copies"] += int((~first).sum())
    masks = np.split(first, np.cumsum([len(each.photos) for each in sets[:-1]], dtype=int))
    return [
        replace(each, photos=each.photos[mask], signatures=each.signatures[mask])
        for each, mask in zip(sets, masks, strict=True)
    ]
