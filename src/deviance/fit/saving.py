"""Saving a fit."""

from __future__ import annotations

import os
from pathlib import Path

from deviance.fit.questions import Questions

SUMMARY_PARTS = ("title", "setup", "coefficients", "measures", "notes")


class Saving(Questions):
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, without the rows that it was fitted to. `load` reads it."""
        from deviance.storage import document
        from deviance.storage.fitted import fitted_entries

        summary = self.summary()
        printed = {name: getattr(summary, name) for name in SUMMARY_PARTS}
        entries = fitted_entries(self._fitted, self._null, self._findings)
        document.write(Path(path), {**entries, "iterations": self.iterations, "summary": printed})
