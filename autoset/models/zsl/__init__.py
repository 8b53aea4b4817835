"""Zero-shot methods, one file each, behind the interface in `method.py`."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from autoset.errors import UserError, suggest

if TYPE_CHECKING:
    from autoset.models.zsl.method import Method

METHODS = {
    "default": "default:Default",
    "ale": "ale:Ale",
    "gmmn": "gmmn:Gmmn",
    "ac-gan": "ac_gan:AcGan",
    "denoising-ae": "denoising_ae:DenoisingAe",
    "adversarial-ae": "adversarial_ae:AdversarialAe",
    "f-clswgan": "f_clswgan:FClswgan",
    "cada-vae": "cada_vae:CadaVae",
    "da-vae": "cada_vae:DaVae",
    "ca-vae": "cada_vae:CaVae",
    "f-vaegan": "f_vaegan:FVaegan",
    "sp-aen": "sp_aen:SpAen",
    "se-ood": "se_ood:SeOod",
    "default-transductive": "transductive:Transductive",
    "f-vaegan-d2": "f_vaegan:FVaeganD2",
}
"""Each names its file and class, so that `--help` can list them without loading torch."""
PIXEL_METHODS = {"drawn-images": "drawn_images:DrawnImages", "sp-aen-pixels": "sp_aen:SpAenPixels"}
"""These need the photos of a built dataset, and a `PixelZslConfig`."""
BY_NAME = "default-by-name"
"""What `default` becomes where a vision-language model can match a built dataset's photos to words."""


def lookup(name: str) -> type[Method]:
    known = METHODS | PIXEL_METHODS | {BY_NAME: "by_name:ByName"}
    if name not in known:
        raise UserError(f"Unknown method {name!r}.{suggest(name, known)} Choose from {', '.join(known)}.")
    return resolve_name(f"{__name__}.{known[name]}")
