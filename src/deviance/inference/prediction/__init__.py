"""Predictions, their intervals, new responses and residuals: what a fit says of each row."""
