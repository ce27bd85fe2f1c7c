"""The rows of a model, in blocks."""
