"""The result of one parity test, in words and tables for a terminal and for a notebook."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from html import escape
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from evenhand.plain_text import terminal_text
from evenhand.statistics.group_stats import GroupStats
from evenhand.statistics.metrics import METRICS
from evenhand.statistics.pairs import Alternative

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_SMALLEST_P = 2.2e-16
_RELATIONS = {"two.sided": "not equal to", "less": "less than", "greater": "greater than"}
_FIXED = "fixed takes the privileged rate as known, so it is too narrow"


class Page(str):
    """Text that shows without quotes at a prompt, and as HTML in a notebook."""

    html = ""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        # The classes keep a notebook from reading $ in a name as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{self.html}</div>'


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class FairnessTest:
    """The tables are indexed by group. Wherever a number is undefined, `reason` says why."""

    data: Any
    data_name: str
    protected: str
    target: str | None
    predictions: str
    privileged: str
    unprivileged: list[str]
    positive: str
    negative: list[str]
    measure: str
    alternative: Alternative
    conf_level: float
    prior: bool | float
    """False for a classical test, else the concentration."""
    n: int
    people: int
    """Among those `n` rows."""
    excluded: dict[str, int]
    """The people who are not among the `n`, by what they lack."""
    confusion_matrix: dict[str, pd.DataFrame]
    performance: pd.DataFrame
    metric: pd.DataFrame
    parity: pd.DataFrame
    odds_ratio: pd.DataFrame
    confusion: GroupStats
    running_confusion: Callable[[], GroupStats]
    """Reads the data again, in order, for the sequential plot."""
    rare: list[str]
    """Groups and classes that so few people share that they may be a person's own text."""
    statistic: float | None = None
    df: int | None = None
    p_value: float | None = None
    bf10: float | None = None
    log_bf10: float | None = None
    reason: str | None = None
    """Why there is no overall test."""

    def __repr__(self) -> str:
        return headline(self.anonymised())

    def _repr_html_(self) -> str:
        return headline(self.anonymised())._repr_html_()

    def summary(self) -> Page:
        """The test with all its tables, as text that a notebook shows as HTML."""
        return summary(self.anonymised())

    def plot(self, kind: str = "estimates") -> "Figure":
        """`estimates`; or, for a Bayesian test, `posterior`, `robustness` or `sequential`."""
        from evenhand.fairness_test.plots import plot

        return plot(self.anonymised(), kind)

    def anonymised(self) -> Self:
        """The test as it is printed and plotted, with each rare label replaced by a number."""
        names = {label: f"(rare value {n})" for n, label in enumerate(self.rare, 1)}
        tables = ("performance", "metric", "parity", "odds_ratio")
        return replace(
            self,
            privileged=names.get(self.privileged, self.privileged),
            unprivileged=[names.get(group, group) for group in self.unprivileged],
            negative=[names.get(label, label) for label in self.negative],
            confusion_matrix={
                names.get(group, group): matrix.rename(index=names, columns=names)
                for group, matrix in self.confusion_matrix.items()
            },
            **{name: getattr(self, name).rename(index=names) for name in tables},
        )

    def to_dict(self) -> dict[str, Any]:
        """Everything but the data, as plain values. A table becomes a dict by group."""
        names = (field.name for field in fields(self))
        return {
            n: _plain(getattr(self, n))
            for n in names
            if n not in ("data", "confusion", "running_confusion", "rare")
        }


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return value.to_dict("index")
    return {key: _plain(item) for key, item in value.items()} if isinstance(value, dict) else value


def headline(test: FairnessTest) -> Page:
    return _page([*_heading(test), "", *_estimates(test)], {})


def summary(test: FairnessTest) -> Page:
    metric, level = METRICS[test.measure], f"{100 * test.conf_level:g}%"
    tables = {}
    if test.confusion_matrix:
        matrices = pd.concat(test.confusion_matrix, names=["group"])
        tables["Confusion matrices"] = matrices
        tables[f"Performance, {test.positive} against the rest"] = test.performance
    rate, parity, odds, overall = (note.format(level=level) for note in _methods(test))
    tables[f"{metric.rate_name.capitalize()} ({rate})"] = test.metric
    tables[f"Parity with {test.privileged} ({parity})"] = test.parity
    if metric.is_rate:
        tables[f"Odds ratio ({odds})"] = test.odds_ratio
    named = [] if test.reason else [f"overall test: {overall}"]
    return _page([*_heading(test), *named, f"each group's {_alternative(test)}"], tables)


def number(value: float) -> str:
    return "undefined" if math.isnan(value) else f"{value:.5g}"


def bayes_factor(log_bf10: float) -> str:
    """From its log, since the factor itself may be past what a float can hold."""
    if not abs(log_bf10) > 700:
        return number(math.exp(log_bf10))
    exponent, rest = divmod(log_bf10 / math.log(10), 1)
    mantissa, _, carry = f"{10**rest:.4e}".partition("e")
    return f"{mantissa}e{int(exponent) + int(carry):+d}"


def _methods(test: FairnessTest) -> tuple[str, str, str, str]:
    if not METRICS[test.measure].is_rate:
        return "a count", "the ratio of the counts", "", ""
    if test.prior:
        posterior = "posterior mode, {level} credible interval, median"
        one_sided = test.alternative != "two.sided"
        factor = "posterior odds of that side" if one_sided else "Gunel-Dickey Bayes factor"
        ratio = f"ratio of the modes, {{level}} credible interval, median; {_FIXED}"
        return posterior, ratio, f"{posterior}; {factor}", "Gunel-Dickey Bayes factor"
    return (
        "{level} Clopper-Pearson interval",
        f"{{level}} Miettinen-Nurminen score interval; {_FIXED}",
        "conditional estimate, {level} exact interval; Fisher's exact test, uncorrected",
        "Pearson's chi-squared" + (", with Yates's correction" if test.df == 1 else ""),
    )


def _heading(test: FairnessTest) -> Iterator[str]:
    yield f"\t{'Bayesian' if test.prior else 'Classical'} Algorithmic Fairness Test\n"
    yield f"data: {test.data_name}"
    yield f"metric: {METRICS[test.measure].name} ({test.measure})"
    yield f"privileged group: {test.privileged} ({test.protected}), positive class: {test.positive}"
    if test.confusion.moments:
        yield f"{test.people} people; intervals and tests allow for weights and repeated units"
    if test.excluded:
        yield "left out: " + ", ".join(f"{n} with {lack}" for lack, n in test.excluded.items())
    if test.statistic is not None and test.p_value is not None:
        chi_squared = f"X-squared = {number(test.statistic)}, df = {test.df}"
        yield f"n = {test.n}, {chi_squared}, {_p_value(test.p_value)}"
    elif test.log_bf10 is not None:
        yield f"n = {test.n}, BF10 = {bayes_factor(test.log_bf10)}, prior = {test.prior:g}"
    else:
        yield f"n = {test.n}. {test.reason}"
        return
    yield "alternative hypothesis: fairness metrics are not equal across groups"


def _estimates(test: FairnessTest) -> Iterator[str]:
    if not test.unprivileged:
        yield f"{test.privileged} is the only group, so there is no parity."
        return
    yield "sample estimates:"
    for parity, odds in zip(test.parity.itertuples(), test.odds_ratio.itertuples(), strict=True):
        yield f"  {parity.Index}: {_estimate(test, parity, odds)}"
        if pd.notna(parity.reason):
            yield f"    {parity.reason}"
    if METRICS[test.measure].is_rate:
        yield _alternative(test)
        main = "credible (beside the posterior median)" if test.prior else "score"
        yield f"{100 * test.conf_level:g}% intervals: {main} allows for noise in both groups;"
        yield f"  {_FIXED}"


def _estimate(test: FairnessTest, parity: Any, odds: Any) -> str:
    if math.isnan(parity.lb):
        return number(parity.estimate)
    if test.prior:
        lead, kind, evidence = parity.median, "credible", f"BF10 = {bayes_factor(odds.log_bf10)}"
    else:
        lead, kind, evidence = parity.estimate, "score", _p_value(odds.p_value)
    fixed = _interval(parity.fixed_lb, parity.fixed_ub)
    return f"{number(lead)}, {kind} {_interval(parity.lb, parity.ub)}, fixed {fixed}, {evidence}"


def _interval(lb: float, ub: float) -> str:
    return "undefined" if math.isnan(lb) else f"[{number(lb)}, {number(ub)}]"


def _alternative(test: FairnessTest) -> str:
    return f"alternative hypothesis: true odds ratio is {_RELATIONS[test.alternative]} 1"


def _p_value(p_value: float) -> str:
    return f"p-value < {_SMALLEST_P}" if p_value < _SMALLEST_P else f"p-value = {p_value:.4g}"


def _page(lines: list[str], tables: dict[str, pd.DataFrame]) -> Page:
    text = ["\n".join(lines)]
    html = [f"<pre>{escape(text[0])}</pre>"]
    for title, table in tables.items():
        if not table.empty:
            shown, notes = _worded(table)
            with pd.option_context("display.unicode.east_asian_width", True):
                text.append("\n".join([f"{title}:", shown.to_string(), *notes]))
            html += [f"<h4>{escape(title)}</h4>", shown.to_html()]
            html += [f"<p>{escape(note)}</p>" for note in notes]
    page = Page(terminal_text("\n\n".join(text)))
    page.html = terminal_text("".join(html))
    return page


def _worded(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """A table's numbers as text, and its reasons as notes."""
    if table.index.nlevels > 1:
        return table, []
    notes = [f"  {group}: {reason}" for group, reason in table["reason"].dropna().items()]
    shown = table.drop(columns="reason").rename_axis(None)
    for name in table.select_dtypes(float):
        shown[name] = table[name].map(number)
    if "bf10" in table:
        shown["bf10"] = table["log_bf10"].map(bayes_factor)
    if "p_value" in table:
        shown["p_value"] = shown["p_value"].mask(table["p_value"] < _SMALLEST_P, f"< {_SMALLEST_P}")
    return shown, notes
