"""A built dataset's format and its readers."""
