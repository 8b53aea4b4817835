"""Labelling new photos with a trained run."""
