"""Running stages, on Beam or on the launcher."""
