"""Looking into a built dataset: `explain`, `words` and `search`."""
