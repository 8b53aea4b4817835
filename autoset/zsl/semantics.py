"""A vector for each class: from an attribute table, or from words through a model that reads them."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from autoset.config.backbone import BackboneConfig
from autoset.errors import UserError
from autoset.inputs import classes as class_lists
from autoset.inputs.classes import ClassSpec
from autoset.inputs.queries import normalise_one
from autoset.inputs.tables.columns import key
from autoset.models.backbones import siglip
from autoset.models.cnn_rnn import TextEncoder
from autoset.models.text import embed_texts
from autoset.storage import AnyPath
from autoset.zsl.captions import Captions
from autoset.zsl.class_table import ClassTable

NewClasses = AnyPath | Sequence[str | ClassSpec]
"""A table of attributes or descriptions, a class list, or the names or specs themselves."""
OUTSIZED = 5
"""An attribute that goes beyond this many times the usual range is in another unit, and is scaled down."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Semantics:
    vectors: Tensor
    """(classes, dimensions)"""
    text_model: str | None = None
    """What made the vectors, if they stand for words."""
    attributes: dict[str, float] | None = None
    """If they came from a table: each column, and what its values were divided by."""
    encoder: TextEncoder | None = None
    """What made the vectors, if it was trained on the seen classes."""
    vision_language: BackboneConfig | None = None
    """What made the vectors, if they are in the space of its pictures."""

    def of_new(self, source: NewClasses) -> tuple[list[str], Tensor]:
        """The classes in `source` and their vectors, made in the same way as these."""
        if isinstance(source, str | os.PathLike):
            if self.encoder and not os.fspath(source).lower().endswith((".txt", ".yaml", ".yml")):
                given = Captions.read(source)
                return list(given.names.values()), self.encoder.of_classes(list(given.of_classes.values()))
            table = ClassTable.read(source)
        else:
            table = ClassTable.of_specs(class_lists.read(source), "the new classes")
        names, size = table.classes(), self.vectors.shape[1]
        if self.encoder:
            return names, self.encoder.of_classes([[text] for text in table.texts(names)])
        if reader := self.vision_language or self.text_model:
            return names, _of_words(table, names, reader).vectors
        if table.descriptions is not None:
            raise UserError("This run knows classes by their attributes. Give new ones as rows of a table.")
        # A benchmark's vectors have no column names, so there the order counts.
        wanted = self.attributes or dict.fromkeys(table.columns, 1.0)
        if len(wanted) != size:
            raise UserError(f"{table.path} has {len(wanted)} attributes, but the run needs {size}.")
        spellings = {key(column): column for column in table.columns}
        if missing := [name for name in wanted if key(name) not in spellings]:
            raise UserError(
                f"{table.path} lacks {len(missing)} of the run's attributes, such as {missing[0]!r}."
            )
        columns = [name if name in table.columns else spellings[key(name)] for name in wanted]
        return names, torch.tensor(table.numbers(names, columns) / list(wanted.values())).float()


def read(
    source: AnyPath | None,
    classes: Sequence[ClassSpec],
    text_model: str,
    vision_language: Callable[[], BackboneConfig | None] = lambda: None,
) -> Semantics:
    """From a file, from "names", or by default from each class's name and any description in its spec.

    `vision_language` is called only if there are words to read. What it finds replaces `text_model`.
    """
    names = [spec.name for spec in classes]
    table = listed(source, classes) if source is None or source == "names" else ClassTable.read(source)
    if table.columns:
        semantics = _of_attributes(table, names)
    else:
        semantics = _of_words(table, names, vision_language() or text_model)
    if extra := len(table.names.keys() - map(normalise_one, names)):
        log.warning("Not using %d rows of %s: they are for classes that are not listed.", extra, table.path)
    return semantics


def listed(source: AnyPath | None, classes: Sequence[ClassSpec]) -> ClassTable:
    """What the class list says, or for "names" only those."""
    specs = classes if source is None else [ClassSpec(name=spec.name) for spec in classes]
    return ClassTable.of_specs(specs, "the class list")


def _of_words(table: ClassTable, names: list[str], reader: str | BackboneConfig) -> Semantics:
    texts = table.texts(names)
    if isinstance(reader, str):
        return Semantics(torch.tensor(embed_texts(texts, reader)).float(), reader)
    vectors = torch.tensor(siglip.embed_names(tuple(texts), reader.model)).float()
    return Semantics(vectors, vision_language=reader)


def _of_attributes(table: ClassTable, names: list[str]) -> Semantics:
    values = table.numbers(names, table.columns)
    if (values == values[0]).all():
        raise UserError(f"In {table.path}, all classes have the same attributes, so none can be told apart.")
    ranges = np.abs(values).max(0)
    usual = np.quantile(ranges[ranges > 0], 0.5, method="lower")
    divisors = np.where(ranges > OUTSIZED * usual, ranges / usual, 1.0)
    attributes = dict(zip(table.columns, divisors.tolist(), strict=True))
    return Semantics(torch.tensor(values / divisors).float(), attributes=attributes)
