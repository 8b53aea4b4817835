"""Clean labelled image datasets from click logs, and classifiers trained on them."""

import lazy_loader

# The names in __init__.pyi, imported on first use: torch and Beam take seconds, and `--help` needs neither.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
