"""From a log to a dataset or a class list."""
