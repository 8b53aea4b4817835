"""`autoset tower`: a backbone trained from pixels on clicks alone."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import yaml
from sklearn.metrics import average_precision_score
from torch import Tensor
from torch.nn.functional import normalize

from autoset import storage
from autoset.config import ConfigSource, Settings, load
from autoset.config.tower import TowerConfig
from autoset.models.backbones.backbone import DEVICE, normaliser
from autoset.models.descent import random_views, train_epochs
from autoset.models.seeding import seeded
from autoset.models.text import quiet_transformers
from autoset.models.tower import Tower
from autoset.pipeline.recipe import Recipe
from autoset.training import run_folder
from autoset.training.tower import documents as click_documents
from autoset.training.tower.documents import ClickDocuments

KIND = "tower"
SPACE, BUILD_CONFIG = "space.safetensors", "build.yaml"
_QUERIES, _CANDIDATES = 500, 5000
"""The most words and validation images with which retrieval is measured."""


def train_tower(
    log: storage.AnyPath | Sequence[storage.AnyPath],
    *,
    out: storage.AnyPath,
    images: storage.AnyPath | None = None,
    work: storage.AnyPath | None = None,
    config: ConfigSource = None,
    settings: Settings = None,
) -> dict[str, Any]:
    """Train a convolutional network to predict each image's queries, and return its metrics.

    The folder `out` then serves as `backbone.model`, and its `build.yaml` is a config for builds that
    download nothing. The other arguments are as for `build`. Without `work`, nothing is kept for later runs.
    """
    started, resolved = time.process_time(), load(config, settings)
    out = run_folder.check(out, KIND, local=True)
    with Recipe.without_classes(log, images, None, work, resolved) as (recipe, runner):
        rows, joined = recipe.read(runner)
        data = click_documents.read(joined, recipe.work, resolved)
        counts = {**data.counts, "unreadable_rows": sum(rows.total.unreadable.values())}
    run_folder.begin(out, KIND)
    tower, features = _train(data, resolved.tower)
    space = tower.in_one_space()
    metrics = {
        **_measure(tower, space, features, data),
        "words": len(data.words),
        "counts": counts,
        "cpu_seconds": round(time.process_time() - started, 1),
    }
    quiet_transformers()
    tower.convolutions.save_pretrained(out)
    run_folder.write_weights(out, space, SPACE)
    _write_text_model(f"{out}/text", data.words, space["words"])
    build = {
        "backbone": {"model": out, "size": resolved.tower.size},
        "labels": {"first_look": None, "second_opinion": None, "visual_weight": _visual_weight(metrics)},
        "text_model": f"{out}/text",
    }
    storage.write_bytes(f"{out}/{BUILD_CONFIG}", yaml.safe_dump(build, allow_unicode=True).encode())
    run_folder.finish(out, KIND, {"words": data.words, "tower": resolved.tower.model_dump()}, metrics)
    return metrics


def _visual_weight(metrics: dict[str, Any]) -> float:
    """A tower that retrieves its held-out images poorly would overrule right clicks with wrong looks."""
    gained = (metrics["mean_average_precision"] - metrics["chance_precision"]) / max(
        1 - metrics["chance_precision"], 1e-6
    )
    return round(float(np.clip(gained, 0.01, 0.9)) ** 0.5, 2)


def _train(data: ClickDocuments, config: TowerConfig) -> tuple[Tower, Tensor]:
    """The tower after its last epoch, and its features of the validation images."""
    normalise = normaliser({})

    def pixels(rows: np.ndarray) -> Tensor:
        return normalise(torch.from_numpy(data.pixels[rows]))

    def loss(rows: np.ndarray) -> Tensor:
        cosines = tower(tower.features(random_views(pixels(rows), config.crop)), data.documents[rows])
        return config.regulariser * tower.redundancy() - cosines.mean()

    with seeded(config.seed):
        tower = Tower(config, len(data.words)).to(DEVICE)
        list(train_epochs(tower.parameters(), loss, data.train, config))
    with torch.no_grad():
        rows, tower = data.validation[:_CANDIDATES], tower.eval()
        features = [
            tower.features(pixels(rows[n : n + config.batch])) for n in range(0, len(rows), config.batch)
        ]
    return tower.cpu(), torch.cat(features).cpu()


@torch.no_grad()
def _measure(
    tower: Tower, space: dict[str, Tensor], features: Tensor, data: ClickDocuments
) -> dict[str, Any]:
    """On validation images. An image is relevant to a word if it was clicked under it."""
    documents = data.documents[data.validation[: len(features)]]
    relevant = documents[:, :_QUERIES].toarray() > 0
    scores = normalize((features - space["mean"]) @ space["projection"]) @ space["words"][:_QUERIES].T
    asked = np.flatnonzero(relevant.any(0))
    precisions = [average_precision_score(relevant[:, word], scores[:, word]) for word in asked]
    chances = [average_precision_score(relevant[:, word], torch.zeros(len(scores))) for word in asked]
    similarities = [cosines.abs() for cosines in tower.filter_cosines()]
    figures = {
        "cosine": tower(features, documents).mean(),
        "mean_average_precision": np.mean(precisions or 0),
        "chance_precision": np.mean(chances or 0),
        "filter_similarity": np.mean([layer.mean() for layer in similarities]),
        "nearest_filter_similarity": np.mean([layer.amax(1).mean() for layer in similarities]),
    }
    return {name: round(float(value), 4) for name, value in figures.items()}


def _write_text_model(path: str, words: list[str], vectors: Tensor) -> None:
    """The word vectors as a sentence-transformers model, in which a text is the mean of its words."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate([*words, "[UNK]"])}, "[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(strip_accents=False)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    weights = torch.cat([vectors, torch.zeros_like(vectors[:1])])
    model = SentenceTransformer(modules=[StaticEmbedding(tokenizer, weights)], device="cpu")
    model.save(path, create_model_card=False)
