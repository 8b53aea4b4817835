"""A trained run as one ONNX graph, from a photo's pixels to its scores."""

import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch.overrides import TorchFunctionMode

from autoset.config.backbone import BackboneConfig
from autoset.errors import UserError
from autoset.models.backbones import preprocessing
from autoset.models.backbones.backbone import DEVICE, normaliser, size_of
from autoset.models.backbones.pretrained import Pretrained
from autoset.training import run_folder
from autoset.training.run import KIND, Classifier
from autoset.zsl.run import Run

OPSET = 18
"""The first in which Resize can filter as it shrinks."""
_AS_PILLOW: dict[str, Any] = {"mode": "cubic", "cubic_coeff_a": -0.5, "antialias": 1, "exclude_outside": 1}


def open_run(path: str) -> Classifier | Run:
    """Provided that it is of a kind that can be exported."""
    model = Classifier.load(path) if run_folder.kind_of(path) == KIND else Run.load(path, "cpu")
    if not model.backbones:
        raise UserError(
            "This run was trained on ready-made features, so it has no backbone to export. "
            "Train one with backbone.model set."
        )
    if isinstance(model, Classifier) and model.attention:
        raise UserError(
            "A run with attention chooses its patches outside the network, so ONNX cannot hold it. "
            "Serve it with `autoset.load`, or train one without --attention."
        )
    return model


def write(model: Classifier | Run, folder: Path) -> dict[str, int]:
    graph, image = _Graph(model).eval(), torch.zeros(48, 64, 3, dtype=torch.uint8, device=DEVICE)
    outputs = graph.answer(torch.cat([each.features(torch.zeros(each.shape)) for each in graph.backbones], 1))
    sides = {0: torch.export.Dim("height"), 1: torch.export.Dim("width")}
    try:
        with _quiet(), torch.no_grad():
            torch.onnx.export(
                graph,
                (image,),
                folder / "model.onnx",
                input_names=["image"],
                output_names=["scores", "unknown"][: len(outputs)],
                dynamic_shapes=(sides,),
                opset_version=OPSET,
                external_data=False,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise UserError(
            f"This run has a step that ONNX cannot hold ({cause}). Serve it with `autoset.load`."
        ) from error
    # A name's own line breaks would shift every class after it.
    names = "".join(f"{' '.join(name.splitlines())}\n" for name in model.classes)
    (folder / "classes.txt").write_bytes(names.encode())
    return {"classes": len(model.classes)}


class _Backbone(nn.Module):
    """What `Backbone.embed` does to one (height, width, 3) photo, in float32."""

    def __init__(self, config: BackboneConfig) -> None:
        super().__init__()
        self.network, size = Pretrained.of(config, torch.float32).to(DEVICE), size_of(config)
        self.shape, self.normalise = (1, size, size, 3), normaliser(preprocessing.of(config.model))

    def forward(self, image: Tensor) -> Tensor:
        pixels, size = image.permute(2, 0, 1)[None].float(), self.shape[1]
        for axis in 3, 2:  # Pillow resizes rows, rounds to bytes, and then resizes columns.
            shape = *pixels.shape[:axis], size, *pixels.shape[axis + 1 :]
            inputs, options = [pixels, None, None, torch.tensor([size])], _AS_PILLOW | {"axes": [axis]}
            pixels = torch.onnx.ops.symbolic("Resize", inputs, options, dtype=pixels.dtype, shape=shape)
            pixels = (pixels + 0.5).floor().clamp(0, 255)
        return self.features(pixels.permute(0, 2, 3, 1))

    @torch.no_grad()
    def features(self, pixels: Tensor) -> Tensor:
        return normalize(self.network(self.normalise(pixels))).cpu()


class _Graph(nn.Module):
    def __init__(self, model: Classifier | Run) -> None:
        super().__init__()
        self.model, self.constants = model, _Constants()
        self.backbones: Any = nn.ModuleList(map(_Backbone, model.backbones))

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return self.answer(torch.cat([backbone(image) for backbone in self.backbones], 1))

    def answer(self, features: Tensor) -> tuple[Tensor, ...]:
        with self.constants:
            scores = self.model.probabilities(features)[0]
        if isinstance(self.model, Classifier) and self.model.familiarity:
            return scores, self.model.familiarity.margin(features)[0] < 0
        return (scores,)


class _Constants(TorchFunctionMode):
    """Stands in for two things that zero-shot methods do with their stored tensors, and a graph cannot.

    A branch on one is decided, and a system of equations becomes a product with its inverse. Tracing has no
    values to work with, so a call before it must leave them here.
    """

    def __init__(self) -> None:
        self._known: dict[int, tuple[Tensor, Any]] = {}

    def __torch_function__(
        self, func: Callable, types: Any, args: Sequence = (), kwargs: Mapping | None = None
    ) -> Any:
        options = kwargs or {}
        if func is Tensor.__bool__:
            return self._once(args[0], bool)
        if func is torch.linalg.solve_triangular and options.get("left") is False:
            return args[1] @ self._once(
                args[0], lambda factor: func(factor, torch.eye(len(factor)), **options)
            )
        return func(*args, **options)

    def _once(self, tensor: Tensor, work: Callable[[Tensor], Any]) -> Any:
        if id(tensor) not in self._known:
            self._known[id(tensor)] = tensor, work(tensor)  # Held, so that no other gets its id.
        return self._known[id(tensor)][1]


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter's remarks are about its own workings."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
