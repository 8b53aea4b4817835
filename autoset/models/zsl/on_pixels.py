"""What the methods that learn to draw have in common."""

from collections.abc import Iterator

from autoset.config.drawing import DrawingConfig, PixelZslConfig
from autoset.config.zsl import ZslConfig
from autoset.errors import UserError
from autoset.models.zsl.network import Network
from autoset.models.zsl.problem import Pictured, ZslProblem


def drawing_of(config: ZslConfig) -> DrawingConfig:
    if not isinstance(config, PixelZslConfig):
        raise UserError(f"{config.method} needs the photos themselves. Run it with `autoset zsl train`.")
    return config.drawing


class OnPixels(Network):
    config: PixelZslConfig

    def fit(self, problem: ZslProblem) -> Iterator[int]:
        assert isinstance(problem.train, Pictured)
        # In the order of the projected examples that `prepare` and `step` are given.
        self.pictured = problem.train
        return super().fit(problem)
