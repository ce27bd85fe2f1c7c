import base64
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from catalogue import CASES, case_id
from matplotlib.figure import Figure
from planted import Fault, poisson

import deviance as dv
from deviance.present.plots import style

MODEL = Fault("", "", lambda r, t: poisson(r, t.eta), "poisson")
# One for each way in which a panel is drawn.
KINDS = ("binomial", "quasibinomial-cbind", "quasipoisson", "tweedie-given", "weibull-Surv", "multinomial", "ordinal")
KINDS += ("negative_binomial-zero_inflation", "gamma-dispersion")
NAME, LEVEL = "$x_1^$ <b>% [a]", "_$\\frac$</script><script>document.title='run'</script>"


@pytest.fixture(autouse=True)
def _without_windows():
    with style.off_screen():
        yield


@pytest.fixture(scope="module")
def awkward():
    data = MODEL.data(80).rename(columns={"x": NAME}).replace({"g": {"b": LEVEL}})
    return dv.glm("y ~ .", data[["y", NAME, "g"]], "poisson")


@pytest.fixture(scope="module")
def report(awkward, tmp_path_factory):
    return awkward.report(tmp_path_factory.mktemp("report") / "fit.html")


@pytest.mark.parametrize("case", [case for case in CASES if case_id(case) in KINDS], ids=case_id)
def test_each_kind_of_model_has_every_plot(case):
    fit = case.fit(case.data(100))
    assert all(ax.has_data() for ax in fit.plot().axes)
    assert [ax.get_xlabel() for ax in fit.plot_effects().axes][:2] == ["x", "g"]
    assert any("x" in text.get_text() for text in fit.plot_coefficients().axes[0].get_yticklabels())


def test_the_curve_is_the_prediction_for_each_group():
    fit = dv.glm("y ~ x * g", MODEL.data(), "poisson")
    ax = Figure().add_subplot()
    assert fit.plot_effects("x", ax=ax) is ax.figure
    for line, level in zip(ax.lines, "ab", strict=True):
        x, y = line.get_data()
        np.testing.assert_allclose(y, fit.predict({"x": x, "g": [level] * len(x)}))


def test_rates_are_drawn_per_unit_of_exposure():
    data = MODEL.data(60)
    ax = dv.glm("y ~ x", data, "poisson", exposure="m").plot_effects().axes[0]
    np.testing.assert_allclose(ax.collections[0].get_offsets()[:, 1], data.y / data.m)


def test_the_rootogram_counts_each_row_as_often_as_it_occurred():
    data = MODEL.data(60)
    bars = dv.glm("y ~ x", data, "poisson", frequencies="m").plot("agreement").axes[0].patches
    np.testing.assert_allclose([bar.get_height() ** 2 for bar in bars], np.bincount(data.y, data.m))


def test_coefficients_are_ratios_under_a_log_link():
    fit = MODEL.fit()
    np.testing.assert_allclose(fit.plot_coefficients().axes[0].lines[-1].get_xdata(), np.exp(fit.coef[1:]))
    np.testing.assert_allclose(fit.plot_coefficients(exponentiate=False).axes[0].lines[-1].get_xdata(), fit.coef[1:])


def test_a_large_table_is_sampled_but_its_outlier_shows():
    data = MODEL.data(50_000)
    data.loc[31_234, "y"] = 300
    figure = MODEL.fit(data).plot()
    assert len(figure.axes[1].collections[0].get_offsets()) == style.MOST_POINTS
    assert figure.axes[2].texts[0].get_text() == "31234"
    assert "sample of 5,000" in figure.get_supxlabel()


def test_wrong_requests_say_what_to_do():
    fit, ax = MODEL.fit(), Figure().add_subplot()
    for request, words in [
        (lambda: fit.plot(ax=ax), "one panel"),
        (lambda: fit.plot_effects(ax=ax), "one panel"),
        (lambda: fit.plot("q"), "'qq'"),
        (lambda: fit.plot_effects("xx"), "not a variable"),
        (lambda: fit.update("y ~ 1").plot_effects(), "no predictor"),
        (lambda: fit.update("y ~ 1").report("no/such/folder/fit.html"), "Cannot write"),
    ]:
        with pytest.raises(dv.DevianceError, match=words):
            request()


def test_the_report_needs_nothing_else_and_keeps_names_as_text(report):
    html = report.read_text("utf-8")
    assert re.findall("<h2>(.*?)</h2>", html) == ["Verdicts", "Model", "Effects", "Diagnostics", "Methods"]
    assert all(source.startswith("data:") for source in re.findall('(?:src|href)="(.*?)"', html))
    assert "<script" not in html
    assert "<b>" not in html
    pictures = [base64.b64decode(data).decode() for data in re.findall('base64,(.*?)"', html)]
    assert len(pictures) == 3
    assert "$x_1^$ &lt;b&gt;% [a]" in pictures[0]
    assert "_$\\frac$" in pictures[1]


def test_rows_are_in_the_report_only_on_request(tmp_path):
    fit = dv.glm("length ~ 1", dv.datasets.load("femurs"))
    assert ">63.6<" not in fit.report(tmp_path / "a.html").read_text("utf-8")
    assert ">63.6<" in fit.report(tmp_path / "a.html", rows=True).read_text("utf-8")


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_a_browser_draws_the_report(report, tmp_path):
    """The page forbids scripts, so a page beside it frames it and measures what was drawn."""
    probe = report.with_name("probe.html")
    probe.write_text(
        """<iframe src="fit.html" width="1000" height="800" onload="const page = this.contentDocument;
        const count = (tag, test) => [...page.querySelectorAll(tag)].filter(test).length;
        const lowered = e => e.lastChild.getBoundingClientRect().top > e.firstChild.getBoundingClientRect().top;
        document.title = [page.title, count('img', e => e.naturalWidth > 300), count('msub', lowered),
            count('script', e => true), page.documentElement.scrollWidth <= 1000,
            page.body.innerText.includes('<b>% [a]')].join('|')"></iframe>"""
    )
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    command = ["chromium", *flags.split(), "--disable-component-update", "--allow-file-access-from-files"]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command += [f"--user-data-dir={tmp_path}", "--dump-dom", probe.as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert re.search("<title>(.*)</title>", page)[1] == "Poisson model, log link|3|3|0|true|true"
