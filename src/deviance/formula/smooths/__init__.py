"""Smooth terms: bases whose columns are penalized for their roughness (Wood 2017, chapter 5)."""
