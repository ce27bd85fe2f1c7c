"""Saved models: versioned JSON that holds no training rows and no code."""
