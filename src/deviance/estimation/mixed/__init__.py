"""Random effects b ~ Normal(0, Σ), which are integrated out of the likelihood.

They are written b = Λ v, with Λ Λᵀ = Σ and v standard normal. The *modes* maximize the log-likelihood less |v|² / 2,
and H = Λᵀ Zᵀ W Z Λ + I is the information there. Laplace's approximation is that maximum less log|H| / 2.
"""
