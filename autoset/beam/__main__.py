"""`python -m autoset.beam`: build the image of Dataflow's workers."""

import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

import autoset
from autoset.config import load
from autoset.errors import UserError
from autoset.pipeline.execution import worker_image


def main(
    repository: Annotated[str, typer.Argument(help="The image's name, without a tag.")],
    config: Annotated[str | None, typer.Option(help="The builds' config, if it names a backbone.")] = None,
) -> None:
    """Build an image with this Python, Beam, autoset and backbone, and print its full name."""
    clone = Path(autoset.__file__).parents[1]
    try:
        if not (clone / "Dockerfile").exists():
            raise UserError("The image is built from a clone. Run this in one, or install one with `pip -e`.")
        if ":" in repository.rpartition("/")[2]:
            raise UserError(f"Drop the tag from {repository}. It will say what the image holds.")
        model = load(config, None).backbone.model
        name = f"{repository}:{worker_image.tag(model)}"
        command = ["docker", "build", *worker_image.build_options(model), f"--tag={name}", str(clone)]
        subprocess.run(command, stdout=sys.stderr, check=True)
    except UserError as error:
        sys.exit(str(error))
    except FileNotFoundError, subprocess.CalledProcessError:
        sys.exit("The image was not built. It takes Docker with BuildKit, and the internet.")
    print(name)


if __name__ == "__main__":
    typer.run(main)
