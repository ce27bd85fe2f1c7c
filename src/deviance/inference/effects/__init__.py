"""Marginal means, their contrasts, and marginal effects."""
