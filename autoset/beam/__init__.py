"""Transforms for a Beam pipeline of your own."""

from autoset.beam.embed_images import FEATURES, EmbedImages
from autoset.beam.write_log import WriteLog

__all__ = ["FEATURES", "EmbedImages", "WriteLog"]
