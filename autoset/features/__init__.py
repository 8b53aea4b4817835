"""Image features: stored ones, and those of new photos."""
