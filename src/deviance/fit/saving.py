"""Saving a fit."""

from deviance.fit.questions import Questions


class Saving(Questions):
    pass
