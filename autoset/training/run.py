"""A classifier of a dataset's classes, and the folder that holds all of it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from autoset import storage
from autoset.config.backbone import BackboneConfig
from autoset.config.train import AttentionConfig, TrainConfig
from autoset.models.final import Array, Familiarity, Head
from autoset.training import run_folder

if TYPE_CHECKING:  # A plain classifier predicts without torch.
    from autoset.training.attention.fusion import Attention

KIND = "classifier"
TUNED = "backbone"
"""The folder in a run that holds its fine-tuned backbone."""
SHOWN = 0.5
"""With several labels, a photo gets its likeliest class, and every other that is at least this likely."""
SHRUNK_BEYOND = 4
"""New photos are decoded at least this much larger than the backbone's input. The decoder's quick shrinking
then leaves hardly a trace, so a file, its pixels and an exported model all get the same answer."""


@dataclass(frozen=True)
class Classifier:
    classes: list[str]
    backbone: BackboneConfig | None
    """What turns a photo into features. None if the features came ready-made."""
    head: Head
    attention: Attention | None = None
    familiarity: Familiarity | None = None
    """None if the run calls nothing unknown. With attention, it judges the best patch of the object."""
    multi_label: bool = False
    parents: Mapping[str, str] = field(default_factory=dict)

    @property
    def backbones(self) -> list[BackboneConfig]:
        return [self.backbone] if self.backbone else []

    def probabilities(self, features: Array) -> Array:
        """(images, classes), from (images, dimensions) features. They sum to 1 unless `multi_label`."""
        return self.head.presence(features) if self.multi_label else self.head.probabilities(features)

    def save(self, out: str, config: TrainConfig, metrics: dict[str, Any]) -> None:
        """Finish the run that `run_folder.begin` claimed `out` for."""
        records: dict[str, Any] = {"head": self.head, "familiarity": self.familiarity}
        if attention := self.attention:
            records |= {"objects": attention.objects, "parts": attention.parts}
            records |= {"filter": attention.selector.filter, "detectors": attention.selector.detectors}
        tensors = {
            f"{name}.{key}": tensor
            for name, record in records.items()
            if record
            for key, tensor in record._asdict().items()
        }
        run_folder.write_weights(out, tensors | ({"fusion": attention.fusion} if attention else {}))
        tuned = self.backbone is not None and self.backbone.model == f"{out}/{TUNED}"
        details = {
            "classes": self.classes,
            "backbone": self.backbone and self.backbone.model_dump() | ({"model": TUNED} if tuned else {}),
            "tuned": tuned,
            "multi_label": self.multi_label,
            "parents": self.parents,
            "train": config.model_dump(),
        }
        run_folder.finish(out, KIND, details, metrics)

    @classmethod
    def load(cls, path: storage.AnyPath, light: bool = False) -> Classifier:
        """With `light`, a run without attention holds NumPy's arrays, and torch is not imported."""
        path = storage.absolute(path)
        details = run_folder.read(path, KIND)
        with run_folder.loading(path):
            config, backbone = TrainConfig.stored(details["train"]).attention, details["backbone"]
            light = light and not config.enabled
            tensors = run_folder.read_arrays(path) if light else run_folder.read_weights(path)
            if details["tuned"]:
                backbone["model"] = f"{path}/{TUNED}"
                storage.read_json(f"{path}/{TUNED}/config.json")  # Or the hub would be asked for it.
            return cls(
                details["classes"],
                backbone and BackboneConfig.stored(backbone),
                _record(Head, "head", tensors),
                _attention(config, tensors) if config.enabled else None,
                _record(Familiarity, "familiarity", tensors) if "familiarity.cut" in tensors else None,
                details.get("multi_label", False),
                details.get("parents", {}),
            )


def broader(names: Iterable[str], parents: Mapping[str, str]) -> Iterator[str]:
    """The classes above those in `names`."""
    for name in names:
        while name := parents.get(name, ""):
            yield name


def for_new_photos(trained: BackboneConfig, asked: BackboneConfig) -> BackboneConfig:
    """In float32 unless `asked` names a number format: int8 features change a few labels in a hundred."""
    dtype = asked.dtype if "dtype" in asked.model_fields_set else "float32"
    return trained.model_copy(update={"dtype": dtype})


def _record(kind: Any, name: str, tensors: Mapping[str, Array]) -> Any:
    return kind(*(tensors[f"{name}.{key}"] for key in kind._fields))


def _attention(config: AttentionConfig, tensors: Mapping[str, Array]) -> Attention:
    from autoset.models.patches import ObjectFilter, PartDetectors
    from autoset.training.attention.fusion import Attention
    from autoset.training.attention.patches import PatchSelector

    found = _record(ObjectFilter, "filter", tensors), _record(PartDetectors, "detectors", tensors)
    heads = _record(Head, "objects", tensors), _record(Head, "parts", tensors)
    return Attention(PatchSelector(config, *found), *heads, tensors["fusion"])
