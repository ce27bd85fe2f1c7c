"""Generalized linear models: one call for every kind of response, and one result that answers every question."""

import lazy_loader

__version__ = "0.1.0"

# The public names are listed in __init__.pyi. Each is imported on first use, so that `deviance --help`
# does not wait for NumPy, nor a fit for Matplotlib.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
