"""Generalized linear models: one call for every kind of response, and one result that answers every question."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from deviance import datasets as datasets
    from deviance.public import *  # noqa: F403

__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    """Load NumPy and pandas on first use, so that `deviance --help` need not wait for them."""
    if name == "datasets":
        return import_module("deviance.datasets")
    if not name.startswith("_") or name == "__all__":
        public = import_module("deviance.public")
        globals().update({each: getattr(public, each) for each in public.__all__}, __all__=[*public.__all__, "datasets"])
        if name in globals():
            return globals()[name]
    raise AttributeError(f"module 'deviance' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__getattr__("__all__"), "__version__"]
