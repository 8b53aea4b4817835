"""Images from wherever they are kept: list them, locate them, download, read and decode them."""

from autoset.inputs.images.decoding import Decoded, decode, extension
from autoset.inputs.images.downloading import download
from autoset.inputs.images.paths import locate
from autoset.inputs.images.reading import read, reading_order
from autoset.inputs.images.records import LISTING, LOCATION, Part, Unreadable
from autoset.inputs.images.sources import load_all, plan, scan

__all__ = [
    "LISTING",
    "LOCATION",
    "Decoded",
    "Part",
    "Unreadable",
    "decode",
    "download",
    "extension",
    "load_all",
    "locate",
    "plan",
    "read",
    "reading_order",
    "scan",
]
