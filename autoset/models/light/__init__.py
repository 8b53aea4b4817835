"""The default models in NumPy, for commands that would spend far longer importing torch than using it."""
