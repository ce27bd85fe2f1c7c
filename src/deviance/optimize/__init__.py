"""Newton's method and convex cones. Nothing here knows of rows, families or likelihoods."""
