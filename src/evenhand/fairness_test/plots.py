"""The four plots of a parity test."""

import math
from collections.abc import Callable
from io import BytesIO
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from evenhand.errors import RefusedError
from evenhand.fairness_test.arguments import check_choice
from evenhand.plain_text import terminal_text
from evenhand.statistics.metrics import METRICS
from evenhand.statistics.pairs import Pairs
from evenhand.statistics.posterior import (
    log_odds_ratio_density,
    odds_ratio_posterior,
    pair_log_bayes_factor,
)

if TYPE_CHECKING:
    from evenhand.fairness_test.result import FairnessTest

KINDS = ("estimates", "posterior", "robustness", "sequential")

_MOST_ROWS = 40
_MOST_PANELS = 12
_INK, _GREY = "#1f4e79", "#666666"
_OTHER_PRIORS = {1: ("--", "#b35806"), 10: ("-.", "#1b7837"), 50: (":", "#762a83")}
_LOG_FACTOR = "log₁₀ BF₁₀"

Panel = Callable[[Axes, str], None]

_USUAL_FONT = "DejaVu Sans"
_LONGEST_NAME = 40


def plot(test: "FairnessTest", kind: str) -> Figure:
    check_choice("kind", kind, KINDS)
    if not test.unprivileged:
        raise RefusedError(f"{test.privileged!r} is the only group, so there is no parity to plot.")
    if kind == "estimates":
        return _estimates(test)
    if not test.prior:
        raise RefusedError(f"The {kind} plot needs a Bayesian test. Set `prior` (--prior).")
    if test.odds_ratio["log_bf10"].isna().all():
        raise RefusedError(f"There is no {kind} to plot. {test.odds_ratio['reason'].iloc[0]}")
    if kind == "posterior":
        return _panels(test, _posterior(test), "Log odds ratio", "Density")
    if kind == "robustness":
        return _panels(test, _robustness(test), "Prior concentration", _LOG_FACTOR)
    return _panels(test, _sequential(test), "People so far", _LOG_FACTOR)


def _strongest(test: "FairnessTest", most: int) -> list[str]:
    """The groups with the most evidence of a gap, in their usual order."""
    evidence = -test.odds_ratio["log_bf10"] if test.prior else test.odds_ratio["p_value"]
    chosen = set(evidence.sort_values(kind="stable").index[:most])
    return [group for group in test.unprivileged if group in chosen]


def _titled(
    test: "FairnessTest", groups: list[str], width: float, height: float
) -> tuple[Figure, dict[str, Any]]:
    figure = Plot(figsize=(width, height), dpi=120, layout="constrained")
    style = _literal_style([*groups, test.privileged, test.positive])
    title = f"{METRICS[test.measure].name.capitalize()} with {_name_text(test.privileged)}"
    title += f"\npositive class: {_name_text(test.positive)}"
    if len(groups) < len(test.unprivileged):
        title += f"; {len(groups)} of {len(test.unprivileged):,} groups, by strength of evidence"
    figure.suptitle(title, fontsize=11, **style)
    return figure, style


def _estimates(test: "FairnessTest") -> Figure:
    groups = _strongest(test, _MOST_ROWS)
    figure, style = _titled(test, groups, 8, 1.8 + 0.32 * len(groups))
    is_rate = METRICS[test.measure].is_rate
    mark = "median" if test.prior and is_rate else "estimate"
    values = test.parity.loc[groups, [mark, "lb", "ub"]].to_numpy()
    # One wide interval must not squeeze the others into a corner.
    marks, known = values[:, 0], values[np.isfinite(values)]
    edge = 1.08 * min(known.max(initial=1.2), 3 * marks[np.isfinite(marks)].max(initial=1))
    axes = figure.subplots()
    axes.axvline(1, color=_GREY, linestyle="--", linewidth=1)
    for row, (value, lb, ub) in enumerate(values):
        axes.hlines(row, min(lb, edge), min(ub, edge), color=_INK)
        axes.plot(edge if ub > edge else np.nan, row, ">", color=_INK, clip_on=False)
        if np.isfinite(value):
            axes.plot(value, row, "o", color=_INK, clip_on=False, in_layout=False)
        words = (
            "undefined" if np.isnan(value) else "infinite" if np.isinf(value) else f"{value:.2f}"
        )
        axes.text(1.02, row, words, va="center", transform=axes.get_yaxis_transform())
    axes.set_yticks(range(len(groups)), [_name_text(group) for group in groups], **style)
    interval = f"{100 * test.conf_level:g}% {'credible' if test.prior else 'score'} interval"
    label = f"Parity, with its {interval}" if is_rate else "Ratio of the counts"
    axes.set(xlim=(0, edge), ylim=(len(groups) - 0.5, -0.5), xlabel=f"{label} (1 is equal)")
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def _panels(test: "FairnessTest", draw: Panel, across: str, up: str) -> Figure:
    groups = _strongest(test, _MOST_PANELS)
    columns = min(len(groups), 3)
    rows = math.ceil(len(groups) / columns)
    figure, style = _titled(test, groups, max(3.6 * columns, 7), 1.6 + 2.5 * rows)
    legend: dict[str, Any] = {}
    for place, group in enumerate(groups, 1):
        axes = figure.add_subplot(rows, columns, place)
        axes.set_title(_name_text(group), fontsize=10, **style)
        if np.isnan(test.odds_ratio.loc[group, "log_bf10"]):
            axes.text(0.5, 0.5, f"undefined: no\n{METRICS[test.measure].among}", ha="center")
            axes.set_axis_off()
            continue
        draw(axes, group)
        axes.set(xlabel=across, ylabel=up)
        axes.locator_params(nbins=5)
        axes.spines[["top", "right"]].set_visible(False)
        handles, labels = axes.get_legend_handles_labels()
        legend.update(zip(labels, handles, strict=True))
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=4, frameon=False)
    return figure


def _pair(test: "FairnessTest", group: str) -> Pairs:
    pairs = test.confusion.pairs(METRICS[test.measure])
    return pairs[[1 + test.unprivileged.index(group)]]


def _posterior(test: "FairnessTest") -> Panel:
    def draw(axes: Axes, group: str) -> None:
        pair, odds = _pair(test, group), test.odds_ratio.loc[group]
        bulk = odds_ratio_posterior(pair, test.prior, 0.9999, "two.sided")
        start, end = np.log([bulk.lb[0], bulk.ub[0]])
        wide = np.linspace(min(start, 0) - (end - start) / 8, max(end, 0) + (end - start) / 8, 100)
        at = np.union1d(wide, np.linspace(start, end, 200))
        density = log_odds_ratio_density(pair, test.prior, at)
        prior = log_odds_ratio_density(Pairs.of(0, 0, 0, 0), test.prior, at)
        inside = (np.exp(at) >= odds["lb"]) & (np.exp(at) <= odds["ub"])
        middle, level = np.log(odds["median"]), f"{100 * test.conf_level:g}% credible interval"
        axes.axvline(0, color=_GREY, linewidth=0.6)
        axes.plot(at, prior, "--", color=_GREY, label="prior")
        axes.plot(at, density, color=_INK, label="posterior")
        axes.fill_between(at, density, where=inside, color=_INK, alpha=0.2, label=level)
        axes.plot(middle, np.interp(middle, at, density), "o", color=_INK, label="median")
        axes.set_ylim(bottom=0)

    return draw


def _robustness(test: "FairnessTest") -> Panel:
    def draw(axes: Axes, group: str) -> None:
        priors = np.geomspace(1, 101, 60)
        pairs = _pair(test, group)[np.zeros(len(priors), dtype=int)]
        factors = pair_log_bayes_factor(pairs, priors, test.alternative) / np.log(10)
        own = test.odds_ratio.loc[group, "log_bf10"] / np.log(10)
        axes.axhline(0, color=_GREY, linewidth=0.6)
        axes.plot(priors, factors, color=_INK, label="evidence of a gap (above 0) or against")
        axes.plot(test.prior, own, "o", color=_INK, label=f"your prior, {test.prior:g}")

    return draw


def _sequential(test: "FairnessTest") -> Panel:
    running = test.running_confusion()
    pairs, people = running.pairs(METRICS[test.measure]), running.sizes.sum(axis=0)

    def draw(axes: Axes, group: str) -> None:
        own = pairs[1 + test.unprivileged.index(group)]
        axes.axhline(0, color=_GREY, linewidth=0.6)
        for prior, (line, colour) in (_OTHER_PRIORS | {test.prior: ("-", _INK)}).items():
            factors = pair_log_bayes_factor(own, prior, test.alternative) / np.log(10)
            factors = np.where(own.comparable, factors, 0)
            label = f"{'your ' if prior == test.prior else ''}prior {prior:g}"
            axes.plot([0, *people], [0, *factors], line, color=colour, label=label)

    return draw


class Plot(Figure):
    """A figure that a notebook can show without pyplot."""

    def _repr_png_(self) -> bytes:
        image = BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def _name_text(name: str) -> str:
    """A name cut in the middle if it is long, since names tend to differ at either end."""
    half = _LONGEST_NAME // 2
    return terminal_text(name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[-half:]}")


def _literal_style(names: list[str]) -> dict[str, Any]:
    """Text properties for these names: no mathematics, and a font for every character."""
    lacking = {ord(character) for name in names for character in _name_text(name)}
    families: list[str] = []
    fonts = sorted(
        (font for font in font_manager.fontManager.ttflist if _is_plain(font)),
        key=lambda font: (font.name != _USUAL_FONT, "Sans" not in font.name, font.name),
    )
    for font in fonts:
        if not lacking:
            break
        if drawn := lacking & font_manager.get_font(font.fname).get_charmap().keys():
            families.append(font.name)
            lacking -= drawn
    return {"parse_math": False, "usetex": False, "fontfamily": [_USUAL_FONT, *families]}


def _is_plain(font: font_manager.FontEntry) -> bool:
    # Last Resort has a box for every character, and colour emoji are bitmaps that cannot scale.
    unfit = "Last Resort" in font.name or "Color" in font.name
    return font.style == "normal" and font.weight in (400, "normal") and not unfit
