"""The character and word CNN-RNN text encoders of Reed et al. (CVPR 2016)."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool1d

from autoset import progress
from autoset.config.text_encoder import TextEncoderConfig
from autoset.inputs.queries import normalise_one
from autoset.models.examples import Examples
from autoset.models.zsl.layers import ranking_violations
from autoset.models.zsl.method import CHUNK, Fitted
from autoset.models.zsl.network import epoch_steps
from autoset.models.zsl.projection import Projection

PADDING, UNKNOWN, FIRST = range(3)

log = logging.getLogger(__name__)


class Architecture(NamedTuple):
    length: int
    """Tokens that are read. The convolutions shorten them to 8 steps."""
    convolutions: int
    kernel: int
    pool: int


ARCHITECTURES = {"words": Architecture(30, 2, 3, 2), "characters": Architecture(201, 3, 5, 3)}


@dataclass(frozen=True)
class Pairs:
    """Which texts go with which image: image i has those at `choices[starts[i]:][:counts[i]]`."""

    texts: list[str]
    choices: Tensor
    starts: Tensor
    counts: Tensor

    def __getitem__(self, images: Tensor) -> Pairs:
        return Pairs(self.texts, self.choices, self.starts[images], self.counts[images])

    def draw(self, images: Tensor) -> Tensor:
        """The number of one random text for each image."""
        choices, starts, counts = (
            part.to(images.device) for part in (self.choices, self.starts, self.counts)
        )
        return choices[starts[images] + torch.randint(2**31, images.shape) % counts[images]]


class CnnRnn(nn.Module):
    def __init__(self, config: TextEncoderConfig, architecture: Architecture, tokens: int, size: int) -> None:
        super().__init__()
        self.pool, width = architecture.pool, config.width
        self.embedding = nn.Embedding(tokens, width, PADDING)
        self.convolutions = nn.ModuleList(
            nn.Conv1d(width, width, architecture.kernel, padding="same")
            for _ in range(architecture.convolutions)
        )
        self.rnn = nn.GRU(width, config.hidden, batch_first=True)
        self.output = nn.Linear(config.hidden, size)

    def forward(self, tokens: Tensor) -> Tensor:
        """Padding is masked throughout, so a text's vector does not depend on the others in the batch."""
        tokens = tokens[:, : int((tokens != PADDING).sum(1).max())]
        steps, mask = self.embedding(tokens).mT, (tokens != PADDING)[:, None].float()
        for convolution in self.convolutions:
            steps = max_pool1d(convolution(steps).relu() * mask, self.pool, ceil_mode=True)
            mask = max_pool1d(mask, self.pool, ceil_mode=True)
        states, _ = self.rnn(steps.mT)
        return self.output((mask @ states)[:, 0] / mask.sum(2))


class TextEncoder(Fitted):
    """Puts texts where the features of their images lie. All its members share that space."""

    absent_from: Tensor
    """For each seen class, the member that did not learn from it, if there are several."""

    def __init__(self, config: TextEncoderConfig, words: list[str], features: int) -> None:
        """`words` is the vocabulary, which characters do without. `features` is the images' length."""
        super().__init__()
        self.config, self.features, self.by_word = config, features, config.tokens != "characters"
        self.architecture = ARCHITECTURES["words" if self.by_word else "characters"]
        self.numbers = {word: number for number, word in enumerate(words, FIRST)} if self.by_word else {}
        self.project = Projection("whiten", features, config.features)
        tokens = FIRST + (len(words) if self.by_word else 256)
        self.members = nn.ModuleList(
            CnnRnn(config, self.architecture, tokens, self.project.size) for _ in range(config.folds)
        )

    def split(self, text: str) -> list[int]:
        """All the tokens of a text. Characters are UTF-8 bytes, so that every script has them."""
        text = normalise_one(text)
        if self.by_word:
            return [self.numbers.get(word, UNKNOWN) for word in text.split()] or [UNKNOWN]
        return [FIRST + byte for byte in text.encode()] or [UNKNOWN]

    def warn_of_long(self, texts: Sequence[str]) -> None:
        if cut := sum(len(self.split(text)) > self.architecture.length for text in texts):
            log.warning("Reading only the first %d tokens of %d long texts.", self.architecture.length, cut)

    def fit(self, train: Examples, pairs: Pairs) -> None:
        """With several members, each leaves out a share of the classes."""
        config, tokens = self.config, self._tokens(pairs.texts)
        self.project.fit(train.features)
        images = self.project(train.features) / self.project.size**0.5
        order, counts = train.labels.argsort(stable=True), train.counts()
        starts, steps = counts.cumsum(0) - counts, config.epochs * epoch_steps(len(train), config.batch)
        # At random: a class list may repeat a pattern, such as each product in three colours.
        known = counts.nonzero()[:, 0]
        self.absent_from = torch.zeros_like(counts).index_put(
            (known,), torch.randperm(len(known)) % config.folds
        )
        with progress.bar("learn to read", config.folds * steps) as advance:
            for fold, member in enumerate(self.members):
                own = known[self.absent_from[known] != fold] if config.folds > 1 else known
                optimiser = torch.optim.Adam(member.parameters(), config.rate, fused=True)
                schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
                for _ in range(steps):
                    classes = own[torch.randperm(len(own))[: config.batch]]
                    rows = order[starts[classes] + torch.randint(2**31, classes.shape) % counts[classes]]
                    texts = tokens[pairs.draw(rows)]
                    hidden = (torch.rand(texts.shape) < config.dropout) & (texts != PADDING)
                    optimiser.zero_grad()
                    joint_loss(images[rows] @ member(texts.masked_fill(hidden, UNKNOWN)).T).backward()
                    optimiser.step()
                    schedule.step()
                    advance(1)

    @torch.no_grad()
    def forward(self, texts: Sequence[str], seen_class: int | None = None) -> Tensor:
        """A vector for each text. Those of a seen class come from the member that never saw the class.

        Its vector is then no better than an unseen class's, and validation on it tells the truth.
        """
        members = list(self.members)
        if seen_class is not None and seen_class < len(self.absent_from):
            members = [members[int(self.absent_from[seen_class])]]
        chunks = self._tokens(texts).split(CHUNK)
        return torch.stack([torch.cat([member(chunk) for chunk in chunks]) for member in members]).mean(0)

    def of_classes(self, texts: Sequence[Sequence[str]], seen: int = 0) -> Tensor:
        """The mean vector of each class's texts. The first `seen` classes are those of `fit`."""
        return torch.stack([self(own, n if n < seen else None).mean(0) for n, own in enumerate(texts)])

    def _tokens(self, texts: Sequence[str]) -> Tensor:
        length = self.architecture.length
        rows = [(self.split(text) + [PADDING] * length)[:length] for text in texts]
        return torch.tensor(rows, dtype=torch.int32, device=next(self.parameters()).device)


def joint_loss(scores: Tensor) -> Tensor:
    """For (images, texts) scores of pairs from distinct classes: each should pick the other, by a margin."""
    own = torch.arange(len(scores))
    return (ranking_violations(scores, own, 1).mean(1) + ranking_violations(scores.T, own, 1).mean(1)).mean()
