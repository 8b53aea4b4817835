"""A trained classifier, and the folder that holds all of it."""

import logging
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from typing import Any

import torch
from torch import Tensor

from autoset import storage
from autoset.config.backbone import BackboneConfig
from autoset.config.drawing import PixelZslConfig
from autoset.config.zsl import ZslConfig
from autoset.errors import UserError
from autoset.features import extract
from autoset.inputs.queries import normalise_one
from autoset.models.seeding import seeded_device
from autoset.models.zsl import PIXEL_METHODS, lookup
from autoset.models.zsl.method import Method
from autoset.models.zsl.problem import Shape
from autoset.training import run_folder
from autoset.zsl import chance, encoding
from autoset.zsl.protocol import Calibration
from autoset.zsl.semantics import NewClasses, Semantics

KIND = "zero-shot"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    classes: list[str]
    """The seen ones first."""
    semantics: Semantics
    method: Method
    calibration: Calibration
    backbone: BackboneConfig | None
    """What turns a photo into features. None if the features came ready-made."""

    @property
    def backbones(self) -> list[BackboneConfig]:
        return [backbone for backbone in (self.backbone, self.semantics.vision_language) if backbone]

    def probabilities(self, features: Tensor) -> Tensor:
        """(images, classes), from the features of each of `backbones`, side by side."""
        extract.check_width(features, self.method.shape.features)
        with seeded_device(self.method.config) as device:
            scores = self.method.scores(features.float().to(device))
        return self.calibration.logits(scores, self.method.seen).softmax(1).cpu()

    def with_classes(self, source: NewClasses) -> Run:
        """A copy that also knows the classes in a table of attributes or descriptions, or in a list."""
        names, vectors = self.semantics.of_new(source)
        known = set(map(normalise_one, self.classes))
        for name in names:
            if normalise_one(name) in known:
                raise UserError(f"The run already has the class {name!r}. Give only new classes.")
        if self.calibration.offset == chance.NEVER:
            log.warning("This run's semantics predict nothing, so it never chooses a class without images.")
        semantics = replace(self.semantics, vectors=torch.cat([self.semantics.vectors, vectors]))
        method = deepcopy(self.method)
        with seeded_device(method.config) as device:
            method.place(semantics.vectors.to(device))
        return replace(self, classes=self.classes + names, semantics=semantics, method=method)

    def save(self, out: str, metrics: dict[str, Any]) -> None:
        run_folder.begin(out, KIND)
        tensors = {"semantics": self.semantics.vectors, **self.method.state_dict()}
        run_folder.write_weights(out, tensors)
        details = {
            "classes": self.classes,
            "shape": self.method.shape._asdict(),
            "choice": asdict(self.calibration),
            "text_model": self.semantics.text_model,
            "attributes": self.semantics.attributes,
            "text_encoder": self.semantics.encoder and encoding.save(out, self.semantics.encoder),
            "backbone": self.backbone and self.backbone.model_dump(),
            "vision_language": self.semantics.vision_language and self.semantics.vision_language.model_dump(),
            "zsl": self.method.config.model_dump(),
        }
        run_folder.finish(out, KIND, details, metrics)

    @classmethod
    def load(cls, path: storage.AnyPath, device: str = "auto") -> Run:
        path = storage.absolute(path)
        details = run_folder.read(path, KIND)
        with run_folder.loading(path):
            kind = PixelZslConfig if details["zsl"]["method"] in PIXEL_METHODS else ZslConfig
            config = kind.stored(details["zsl"] | {"device": device})
            tensors = run_folder.read_weights(path)
            encoder = details.get("text_encoder") and encoding.load(path, details["text_encoder"])
            vectors = tensors.pop("semantics")
            backbone, vision_language = (
                stored and BackboneConfig.stored(stored)
                for stored in (details["backbone"], details.get("vision_language"))
            )
            semantics = Semantics(
                vectors, details["text_model"], details["attributes"], encoder, vision_language
            )
            with seeded_device(config) as place:
                method = lookup(config.method)(config, Shape(**details["shape"]))
                method.restore({name: tensor.to(place) for name, tensor in tensors.items()})
            return cls(details["classes"], semantics, method, Calibration(**details["choice"]), backbone)
