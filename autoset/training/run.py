"""A classifier of a dataset's classes, and the folder that holds all of it."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from autoset import storage
from autoset.config.backbone import BackboneConfig
from autoset.config.images import ImagesConfig
from autoset.config.train import TrainConfig
from autoset.errors import UserError
from autoset.features import extract
from autoset.models.head import Head
from autoset.models.patches import ObjectFilter, PartDetectors
from autoset.training import run_folder
from autoset.training.attention.fusion import Attention
from autoset.training.attention.patches import Patches, PatchSelector

KIND = "classifier"
TUNED = "backbone"
"""The folder in a run that holds its fine-tuned backbone."""


@dataclass(frozen=True)
class Scored:
    names: list[str]
    probabilities: Tensor
    """(images, classes)"""
    unreadable: list[tuple[str, str]]
    levels: dict[str, Tensor] | None = None
    patches: Patches | None = None
    """With attention: the probabilities of each level, and where it selected."""

    @classmethod
    def of(cls, found: extract.Photos, probabilities: Tensor) -> Scored:
        return cls(found.names, probabilities, found.unreadable)


@dataclass(frozen=True)
class Classifier:
    classes: list[str]
    backbone: BackboneConfig | None
    """What turns a photo into features. None if the features came ready-made."""
    head: Head
    attention: Attention | None = None

    def probabilities(self, features: Tensor) -> Tensor:
        """(images, classes), from (images, dimensions) features."""
        if self.attention:
            raise UserError("A run with attention looks at patches, so it needs photos, not --features.")
        extract.check_width(features, self.head.weight.shape[1])
        return self.head.probabilities(features)

    def score(self, images: extract.Contents, backbone: BackboneConfig, config: ImagesConfig) -> Scored:
        if not self.attention:
            found = extract.embed(images, backbone, config)
            return Scored.of(found, self.probabilities(found.features))
        selected = self.attention.selector.select(images, backbone, config)
        levels = self.attention.probabilities(selected.patches, self.head)
        return Scored(selected.names, levels["fused"], selected.unreadable, levels, selected.patches)

    def save(self, out: str, config: TrainConfig, metrics: dict[str, Any]) -> None:
        """Finish the run that `run_folder.begin` claimed `out` for."""
        pairs: dict[str, Head | ObjectFilter | PartDetectors] = {"head": self.head}
        if attention := self.attention:
            pairs |= {"objects": attention.objects, "parts": attention.parts}
            pairs |= {"filter": attention.selector.filter, "detectors": attention.selector.detectors}
        tensors = {
            f"{name}.{key}": field for name, pair in pairs.items() for key, field in pair._asdict().items()
        }
        run_folder.write_weights(out, tensors | ({"fusion": attention.fusion} if attention else {}))
        tuned = self.backbone is not None and self.backbone.model == f"{out}/{TUNED}"
        details = {
            "classes": self.classes,
            "backbone": self.backbone and self.backbone.model_dump() | ({"model": TUNED} if tuned else {}),
            "tuned": tuned,
            "train": config.model_dump(),
        }
        run_folder.finish(out, KIND, details, metrics)

    @classmethod
    def load(cls, path: storage.AnyPath) -> Classifier:
        path = storage.absolute(path)
        details = run_folder.read(path, KIND)
        with run_folder.loading(path):
            config, tensors = TrainConfig.stored(details["train"]).attention, run_folder.read_weights(path)

            def pair(name: str) -> tuple[Tensor, Tensor]:
                return tensors[f"{name}.weight"], tensors[f"{name}.bias"]

            attention, backbone = None, details["backbone"]
            if config.enabled:
                selector = PatchSelector(
                    config, ObjectFilter(*pair("filter")), PartDetectors(*pair("detectors"))
                )
                attention = Attention(
                    selector, Head(*pair("objects")), Head(*pair("parts")), tensors["fusion"]
                )
            if details["tuned"]:
                backbone["model"] = f"{path}/{TUNED}"
                storage.read_json(f"{path}/{TUNED}/config.json")  # Or the hub would be asked for it.
            return cls(
                details["classes"],
                backbone and BackboneConfig.stored(backbone),
                Head(*pair("head")),
                attention,
            )
