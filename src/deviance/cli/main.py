"""The commands and their help. Heavy libraries are imported inside them, so that `--help` is quick."""

from __future__ import annotations

import atexit
import gc
import io
import os
import sys
import warnings
from typing import Annotated, Literal

from cyclopts import App, CycloptsError, Parameter

import deviance as dv
from deviance.cli.options import BayesOptions, FileOptions, ModelOptions
from deviance.cli.wording import note
from deviance.errors import DevianceError, DevianceWarning


def _examples(*commands: str) -> str:
    return "\n  deviance ".join(["Examples:", *commands])


app = App(
    name="deviance",
    version=dv.__version__,
    default_parameter=Parameter(negative="", show_default=False),
    help_format="plaintext",
    help="Generalized linear models, from a spreadsheet to a checked model and a report.",
    help_epilogue=_examples(
        "demo",
        'suggest birds.xlsx "n ~ habitat"',
        'fit birds.xlsx "n ~ habitat" --family poisson --report n.html',
        "fit --help",
    ),
)


@app.command(
    sort_key=1,
    help_epilogue=_examples(
        'fit d.csv "y ~ x * dose" --family poisson --check --anova',
        'fit d.csv "y ~ dose" --levels dose=low,high --report d.html',
        'fit d.xlsx "y ~ x" --family binomial --save model.json',
    ),
)
def fit(
    data: str,
    formula: str,
    /,
    *,
    family: Annotated[str | None, Parameter(group="The model")] = None,
    model: ModelOptions | None = None,
    check: bool = False,
    group: str | None = None,
    time: str | None = None,
    anova: bool = False,
    anova_type: Literal[1, 2, 3] | None = None,
    means: list[str] | None = None,
    contrasts: list[str] | None = None,
    exponentiate: bool = False,
    report: str | None = None,
    save: str | None = None,
    json: bool = False,
    file: FileOptions | None = None,
    sampling: BayesOptions | None = None,
) -> None:
    """Fit a model to a file and print its summary.

    Args:
        data: A text, Parquet, Excel, Stata or SPSS file, a pattern in quotes, or - for standard input.
        formula: An R formula, such as "y ~ x + treatment" or "y ~ x + (1 | subject)".
        family: Such as binomial, poisson, gamma or "tweedie(power=1.5)". The default is gaussian.
        check: Test the model's assumptions, and say what to do about those that fail.
        group: Check independence within the groups of this column.
        time: Check independence along this column. With --cov HAC, it orders the rows.
        anova: Test each term.
        anova_type: Test each term in order (1), after the others (2, the default), or by type 3.
        means: Give the marginal means by a variable, or as in "a + b" or "a | b" (a within b). It can be repeated.
        contrasts: Compare all pairs of those means.
        exponentiate: Also give the coefficients as ratios, such as odds ratios.
        report: Write a report with checks and plots to this HTML file.
        save: Write the model to this JSON file, for the predict command.
        json: Print the results as one JSON object.
    """
    from deviance.cli import fitting

    kind = anova_type or (2 if anova else None)
    wishes = fitting.Wishes(check, group, time, kind, means or [], contrasts or [], exponentiate, report, save, json)
    arguments = (model or ModelOptions()).arguments(family)
    fitting.fit((file or FileOptions()).source(data), formula, arguments, sampling or BayesOptions(), wishes)


@app.command(
    sort_key=2,
    help_epilogue=_examples(
        'compare d.csv "y ~ x" "y ~ x * dose" --family poisson --anova',
        'compare d.csv "y ~ x" --family gamma --family weibull',
    ),
)
def compare(
    data: str,
    /,
    *formulas: Annotated[str, Parameter(required=True)],
    family: Annotated[list[str] | None, Parameter(group="The model")] = None,
    model: ModelOptions | None = None,
    criterion: Literal["aicc", "aic", "bic", "qaic", "qaicc"] = "aicc",
    anova: bool = False,
    json: bool = False,
    file: FileOptions | None = None,
) -> None:
    """Fit each formula with each family, and rank the fits.

    Args:
        data: A file, as for the fit command.
        formulas: One R formula or several.
        family: The distribution of the response. Repeat it to compare families.
        criterion: What to rank by. The default is aicc.
        anova: Also test each model against the next smaller one. They must then be nested.
        json: Print the results as one JSON object.
    """
    from deviance.cli import fitting

    families = [(model or ModelOptions()).arguments(name) for name in family or ["gaussian"]]
    fitting.compare((file or FileOptions()).source(data), formulas, families, criterion, anova, json)


@app.command(
    sort_key=3,
    help_epilogue=_examples(
        'suggest looms.csv "breaks ~ wool * tension"', 'suggest claims.xlsx "n ~ age" --exposure years'
    ),
)
def suggest(
    data: str,
    formula: str,
    /,
    *,
    model: ModelOptions | None = None,
    json: bool = False,
    file: FileOptions | None = None,
) -> None:
    """Fit, check and rank the families that suit the response.

    Args:
        data: A file, as for the fit command.
        formula: An R formula.
        json: Print the results as one JSON object.
    """
    from deviance.cli import fitting

    fitting.suggest((file or FileOptions()).source(data), formula, (model or ModelOptions()).arguments(), json)


@app.command(
    sort_key=4,
    help_epilogue=_examples(
        "predict model.json new.csv", "predict model.json new.xlsx --intervals prediction --out out.csv"
    ),
)
def predict(
    model: str,
    data: str,
    /,
    *,
    out: str | None = None,
    intervals: Literal["confidence", "prediction"] | None = None,
    level: float = 0.95,
    scale: Literal["response", "link"] = "response",
    weights: str | None = None,
    unknown: Literal["raise", "missing", "baseline"] = "raise",
    random: Literal["conditional", "zero", "marginal"] = "conditional",
    file: FileOptions | None = None,
) -> None:
    """Add a saved model's predictions to the rows of a file, and print them as CSV.

    Args:
        model: A file that fit --save wrote.
        data: A file with the model's predictors, as for the fit command.
        out: Write to this .csv, .tsv or .parquet file instead.
        intervals: Add limits for the mean (confidence), or for a new response (prediction).
        level: That of the intervals. The default is 0.95.
        scale: Predict the mean (response, the default), or the linear predictor.
        weights: The column with the new rows' weights or trials, for prediction intervals.
        unknown: For a level that the fit lacked: stop (raise, the default), predict nothing, or take the baseline.
        random: Use each row's own random effects (conditional, the default), none, or the mean over all groups.
    """
    from deviance.cli import predicting

    source = (file or FileOptions()).source(data)
    predicting.predict(
        model,
        source,
        out,
        intervals=intervals,
        level=level,
        scale=scale,
        weights=weights,
        unknown=unknown,
        random=random,
    )


@app.command(sort_key=5, help_epilogue="")
def demo() -> None:
    """Analyse a small published table, with the code for each step."""
    from deviance.cli.demo import run

    run()


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:
        # Searching the imported libraries for garbage would take a tenth of a small fit's time.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    if sys.stdout is None:
        sys.exit("error: Cannot write standard output: it is closed.")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.simplefilter("default", DevianceWarning)
        warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
        try:
            app(arguments, print_error=False, exit_on_error=False, result_action="return_none")
            sys.stdout.flush()
        except CycloptsError as error:
            print(f"error: {error}\nSee deviance --help, or a command's own --help.", file=sys.stderr)
            sys.exit(2)
        except DevianceError as error:
            note(f"error: {error}")
            sys.exit(1)
        except OSError as fault:  # a full disk, or a closed pipe as under `| head`; files have their own messages
            note(f"error: Cannot write {fault.filename or 'standard output'}: {fault.strerror}.")
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again at exit
            sys.exit(141 if isinstance(fault, BrokenPipeError) else 1)
