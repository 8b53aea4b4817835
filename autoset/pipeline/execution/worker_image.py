"""The container image of Dataflow's workers. Its tag says what it holds, so a launcher need not fetch it.

The Dockerfile runs this module as its last step, which fails unless the tag is true.
"""

import os
import re
import sys

from autoset import progress
from autoset.config.backbone import BackboneConfig
from autoset.errors import UserError
from autoset.features import store
from autoset.pipeline.execution.job import code_version, libraries

_TAG = re.compile(r":py(?P<Python>[\d.]+)-beam(?P<Beam>[\w.]+)-code(?P<code>\w+)-model(?P<model>\w+)(@|$)")
_REBUILD = "Build the image again, with `python -m autoset.beam REPOSITORY`"


def _versions() -> dict[str, str]:
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    return {"Python": python, "Beam": libraries()["apache-beam"], "code": code_version()[:12]}


def _weights(model: str) -> str:
    return store.variant(BackboneConfig(model=model, dtype="float32")).split("-")[0]


def tag(model: str) -> str:
    """That of an image that holds what this process has, and the backbone `model`."""
    return "py{Python}-beam{Beam}-code{code}-model{model}".format(**_versions(), model=_weights(model))


def build_options(model: str) -> list[str]:
    """What `docker build` needs to make that image."""
    versions, pinned = _versions(), libraries()
    arguments = {"PYTHON": versions["Python"], "BEAM": versions["Beam"], "BACKBONE": model, "TAG": tag(model)}
    arguments["PINS"] = " ".join(f"{name}=={pinned[name]}" for name in pinned if name != "autoset")
    options = ["--platform=linux/amd64"]
    if os.path.isdir(os.path.expanduser(model)):
        if not os.path.isabs(model):
            raise UserError(f"Workers would not find {model}. Set backbone.model to an absolute path.")
        arguments["FOLDER"] = model
        options.append(f"--build-context=folder={model}")
    return options + [f"--build-arg={name}={value}" for name, value in arguments.items()]


def require_versions(image: str) -> None:
    if not (held := _TAG.search(image)):
        progress.console.print(f"The tag of {image} does not say what it holds, so it is not checked.")
        return
    for name, own in _versions().items():
        if held[name] != own:
            theirs = "another autoset, or other libraries"
            difference = theirs if name == "code" else f"{name} {held[name]}, and this process has {own}"
            raise UserError(f"The workers' image has {difference}. {_REBUILD}.")


def require_model(image: str, model: str) -> None:
    """Workers load only the backbone. The text model and the vision-language model run on the launcher."""
    if (held := _TAG.search(image)) and held["model"] != _weights(model):
        raise UserError(f"The workers' image lacks this copy of {model}. {_REBUILD} and the same --config.")


if __name__ == "__main__":
    _, backbone, claimed = sys.argv
    if claimed not in ("", found := tag(backbone)):
        sys.exit(f"This image is {found}, but the launcher has {claimed}.")
