"""A text encoder with the GAN that draws from it, and the folder that holds both."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torch.nn.functional import normalize

from autoset import storage
from autoset.config.drawing import GanConfig
from autoset.errors import UserError, suggest
from autoset.inputs.queries import normalise_one
from autoset.models.cnn_rnn import TextEncoder
from autoset.models.zsl.image_gan import ImageGan
from autoset.training import run_folder
from autoset.zsl import encoding

KIND = "drawing"

log = logging.getLogger(__name__)


def standard(vectors: Tensor) -> Tensor:
    """Texts' vectors at the one length that the painter takes, however many were averaged or mixed."""
    return normalize(vectors, dim=-1) * vectors.shape[-1] ** 0.5


@dataclass(frozen=True)
class DrawingRun:
    encoder: TextEncoder
    painter: ImageGan

    def read(self, texts: Sequence[str]) -> Tensor:
        """The vectors of a user's texts, with a word about whatever the encoder cannot take in."""
        encoder = self.encoder
        for text in texts:
            if not (words := normalise_one(text).split()):
                raise UserError(f"There is nothing to draw in {text!r}. Describe the picture in words.")
            if encoder.by_word and (unknown := [word for word in words if word not in encoder.numbers]):
                hint = suggest(unknown[0], encoder.numbers)
                if unknown == words:
                    raise UserError(f"The run knows no word of {text!r}. Use those it was trained on.{hint}")
                log.warning("The run does not know %s.%s", ", ".join(map(repr, unknown)), hint)
        encoder.warn_of_long(texts)
        return standard(encoder(texts))

    def save(self, out: str, metrics: dict[str, Any]) -> None:
        run_folder.begin(out, KIND)
        run_folder.write_weights(out, self.painter.state_dict())
        details = {"text_encoder": encoding.save(out, self.encoder), "gan": self.painter.config.model_dump()}
        run_folder.finish(out, KIND, details, metrics)

    @classmethod
    def load(cls, path: storage.AnyPath) -> DrawingRun:
        path = storage.absolute(path)
        if run_folder.kind_of(path) != KIND:
            raise UserError(f"{path} cannot draw from text. Give the --out folder of `autoset draw train`.")
        details = run_folder.read(path, KIND)
        with run_folder.loading(path):
            encoder = encoding.load(path, details["text_encoder"])
            painter = ImageGan(GanConfig.stored(details["gan"]), encoder.project.size)
            painter.load_state_dict(run_folder.read_weights(path))
            return cls(encoder, painter)
