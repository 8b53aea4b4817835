"""From what the user names on the command line to a zero-shot problem."""

from collections.abc import Sequence

from autoset import storage
from autoset.config import Config
from autoset.errors import UserError
from autoset.models.zsl import PIXEL_METHODS
from autoset.zsl import xlsa
from autoset.zsl.data import ZslData


def read(
    data: storage.AnyPath,
    config: Config,
    *,
    unseen: storage.AnyPath | Sequence[str] | None = None,
    semantics: storage.AnyPath | None = None,
    test: storage.AnyPath | None = None,
    unlabelled: storage.AnyPath | None = None,
    by_name: bool = False,
) -> ZslData:
    """With `by_name`, a vision-language model reads a built dataset's words and photos, if it can."""
    path = storage.absolute(data)
    if not xlsa.recognise(path):
        from autoset.zsl import built

        return built.read(path, config, unseen, semantics, test, unlabelled, by_name)
    if config.zsl.method in PIXEL_METHODS or config.text_encoder.tokens:
        asked = "A text encoder" if config.text_encoder.tokens else config.zsl.method
        raise UserError(f"{asked} needs a built dataset, and {path} holds only features and class vectors.")
    if unseen or test or unlabelled:
        raise UserError(f"{path} brings its own splits. Leave out --unseen, --test and --unlabelled.")
    return xlsa.read(path, semantics, config.text_model)
