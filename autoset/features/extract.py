"""Features of photos that no build has seen: from the backbone, or ready-made."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched, chain, islice

import numpy as np
import torch
from PIL.Image import Image
from torch import Tensor

from autoset import cores, progress, storage
from autoset.config import Config
from autoset.config.backbone import BackboneConfig
from autoset.config.images import ImagesConfig
from autoset.errors import UserError
from autoset.inputs import embeddings
from autoset.inputs.class_folders import class_finder
from autoset.inputs.images import Unreadable, decode
from autoset.models.backbones.backbone import LARGEST_BATCH, Backbone, choose_dtype

Contents = Iterable[tuple[str, bytes | Unreadable]]
"""Images by name, as files' bytes."""


class NoneReadable(UserError):
    pass


@dataclass(frozen=True)
class Photos:
    names: list[str]
    features: Tensor
    unreadable: list[tuple[str, str]]
    """The other photos, each with the reason."""


def pixels(content: bytes | Unreadable, size: int, config: ImagesConfig) -> Image | Unreadable:
    try:
        return decode(content, size, config).image
    except Unreadable as error:
        return error


def features_of(pictures: Sequence[Image], model: Backbone) -> list[np.ndarray]:
    """A vector for each picture, on every core."""
    return [
        *chain.from_iterable(
            cores.parallel_map(model.embed, batched(pictures, model.batch_size, strict=False))
        )
    ]


def decoded(
    images: Contents, size: int, config: ImagesConfig, unreadable: list[tuple[str, str]], title: str = "embed"
) -> Iterator[tuple[list[str], list[Image]]]:
    """Batches of names with their pixels. The other images are added to `unreadable`, with the reason."""
    images, any_read, one = iter(images), False, partial(pixels, size=size, config=config)
    at_once = LARGEST_BATCH * max(4, cores.COUNT)
    with progress.bar(title, unit="images") as advance:
        while batch := list(islice(images, at_once)):
            names, pictures = [], []
            for (name, _), found in zip(
                batch, cores.parallel_map(one, [item[1] for item in batch]), strict=True
            ):
                if isinstance(found, Unreadable):
                    unreadable.append((name, str(found)))
                else:
                    names.append(name)
                    pictures.append(found)
            if names:
                any_read = True
                yield names, pictures
            advance(len(batch))
    if not any_read:
        first = "".join(f" {name} is {reason}." for name, reason in unreadable[:1])
        raise NoneReadable(f"None of the images can be read.{first}")


def embed(images: Contents, backbone: BackboneConfig, config: ImagesConfig) -> Photos:
    names, parts, unreadable = [], [], list[tuple[str, str]]()
    model = None
    for batch, pictures in decoded(images, backbone.size, config, unreadable):
        model = model or Backbone(backbone)  # Not before there is something to embed.
        names += batch
        parts += features_of(pictures, model)
    return Photos(names, torch.from_numpy(np.stack(parts)), unreadable)


def class_numbers(names: Sequence[str], classes: Sequence[str]) -> Tensor:
    """For photos named `<class>/<image>`, each one's place in `classes`, or -1."""
    labels = torch.tensor(list(map(class_finder(classes), names)))
    if (labels < 0).all():
        example = "".join(f", not {name}" for name in names[:1])
        raise UserError(f"--test must hold <class>/<image>, such as {classes[0]}/1.jpg{example}.")
    return labels


def check_width(features: Tensor, width: int) -> None:
    if features.shape[1:] != (width,):
        raise UserError(
            f"The run takes {width} features an image, not {features.shape[-1]}. "
            "Use the model that made its training features."
        )


def read_features(source: storage.AnyPath) -> Photos:
    """From Parquet with `image_id` and `embedding`, as unit vectors."""
    ids, vectors = zip(
        *(batch for part in embeddings.plan(source) for batch in embeddings.read(part)), strict=True
    )
    names = [name for batch in ids for name in batch.to_pylist()]
    return Photos(names, torch.from_numpy(np.concatenate(vectors)).float(), [])


def backbone(trained: BackboneConfig, config: Config) -> BackboneConfig:
    """`trained` with what the user has set. `auto` and a relative path are resolved, to last in a run."""
    chosen = trained.model_copy(update=config.backbone.model_dump(exclude_unset=True))
    model = path if os.path.isdir(path := storage.absolute(chosen.model)) else chosen.model
    return chosen.model_copy(update={"model": model, "dtype": choose_dtype(chosen)})
