"""Two tools of the standard library, without the costs that would show in a fit of a few hundred microseconds."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def record(cls: type[T]) -> type[T]:
    """A dataclass that only the type checker holds frozen. A really frozen one takes three times as long to build."""
    needs_dict = any(isinstance(member, cached_property) for member in vars(cls).values())
    return dataclass(slots=not needs_dict)(cls)


if TYPE_CHECKING:
    cached_property = functools.cached_property
else:

    class cached_property(functools.cached_property):  # noqa: N801
        """Without the lock of Python 3.11, which all instances share, so that fits in threads wait for each other."""

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            value = instance.__dict__[self.attrname] = self.func(instance)
            return value
