"""Numbers derived from a model: means, contrasts, slopes and marginal effects.

Each is made in the same steps. A `Scenario` makes rows, by `grid` or `standardized`. The `Outcome` is predicted for
them and averaged with weights, and the averages are combined. The delta method, or a posterior's draws, give the error.
"""
