"""A posterior in words: its summary, its equation and its description."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np

from deviance.bayesian.priors import Flat, Normal
from deviance.bayesian.sampling import Sampled
from deviance.bayesian.summaries import credible_limits
from deviance.diagnostics.verdicts import Check
from deviance.errors import listed
from deviance.present import sentences
from deviance.present.equation import Equation, equation_of
from deviance.present.summary import MOST_COEFFICIENTS, Summary, model_notes, setup_facts, title
from deviance.present.text import number

_MOST_PRIORS = 20
# A posterior that keeps this share of its prior's standard deviation owes much to the prior.
_PRIOR_DECIDES = 0.4
_CONFLICT = 3.0  # prior standard deviations between the two means


def summarize(sampled: Sampled) -> Summary:
    heading = f"{title(sampled.family)}, Bayesian fit"
    setup = list(setup_facts(sampled.specification, sampled.cases))
    priors = [(f"{name} ~ {prior}") for name, prior in prior_texts(sampled).items()]
    measures = [("Sampling", _sampling(sampled)), *(("" if i else "Priors", text) for i, text in enumerate(priors))]
    measures[1:1] = [(name.capitalize(), f"{x:g} (given)") for name, x in sampled.family.fixed_parameters.items()]
    return Summary(heading, setup, _table(sampled), measures, list(_notes(sampled)))


def _table(sampled: Sampled) -> list[list[str]]:
    values, convergence = sampled.values, sampled.convergence
    columns = np.array([*sampled.moments, np.median(values, axis=0), *credible_limits(values, 0.95)]).T
    rows = [["", "mean", "sd", "median", "95% lower", "95% upper", "ESS", "R-hat"]]
    for j, parameter in enumerate(sampled.parameters[:MOST_COEFFICIENTS]):
        rows.append(
            [parameter.name, *map(number, columns[j]), f"{convergence.ess[j]:.0f}", f"{convergence.rhat[j]:.3f}"]
        )
    if (more := len(sampled.parameters) - MOST_COEFFICIENTS) > 0:
        rows.append([f"... {more:,} more in table()", *[""] * 7])
    return rows


def _sampling(sampled: Sampled) -> str:
    return f"{len(sampled.points):,} draws in {len(sampled.chains)} chains, by {sampled.sampler}"


def prior_texts(sampled: Sampled) -> dict[str, str]:
    """By what each is a distribution of. A long run of parameters with one prior is named by its ends."""
    texts: dict[str, str] = {}
    for text, run in groupby(sampled.parameters, key=lambda parameter: parameter.prior_text):
        subjects = [parameter.subject for parameter in run]
        texts |= dict.fromkeys(subjects if len(subjects) < 6 else [f"each of {subjects[0]} to {subjects[-1]}"], text)
    if len(texts) > _MOST_PRIORS:
        return dict(list(texts.items())[: _MOST_PRIORS - 1]) | {"the others": "as listed in priors"}
    return texts


def _centring(sampled: Sampled) -> list[str]:
    sentence = "A centred prior is for the parameter's value at the means of the predictors."
    return [sentence] * any(parameter.is_centred for parameter in sampled.parameters)


def _reliance(sampled: Sampled) -> list[str]:
    pairs = zip(sampled.parameters, sampled.against_prior[1], strict=True)
    vague = [parameter.name for parameter, share in pairs if parameter.is_default and share > _PRIOR_DECIDES]
    sentence = f"The data say little about {listed(vague)}, or bound only one side, so the default prior matters."
    return [sentence] * bool(vague)


def _notes(sampled: Sampled) -> Iterator[str]:
    parameters = sampled.parameters
    if any(parameter.is_default for parameter in parameters):
        yield "The default priors are weakly informative, and scaled to the data. Set others with priors=."
    yield from _centring(sampled)
    yield from _reliance(sampled)
    if (check := prior_check(sampled)).is_flag:
        yield check.finding
    if aliased := [parameters[j].name for j in np.flatnonzero(sampled.aliased)]:
        yield f"Only the priors tell these apart from earlier columns (aliased): {listed(aliased)}."
    lower, upper = credible_limits(sampled.values, 0.68).clip(max=1e300)
    if wild := [parameters[j].name for j in np.flatnonzero(~(sampled.moments[1] < 5 * (upper - lower)))]:
        yield f"A few far draws decide the mean and sd of {listed(wild)}. Read the median and the interval."
    yield from model_notes(sampled.model, sampled.cases)


def convergence_check(sampled: Sampled) -> Check:
    """It cannot fail: chains that do not agree are an error."""
    return Check("estimates", "pass", f"The chains agree. {_diagnostics(sampled)}", test="R-hat")


def _diagnostics(sampled: Sampled) -> str:
    found = sampled.convergence
    return (
        f"R-hat was at most {found.rhat.max():.3f}, and the effective sample size at least {found.ess.min():,.0f} "
        f"in the bulk and {found.ess_tail.min():,.0f} in the tails."
    )


def prior_check(sampled: Sampled) -> Check:
    """A Student's t gives way to the data, so only normal priors can conflict with them."""
    distances = np.abs(sampled.against_prior[0]) * [isinstance(p.prior, Normal) for p in sampled.parameters]
    if all(isinstance(parameter.prior, Flat) for parameter in sampled.parameters):
        return Check("priors", "not checked", "All priors are flat.")
    if distances.max() <= _CONFLICT:
        return Check("priors", "pass", "No prior is in conflict with the data.", size=distances.max())
    names = listed(sampled.parameters[j].name for j in np.flatnonzero(distances > _CONFLICT))
    return Check(
        "priors",
        "flag",
        f"The data pull {names} up to {distances.max():.1f} prior standard deviations from the prior's mean.",
        "The posterior is a compromise that neither the prior nor the data support.",
        "Check the prior's units, or give it a larger sd or the tails of a StudentT.",
        size=distances.max(),
    )


def equation(sampled: Sampled, estimates: bool) -> Equation:
    """Family parameters are shown by their medians, which do not depend on the scale that they are read on."""
    model = sampled.model
    medians = {}
    for j, predictor in model.schema.family_parameters:  # the distribution has φ, where the table may have its root
        medians[predictor.name] = float(predictor.link.inverse(np.median(sampled.points[:, j])))
        if sampled.parameters[j].factor != 1:
            medians[sampled.parameters[j].name] = float(np.median(sampled.values[:, j]))
    found = equation_of(
        model,
        sampled.points.mean(axis=0),
        parameters=medians,
        numeric=estimates,
        priors=prior_texts(sampled),
        is_weighted=sampled.specification.weights is not None,
    )
    return replace(found, notes=[*found.notes, *_centring(sampled)])


def describe(sampled: Sampled, level: float) -> sentences.Description:
    """Medians, since the sentences turn coefficients into ratios."""
    model, interval = sampled.model, f"{100 * level:g}% credible interval"
    medians, (lower, upper) = np.median(sampled.values, axis=0), credible_limits(sampled.values, level)
    priors = listed((f"{name} ~ {prior}" for name, prior in prior_texts(sampled).items()), _MOST_PRIORS)
    methods = (
        f"{sentences.model_sentences(model)} The fit was Bayesian, on {sampled.cases.nobs:,} observations, with the "
        f"priors {priors}. We kept {_sampling(sampled)}. {_diagnostics(sampled)} We report posterior medians with "
        f"equal-tailed {interval}s."
    )
    spreads = [
        f"The parameter {sampled.parameters[j].name} is "
        f"{sentences.with_interval(medians[j], lower[j], upper[j], interval)}."
        for j, _ in model.schema.family_parameters
    ]
    effects = sentences.effect_sentences(model, sentences.Estimates(medians, lower, upper, interval))
    return sentences.Description(
        " ".join([methods, *_centring(sampled)]), " ".join([*spreads, effects, *_reliance(sampled)])
    )
