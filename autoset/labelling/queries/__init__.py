"""What the words of a log mean."""
