"""Priors, the posterior density, the samplers, and what is computed from their draws."""
