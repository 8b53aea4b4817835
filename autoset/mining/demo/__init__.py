"""Drawn pictures and simulated clicks, whose truth is known."""
