"""The one kind of result. Its methods only label what other packages compute."""

from deviance.fit.explanations import Explanations
from deviance.fit.questions import Questions
from deviance.fit.saving import Saving


class Fit(Explanations, Saving, Questions):
    """A fitted model, as `glm` and `glm_arrays` return it. Print it for the summary."""
