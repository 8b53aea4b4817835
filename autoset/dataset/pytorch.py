"""A built dataset as a PyTorch `Dataset`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from PIL import Image
from torch.utils.data import Dataset

from autoset import storage
from autoset.dataset.format import SPLITS
from autoset.dataset.reader import BuiltDataset
from autoset.errors import UserError
from autoset.inputs import images


class ImageDataset(Dataset[tuple[Any, Any]]):
    """Pairs of an image and its `label_id`, which is its place in `classes` whatever the split.

    Args:
        folder: What `autoset build` wrote.
        split: train, val or test. None means all three.
        transform: Is given an upright RGB PIL image. Without it, an image is a float tensor in [0, 1] of
            shape (3, size, size).
        size: Large files are decoded at a fraction of their size, down to a shorter side of this many pixels.
        multi_label: Give a float tensor of shape (classes,) in place of `label_id`, with 1 for each class in
            `labels`, as `BCEWithLogitsLoss` takes it.
    """

    def __init__(
        self,
        folder: storage.AnyPath,
        split: str | None = "train",
        transform: Callable[[Image.Image], Any] | None = None,
        size: int = 224,
        multi_label: bool = False,
    ) -> None:
        if split not in (*SPLITS, None):
            raise UserError(f"The split is one of {', '.join(SPLITS)} or None, not {split!r}.")
        dataset, wanted = BuiltDataset(folder), pc.field("split").isin([split] if split else SPLITS)
        parts = [
            part.filter(wanted)
            for part in dataset.manifest_parts(["image_id", "label_id", "labels", "split", "path"])
        ]
        rows = pa.concat_tables(parts)
        self.classes = [spec.name for spec in dataset.classes]
        self.transform, self.size, self._limits = transform, size, dataset.config.images
        # Arrow and NumPy, unlike lists, stay shared between a loader's forked workers.
        self.image_ids, self.targets = rows["image_id"], rows["label_id"].to_numpy()
        self._labels = rows["labels"] if multi_label else None
        self._numbers = {name: number for number, name in enumerate(self.classes)}
        self._locations = pa.concat_tables(map(dataset.locate, parts))

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        index = range(len(self))[index]
        [content] = images.read(self._locations[index : index + 1], self._limits)
        try:
            image = images.decode(content, self.size, self._limits).image
        except images.Unreadable as error:
            name = self.image_ids[index].as_py()
            raise UserError(
                f"Cannot read the image {name!r} ({error}). Put it back, or build again."
            ) from None
        return (self.transform or self._to_tensor)(image), self._target(index)

    def _target(self, index: int) -> int | torch.Tensor:
        if self._labels is None:
            return int(self.targets[index])
        shown = torch.zeros(len(self.classes))
        shown[[self._numbers[name] for name in self._labels[index].as_py()]] = 1
        return shown

    def _to_tensor(self, image: Image.Image) -> torch.Tensor:
        return torch.from_numpy(np.array(image.resize((self.size, self.size)))).permute(2, 0, 1) / 255
