"""The output neurons of a pretrained classifier that a new one can keep (Xie et al., 2016)."""

from collections.abc import Sequence

import torch
from safetensors import safe_open
from torch import Tensor

from autoset.inputs.classes import ClassSpec
from autoset.inputs.queries import normalise_one
from autoset.models.backbones import hub
from autoset.models.examples import Examples

CONFIRMED_WITHIN = 5
"""A neuron must be among this many that fire most on a class's images, which rules out namesakes."""


def related(model: str, classes: Sequence[ClassSpec], train: Examples) -> tuple[Tensor, dict[str, str]]:
    """Each class's old neuron or zeros, as (classes, features), and the old label of each class that has one.

    A neuron is related if the class's name, or a synonym, is one of its names or ends in one.
    """
    labels = hub.settings(model, "config.json").get("id2label", {})
    old, found = torch.zeros(len(classes), train.features.shape[1]), dict[str, str]()
    if (layer := _output_layer(model, [len(labels), old.shape[1]])) is None:
        return old, found
    # What all neurons share says nothing about any class.
    layer -= layer.mean(0)
    liveliest = (train.sums(len(classes)) @ layer.T).topk(min(CONFIRMED_WITHIN, len(layer))).indices
    for number, spec in enumerate(classes):
        names = [f" {normalise_one(name)}" for name in (spec.name, *spec.synonyms)]
        for neuron in liveliest[number].tolist() if (train.labels == number).any() else []:
            endings = tuple(f" {normalise_one(name)}" for name in labels[str(neuron)].split(","))
            if any(name.endswith(endings) for name in names):
                old[number], found[spec.name] = layer[neuron], labels[str(neuron)]
                break
    return old, found


def _output_layer(model: str, shape: list[int]) -> Tensor | None:
    for path in sorted(hub.folder(model).glob("model*.safetensors")):
        with safe_open(path, "pt") as file:
            for name in file.keys():  # noqa: SIM118
                if name.startswith("classifier") and file.get_slice(name).get_shape() == shape:
                    return file.get_tensor(name).float()
    return None
