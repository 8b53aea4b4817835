"""The baseline of Xian et al. (2018): draw the unseen classes, and train a classifier on the drawings."""

import torch
from PIL import Image
from torch import Tensor

from autoset.config.backbone import BackboneConfig
from autoset.config.zsl import Training, ZslConfig
from autoset.models.backbones.backbone import Backbone
from autoset.models.zsl.image_gan import ImageGan
from autoset.models.zsl.on_pixels import OnPixels, drawing_of
from autoset.models.zsl.problem import Shape, ZslProblem
from autoset.models.zsl.synthesis import Synthesiser


class DrawnImages(OnPixels, Synthesiser):
    def __init__(self, config: ZslConfig, shape: Shape) -> None:
        gan = drawing_of(config).gan
        super().__init__(config, shape, Training(epochs=gan.epochs, batch=gan.batch))
        self.painter = ImageGan(gan, self.semantic_size)

    def step(self, problem: ZslProblem, progress: float) -> None:
        rows = torch.randint(len(problem.train), (self.batch,))
        self.painter.step(
            self.pictured.photos[rows], self.jittered(problem.semantics[problem.train.labels[rows]])
        )

    def imagine(self, semantics: Tensor) -> Tensor:
        """The backbone is most of the cost, so a class's rows share `drawing.per_class` pictures."""
        assert self.config.backbone
        classes, owners = semantics.unique_consecutive(dim=0, return_inverse=True)
        each = self.config.drawing.per_class
        features = embed_pictures(self.painter.draw(classes.repeat_interleave(each, 0)), self.config.backbone)
        return self.project_features(features)[owners * each + torch.arange(len(owners)) % each]


def embed_pictures(pictures: Tensor, backbone: BackboneConfig) -> Tensor:
    with torch.device("cpu"):  # transformers loads under no other default device.
        features = Backbone(backbone).embed(list(map(Image.fromarray, pictures.cpu().numpy())))
    return torch.from_numpy(features).to(pictures.device)
