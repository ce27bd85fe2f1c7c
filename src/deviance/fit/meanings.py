"""What a model means, in the response's own terms. A fit, a saved model and a posterior answer alike."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from deviance.errors import FormulaError
from deviance.present.noted import noted

if TYPE_CHECKING:
    from deviance.inference.effects.derived import Effects, Subject

Names = str | Sequence[str] | None


def listed_names(names: Names) -> list[str]:
    found = [] if names is None else list(names) if isinstance(names, list | tuple | pd.Index) else [names]
    if not all(isinstance(name, str) for name in found):
        raise FormulaError(f"Give a name or a list of names, not {names!r}.")
    return found  # type: ignore[return-value]


def _table(effects: Effects) -> pd.DataFrame:
    return noted(effects.columns, effects.index, None, effects.notes)


class Meanings:
    @property
    def _subject(self) -> Subject:
        raise NotImplementedError

    def means(
        self,
        variables: Names = None,
        by: Names = None,
        at: Mapping[str, Any] | None = None,
        *,
        over: str = "grid",
        scale: str = "response",
        level: float = 0.95,
        letters: bool = False,
    ) -> pd.DataFrame:
        """Marginal means for each level of some variables, within each level of those in `by`.

        Args:
            at: Values for variables, such as `{"age": [30, 50]}`.
            over: On the "grid", other factors' levels weigh equally on the link scale, numeric variables are held at
                their means, and a rate is per unit of exposure. "rows" sets the variables in every fitted row and
                averages the predictions (standardization); each level of `by` then has its own rows.
            scale: "response", which also undoes a response such as log(y), or "link".
            letters: Add a column in which means that share a letter do not differ.
        """
        from deviance.inference.effects.means import Question, means

        question = Question(self._subject, listed_names(variables), listed_names(by), at, over, scale)
        return _table(means(question, level, letters))

    def contrasts(
        self,
        variables: Names,
        adjust: str | None = None,
        *,
        by: Names = None,
        at: Mapping[str, Any] | None = None,
        over: str = "grid",
        among: str | Mapping[str, Any] = "pairs",
        control: Any = None,
        interaction: bool = False,
        scale: str = "response",
        measure: str | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Comparisons of the `means`.

        Args:
            adjust: "tukey" (the default for all pairs), "dunnett" (for a control), "holm" (for the rest),
                "bonferroni", "fdr" or "none". It is applied within each level of `by`.
            among: "pairs", "consecutive", "polynomial", or weights such as `{"treated": [-1, 0.5, 0.5]}`.
            control: Compare each level with this one.
            interaction: Compare the contrasts of one variable between the levels of another.
            measure: "difference", "ratio" (of rates or risks) or "odds_ratio". By default a ratio under the
                log link, an odds ratio under the logit, and otherwise a difference.
        """
        from deviance.inference.effects.means import Question, contrasts

        question = Question(self._subject, listed_names(variables), listed_names(by), at, over, scale)
        options: dict[str, Any] = {"among": among, "control": control, "interaction": interaction, "adjust": adjust}
        return _table(contrasts(question, **options, measure=measure, level=level))

    def slopes(
        self,
        variable: str,
        by: Names = None,
        at: Mapping[str, Any] | None = None,
        *,
        over: str = "grid",
        scale: str = "response",
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The derivative of the mean by a column, through every term and offset. The rest is as in `means`."""
        from deviance.inference.effects.slopes import slopes

        return _table(slopes(self._subject, variable, listed_names(by), at, over, scale, level))

    def marginal_effects(self, variables: Names = None, level: float = 0.95) -> pd.DataFrame:
        """The mean's average change over the fitted rows: per unit of a number, or from a factor's first level."""
        from deviance.inference.effects.slopes import marginal_effects

        return _table(marginal_effects(self._subject, None if variables is None else listed_names(variables), level))
