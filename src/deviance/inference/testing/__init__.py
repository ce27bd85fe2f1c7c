"""Tests of hypotheses and of terms, and confidence intervals."""
