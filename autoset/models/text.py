"""Vectors for words and sentences, from sentence-transformers."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from autoset.models.backbones import hub


def quiet_transformers() -> None:
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()


@cache
def _encoder(model: str) -> Any:
    from sentence_transformers import SentenceTransformer  # Seconds to import, so only when needed.

    quiet_transformers()
    return SentenceTransformer(str(hub.folder(model)), local_files_only=True)


def embed_texts(texts: Sequence[str], model: str) -> np.ndarray:
    """A unit vector for each text."""
    return _encoder(model).encode(
        list(texts), batch_size=256, normalize_embeddings=True, show_progress_bar=False
    )
