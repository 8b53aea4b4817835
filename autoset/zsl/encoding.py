"""Training a text encoder on a dataset's images and texts, and keeping it in a run's folder."""

from collections import Counter
from dataclasses import replace
from itertools import chain
from math import ceil
from typing import Any

from autoset.config import Config
from autoset.config.text_encoder import TextEncoderConfig
from autoset.errors import UserError
from autoset.inputs.queries import normalise_one
from autoset.models.cnn_rnn import Pairs, TextEncoder
from autoset.models.examples import Examples
from autoset.models.seeding import seeded_device
from autoset.training import run_folder

FILE = "text_encoder.safetensors"


def learn(
    train: Examples, pairs: Pairs, rare_below: int, config: Config, counts: Counter[str]
) -> TextEncoder:
    """Train an encoder on the images that have texts, and add what it leaves out to `counts`."""
    settings, has_text = config.text_encoder, pairs.counts > 0
    counts["without_text"] = int((~has_text).sum())
    train, pairs = Examples(train.features, train.labels)[has_text], pairs[has_text]
    classes = len(train.labels.unique())
    if classes - (ceil(classes / settings.folds) if settings.folds > 1 else 0) < 2:
        raise UserError(
            f"Only {classes} classes have training images with texts, too few for a text encoder. "
            "Mine more classes, or add captions."
        )
    words = _vocabulary(pairs, rare_below)
    if settings.tokens == "characters":  # It has no vocabulary, and could learn a rare word by heart.
        pairs = replace(pairs, texts=_only(set(words), pairs.texts))
    with seeded_device(config.zsl) as device:
        encoder = TextEncoder(settings, words, train.features.shape[1])
        encoder.warn_of_long(pairs.texts)
        encoder.fit(train.to(device), pairs)
    return encoder.cpu()


def save(out: str, encoder: TextEncoder) -> dict[str, Any]:
    """Returns what `load` needs, for the run's index."""
    run_folder.write_weights(out, encoder.state_dict(), FILE)
    return {
        "config": encoder.config.model_dump(),
        "words": list(encoder.numbers),
        "features": encoder.features,
    }


def load(run: str, details: dict[str, Any]) -> TextEncoder:
    encoder = TextEncoder(TextEncoderConfig.stored(details["config"]), details["words"], details["features"])
    encoder.restore(run_folder.read_weights(run, FILE))
    return encoder.cpu()


def _vocabulary(pairs: Pairs, rare_below: int) -> list[str]:
    """A run may be shared, and a word that few images were clicked for may be personal."""
    words = [normalise_one(text).split() for text in pairs.texts]
    images: Counter[str] = Counter()
    spans = Counter(zip(pairs.starts.tolist(), pairs.counts.tolist(), strict=True))
    for (start, count), sharing in spans.items():
        used = chain.from_iterable(words[n] for n in pairs.choices[start : start + count].tolist())
        images.update(dict.fromkeys(used, sharing))
    return sorted(word for word, count in images.items() if count >= rare_below)


def _only(words: set[str], texts: list[str]) -> list[str]:
    return [" ".join(word for word in normalise_one(text).split() if word in words) for text in texts]
