"""One network that draws 64-pixel pictures from vectors, with the critic that trains it.

With noise, texts' vectors and its own critic it is the GAN-INT-CLS of Reed et al. (ICML 2016). By default a
frozen `Matcher` takes the critic's place. With image features and a pixel loss it is the decoder of SP-AEN
(Chen et al., 2018) and of f-VAEGAN-D2 (Xian et al., 2019).
"""

from collections.abc import Callable
from copy import deepcopy
from functools import cached_property
from itertools import pairwise
from math import isqrt, pi

import torch
from torch import Tensor, nn
from torch.nn.functional import l1_loss, leaky_relu, normalize

from autoset import progress
from autoset.config.drawing import GanConfig, PainterConfig
from autoset.errors import UserError
from autoset.models.zsl.layers import Mlp, verdict_loss
from autoset.models.zsl.matcher import Matcher
from autoset.models.zsl.network import epoch_steps
from autoset.models.zsl.projection import TINY

SIDE = 64
COARSEST = 4
CHUNK = 256
DETAIL = 0.1
"""Slows the learning of single pixels, which would otherwise cover a short run's pictures with a grid."""
_LAYOUT = 0.5
"""Weight of the squared distance between a picture's layout and the noise that asked for it."""
MEMORY = 100
"""Steps that the generator's weights are averaged over. The average draws more steadily than any step."""


def _widths(finest: int, stride: int) -> list[int]:
    return [finest << level for level in range((SIDE // stride // COARSEST).bit_length())]


def _layouts(pictures: Tensor, size: int) -> Tensor:
    """(n, size): the lowest cosine waves of each picture's brightness, which say where light and dark go."""
    waves = (torch.arange(isqrt(size) + 1)[:, None] * (torch.arange(SIDE) + 0.5) * pi / SIDE).cos()
    return (waves @ pictures.mean(1) @ waves.T).flatten(1)[:, 1 : size + 1]


class Generator(nn.Module):
    def __init__(self, config: PainterConfig, size: int) -> None:
        super().__init__()
        widths, stride = _widths(config.width, config.stride)[::-1], config.stride
        self.encoder = Mlp(size, 4 * config.code, config.code)
        self.start = nn.Linear(config.code + config.noise, widths[0] * COARSEST**2, bias=False)
        layers: list[nn.Module] = []
        for wide, narrow in pairwise(widths):
            layers += [nn.BatchNorm2d(wide), nn.ReLU(), nn.ConvTranspose2d(wide, narrow, 4, 2, 1, bias=False)]
        self.layers = nn.Sequential(*layers, nn.BatchNorm2d(config.width), nn.ReLU())
        self.colour = nn.Sequential(
            nn.Conv2d(config.width, 3, 1), nn.Upsample(scale_factor=stride, mode="bilinear")
        )
        detail = nn.Conv2d(config.width, 3 * stride**2, 1, bias=False)
        nn.init.zeros_(detail.weight)
        self.detail = nn.Sequential(detail, nn.PixelShuffle(stride))

    def encode(self, vectors: Tensor) -> Tensor:
        """Unit codes: all that the pictures are told."""
        return normalize(self.encoder(vectors))

    def forward(self, vectors: Tensor, noise: Tensor) -> Tensor:
        """(pictures, 3, SIDE, SIDE), from -1 to 1."""
        codes = self.encode(vectors)
        start = self.start(torch.cat([codes * codes.shape[1] ** 0.5, noise], 1))
        maps = self.layers(start.view(len(start), COARSEST, COARSEST, -1).permute(0, 3, 1, 2))
        return (self.colour(maps) + DETAIL * self.detail(maps)).tanh()


class Critic(nn.Module):
    def __init__(self, config: PainterConfig, size: int) -> None:
        super().__init__()
        widths, stride = _widths(config.critic_width, config.stride), config.stride
        layers = [nn.PixelUnshuffle(stride), nn.Conv2d(3 * stride**2, widths[0], 1), nn.LeakyReLU(0.2)]
        for narrow, wide in pairwise(widths):
            layers += [nn.Conv2d(narrow, wide, 4, 2, 1), nn.LeakyReLU(0.2)]
        self.look = nn.Sequential(*layers)
        self.encoder = nn.Linear(size, config.code)
        self.tiled = Mlp(widths[-1] + config.code, widths[-1], 1)
        self.variety = nn.Linear(widths[-1] * COARSEST**2, 1)
        self.projection = nn.Linear(widths[-1] * COARSEST**2, config.code)

    def forward(self, maps: Tensor, vectors: Tensor) -> Tensor:
        """Logits that each of `look`'s maps is of a photo that fits its vector."""
        codes, cells = leaky_relu(self.encoder(vectors), 0.2), maps.flatten(2).mT
        tiled = self.tiled(cells, codes[:, None].expand(-1, COARSEST**2, -1)).mean((1, 2))
        # Seeing how much the batch varies keeps the generator from ignoring its noise.
        tiled = tiled + self.variety((cells.flatten(1).var(0) + TINY).sqrt())
        # The product (Miyato and Koyama, 2018) makes the vector count from the first steps.
        return tiled + (self.projection(cells.flatten(1)) * codes).sum(1) / codes.shape[1] ** 0.5


class ImageGan(nn.Module):
    """Takes vectors of about unit variance. Photos and pictures are (n, SIDE, SIDE, 3) bytes."""

    def __init__(self, config: PainterConfig, size: int) -> None:
        super().__init__()
        self.config, self.steps = config, 0
        self._matching = config.matching if isinstance(config, GanConfig) else 0
        self.learner = Generator(config, size)
        self.generator = deepcopy(self.learner).requires_grad_(False)
        self.critic = Critic(config, size)

    def noise(self, count: int) -> Tensor:
        return torch.randn(count, self.config.noise)

    @torch.no_grad()
    def draw(self, vectors: Tensor, noise: Tensor | None = None) -> Tensor:
        self.generator.eval()
        noise = self.noise(len(vectors)) if noise is None else noise
        pictures = torch.cat(list(map(self.generator, vectors.split(CHUNK), noise.split(CHUNK), strict=True)))
        return (pictures * 127.5 + 127.5).round().byte().permute(0, 2, 3, 1)

    def fit(self, photos: Tensor, describe: Callable[[Tensor], Tensor]) -> None:
        """`describe` gives a vector for each of some rows of `photos`."""
        steps = self.config.epochs * epoch_steps(len(photos), self.config.batch)
        with progress.bar("learn to draw", steps) as advance:
            for _ in range(steps):
                rows = torch.randint(len(photos), (self.config.batch,))
                self.step(photos[rows], describe(rows))
                advance(1)

    def step(self, photos: Tensor, vectors: Tensor) -> None:
        config, count = self.config, len(photos)
        if config.mirror:
            photos = torch.cat([photos[: count // 2].flip(2), photos[count // 2 :]])
        real = photos.permute(0, 3, 1, 2) / 127.5 - 1
        between = round(config.between * count) if isinstance(config, GanConfig) else 0
        asked = torch.cat([vectors, vectors.lerp(vectors.roll(1, 0), 0.5)[:between]])
        noise = self.noise(len(asked))
        if self._matching:
            # A generator that must match a photo would ignore true noise. So it gets the photo's layout.
            layouts = _layouts(real, config.noise)
            spreads = (layouts.square().mean(0) + 1).sqrt()
            noise[:count] = layouts / spreads
        drawn = self.learner(asked, noise)
        losses = [config.pixel * l1_loss(drawn[:count], real)]
        if self._matching:
            losses[0] += self._matching * self._matcher.loss(drawn[:count], real)
            losses[0] += (
                _LAYOUT
                * (_layouts(drawn[:count], config.noise) / spreads - noise[:count]).square().sum()
                / max(layouts.numel(), 1)
            )
        if config.adversarial or config.perceptual:
            # One look at the drawn pictures serves both players, who then move at the same time.
            real_maps, drawn_maps = self.critic.look(real), self.critic.look(drawn)
            verdicts = self.critic(drawn_maps, asked)
            losses[0] += config.adversarial * verdict_loss(verdicts, True)
            losses[0] += config.perceptual * l1_loss(drawn_maps[:count], real_maps.detach())
            mismatched = self.critic(real_maps, vectors.roll(1, 0))
            losses.append(
                verdict_loss(self.critic(real_maps, vectors), True)
                + (verdict_loss(mismatched, False) + verdict_loss(verdicts[:count], False)) / 2
            )
        if not losses[0].isfinite():
            raise UserError("Learning to draw diverged. Lower the rate under `drawing` in `autoset config`.")
        self._optimiser.zero_grad()
        for loss, player in zip(losses, (self.learner, self.critic), strict=False):
            loss.backward(inputs=list(player.parameters()), retain_graph=True)
        self._optimiser.step()
        self.steps += 1
        for average, latest in self._averaged:
            average.lerp_(latest, max(1 / MEMORY, 10 / (self.steps + 9)))

    @cached_property
    def _matcher(self) -> Matcher:
        assert isinstance(self.config, GanConfig)
        return Matcher(self.config.matcher, self.learner.start.weight.device)

    @cached_property
    def _optimiser(self) -> torch.optim.Adam:
        config, detail = self.config, self.learner.detail[0].weight
        rest = [w for w in (*self.learner.parameters(), *self.critic.parameters()) if w is not detail]
        # A pretrained network sees a grid for what it is, and needs fine detail.
        optimiser = torch.optim.Adam(rest, config.rate, (0.5, 0.999), fused=True)
        optimiser.add_param_group({"params": [detail], "lr": config.rate / (DETAIL if self._matching else 1)})
        return optimiser

    @cached_property
    def _averaged(self) -> list[tuple[Tensor, Tensor]]:
        pairs = zip(self.generator.state_dict().values(), self.learner.state_dict().values(), strict=True)
        return [pair for pair in pairs if pair[0].is_floating_point()]
