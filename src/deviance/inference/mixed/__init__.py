"""Questions that only a fit with random effects answers, or that it answers in its own way."""
