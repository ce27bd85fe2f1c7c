"""Checks, equations, sentences, plots and the report."""

from deviance.fit.questions import Questions


class Explanations(Questions):
    pass
