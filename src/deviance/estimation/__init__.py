"""From a `Problem` to its `Estimate`: rank, starts, separation and boundaries."""
