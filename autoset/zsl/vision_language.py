"""The model that matches photos to the words of classes."""

import logging

from autoset.config import Config
from autoset.config.backbone import BackboneConfig
from autoset.dataset.reader import BuiltDataset
from autoset.features import extract
from autoset.models.backbones import hub, siglip

log = logging.getLogger(__name__)


def choose(dataset: BuiltDataset, config: Config) -> BackboneConfig | None:
    """The one that the user names now, or else the build's. None, with a warning, if there is none."""
    model = config.labels.second_opinion
    if "second_opinion" not in config.labels.model_fields_set:
        model = dataset.record.config.get("labels", {}).get("second_opinion", model)
    if not model or not hub.fetch(model, "the unseen classes are known only by words"):
        log.warning(
            "Without a vision-language model, words say little about what a class looks like. "
            "Set labels.second_opinion to a SigLIP model, or give attributes with --semantics."
        )
        return None
    backbone = siglip.backbone(model).model_copy(update={"dtype": config.backbone.dtype})
    return extract.backbone(backbone, Config())
