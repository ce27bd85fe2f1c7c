"""Design matrices by what they can do: `X @ b`, `X.T @ r` and `X.T @ diag(w) @ X`."""
