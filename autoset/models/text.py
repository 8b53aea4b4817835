"""Vectors for words and sentences, from a sentence-transformers model."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from threading import Lock
from typing import Any

import numpy as np

from autoset.config import ENGLISH
from autoset.models.backbones import hub
from autoset.models.light import bert

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_ENGLISH_SHARE, _FEWEST_WORDS = 0.4, 50
_WORTH_A_GPU = 10_000
"""Texts that take about as long on a CPU as the library takes to import."""
_WORD_STARTS = "", "▁", "Ġ"
"""How WordPiece, SentencePiece and byte-pair tokens mark the start of a word."""


def quiet_transformers() -> None:
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()


@cache
def _encoder(model: str) -> Any:
    from sentence_transformers import SentenceTransformer  # Seconds to import, so only when needed.

    quiet_transformers()
    return SentenceTransformer(str(hub.folder(model)), local_files_only=True)


_light_encoder, _lock = cache(bert.Bert), Lock()


def _has_gpu() -> bool:
    import torch

    return torch.cuda.is_available()


def embed_texts(texts: Sequence[str], model: str) -> np.ndarray:
    """A unit vector for each text."""
    with _lock:  # A model is loaded once, and the library's tokenizers cannot be shared between threads.
        if not bert.supports(model) or (len(texts) > _WORTH_A_GPU and _has_gpu()):
            return _encoder(model).encode(
                list(texts), batch_size=256, normalize_embeddings=True, show_progress_bar=False
            )
        encoder = _light_encoder(model)
    return encoder.embed(texts)


def whole_words(words: Iterable[str], model: str) -> set[str]:
    """Those of `words` that the model has a token of their own for, as it has for common real words."""
    pieces = _pieces(model)
    return {word for word in words if any(start + word in pieces for start in _WORD_STARTS)}


@cache
def _pieces(model: str) -> dict[str, int]:
    return (bert.tokenizer(model) if bert.supports(model) else _encoder(model).tokenizer).get_vocab()


def for_language(counts: Mapping[str, int]) -> str:
    """The default model that suits a log with these counts of words.

    Short ASCII words are left out, since every language has some that are also English.
    """
    words = {w: n for w, n in counts.items() if w.isalpha() and (len(w) > 3 or not w.isascii())}
    english = sum(words[word] for word in whole_words(filter(str.isascii, words), ENGLISH))
    can_tell = len(words) >= _FEWEST_WORDS or not all(map(str.isascii, words))
    is_foreign = can_tell and english < _ENGLISH_SHARE * sum(words.values())
    return MULTILINGUAL if is_foreign and hub.fetch(MULTILINGUAL, "the log is not in English") else ENGLISH
