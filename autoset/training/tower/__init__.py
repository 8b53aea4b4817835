"""A backbone trained from pixels on clicks alone."""
