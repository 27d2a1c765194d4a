"""One attribute's gaps once the controls are held equal, and each control's part in them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, expit, ndtr, ndtri

from evenhand.analyses.controls.regressors import Control, factor_of
from evenhand.executor import on_threads
from evenhand.limits import MAX_REGRESSION_TERMS
from evenhand.policy.attributes import Attribute
from evenhand.policy.further_tests import further_tests
from evenhand.policy.reasons import NOT_ESTIMATED, join
from evenhand.policy.results import ADJUSTED
from evenhand.policy.settings import Policy
from evenhand.report.wording import series
from evenhand.rows.rows import Rows
from evenhand.statistics.design_effects import Units, small_sample_correction
from evenhand.statistics.estimates import LogContrast
from evenhand.statistics.group_stats import GroupStats
from evenhand.statistics.linear_model import LinearFit, fit_linear, gelbach
from evenhand.statistics.logistic import LogisticFit, fit_logistic
from evenhand.statistics.metrics import METRICS
from evenhand.statistics.model_matrix import ModelMatrix
from evenhand.statistics.pairs import Codes, Flags, Floats, divide
from evenhand.statistics.sketch import rows_by_code

UNEXPLAINED = "unexplained"

_GROUP = {"attribute": "str", "group": "str"}
ADJUSTED_COLUMNS = {
    **_GROUP,
    "privileged": "str",
    "n": "int64",
    **dict.fromkeys(["odds_ratio", "odds_ratio_lb", "odds_ratio_ub", "p_value"], "float64"),
    **dict.fromkeys(["log_odds_ratio", "log_odds_ratio_se", "raw_odds_ratio"], "float64"),
    **dict.fromkeys(["rate", "rate_if_privileged", "privileged_rate"], "float64"),
    "reason": "str",
    **dict.fromkeys(["parity", "parity_lb", "parity_ub"], "float64"),
}
DRIVER_COLUMNS = {
    **_GROUP,
    "part": "str",
    **dict.fromkeys(["difference", "proxy_auc"], "float64"),
    "reason": "str",
}

_MOSTLY = 0.5
_COPY_AUC = 0.999
_PENALTY = 1e-5
_MOST_COPY_VALUES = 10


@dataclass(frozen=True)
class Regression:
    """The rows of known group. Each group has some; the privileged one is the first."""

    attribute: str
    groups: Sequence[str]
    group: Codes
    decisions: Flags
    controls: Sequence[Control]
    units: Units

    @cached_property
    def matrix(self) -> ModelMatrix:
        regressors = [*on_threads(Control.regressor, self.controls), factor_of(self.group)]
        return ModelMatrix(regressors, len(self.group))

    @cached_property
    def linear(self) -> LinearFit:
        return fit_linear(self.matrix, self.decisions, self._weights)

    @cached_property
    def logistic(self) -> LogisticFit:
        return fit_logistic(self.matrix, self.decisions, self._weights, self.linear)

    @cached_property
    def members(self) -> list[Codes]:
        return [rows for _, rows in rows_by_code(self.group, len(self.groups))]

    @cached_property
    def rates(self) -> Floats:
        weights = self._weights
        selected = self.decisions if weights is None else self.decisions * weights
        return np.bincount(self.group, selected) / np.bincount(self.group, weights)

    @cached_property
    def obstacle(self) -> str | None:
        """Why nothing can be fitted."""
        if self.matrix.width > MAX_REGRESSION_TERMS:
            return (
                f"Not fitted: the groups and the controls make more than {MAX_REGRESSION_TERMS} "
                "terms. Merge groups or categories."
            )
        if self.decisions.all() or not self.decisions.any():
            return "Not fitted: every decision is the same."
        return None

    def adjusted(self, conf_level: float) -> Iterator[dict[str, Any]]:
        odds = divide(self.rates, 1 - self.rates)
        for group in range(1, len(self.groups)):
            reason = self._confounding(group) or self._separation(group)
            fitted = {} if reason else self._fitted(group, conf_level)
            if reason and not self._confounding(group) and self._has_units(group):
                fitted = self._penalised(group, conf_level)
                reason += " Its parity and p are from a penalised fit and its likelihood ratio."
            yield {
                "attribute": self.attribute,
                "group": self.groups[group],
                "privileged": self.groups[0],
                "n": round(self.units.take(self.members[group]).people()),
                **dict.fromkeys(_FITTED, np.nan),
                **fitted,
                "raw_odds_ratio": divide(odds[group], odds[0]),
                "rate": self.rates[group],
                "privileged_rate": self.rates[0],
                "reason": reason,
            }

    def drivers(self, mask_below: int) -> Iterator[dict[str, Any]]:
        """The parts add up to the gap, so one that must be withheld takes the others with it."""
        people = self.units.shares_of_people
        is_private = any(control.singles_out(mask_below, people) for control in self.controls)
        parts = None if self.obstacle else gelbach(self.matrix, self.linear)
        remarks = [*map(self._remark, range(len(self.controls))), None]
        for group in range(1, len(self.groups)):
            reason = self._confounding(group)
            yield {
                "attribute": self.attribute,
                "group": self.groups[group],
                "privileged": self.groups[0],
                "is_private": is_private,
                "part": [*(control.name for control in self.controls), UNEXPLAINED],
                "difference": np.nan if reason or parts is None else parts[group - 1] + 0.0,
                "proxy_auc": np.append(self._proxy_aucs[:, group - 1], np.nan),
                "reason": [join(reason, remark) or None for remark in remarks],
            }

    def blanks(self) -> pd.Series:
        """By group, the part of its gap in rates that blank controls account for."""
        parts = np.zeros(len(self.group))
        for at, control in enumerate(self.controls):
            if control.is_partly_blank and not self.obstacle:
                effects = self.linear.coefficients[self.matrix.spans[at]]
                part = self.matrix.regressors[at].times(slice(None), effects)
                parts += control.part_of_blanks(part, self._weights)
        weights = self.units.weighted(np.ones(len(parts)))
        means = np.bincount(self.group, parts * weights) / np.bincount(self.group, weights)
        return pd.Series(means - means[0], self.groups)

    @cached_property
    def _weights(self) -> Floats | None:
        """Sampling weights come at any scale, so they are brought to that of a row."""
        weights = self.units.weights
        return None if weights is None else weights * (self.units.size() / weights.sum())

    @cached_property
    def _logits(self) -> Floats:
        return self.matrix.times(self.logistic.coefficients)

    def _term(self, group: int) -> int:
        return int(self.matrix.spans[-1].start) + group - 1

    def _fitted(self, group: int, conf_level: float) -> dict[str, float]:
        term, rows = self._term(group), self.members[group]
        log = self.logistic.coefficients[term]
        variance, widened = self.logistic.covariance[term, term], np.array(1.0)
        if not self.units.is_simple:
            variance, units = self._sandwich(group)
            widened = small_sample_correction(np.array(units), conf_level)
        error, z = np.sqrt(variance * widened), ndtri((1 + conf_level) / 2)
        return {
            "odds_ratio": np.exp(log),
            "odds_ratio_lb": np.exp(log - z * error),
            "odds_ratio_ub": np.exp(log + z * error),
            "p_value": 2 * ndtr(-abs(log) / error),
            "log_odds_ratio": log,
            "log_odds_ratio_se": np.sqrt(variance),
            **self._parity(group, self._logits[rows], log, z * error),
        }

    def _penalised(self, group: int, conf_level: float) -> dict[str, float]:
        """Different cut-offs by group separate the outcomes, and one for all does so without it."""
        term, fit = self._term(group), self._penalised_fit
        alike = fit_logistic(
            self.matrix, self.decisions, self._weights, self.linear, _PENALTY, term
        )
        statistic = (
            max(alike.deviance - fit.deviance, 0) * self.units.effective() / self.units.size()
        )
        log, z = fit.coefficients[term], ndtri((1 + conf_level) / 2)
        error = np.fmin(divide(abs(log), np.sqrt(statistic)), np.sqrt(fit.covariance[term, term]))
        logits = self.matrix.times(fit.coefficients)[self.members[group]]
        return {"p_value": chdtrc(1, statistic), **self._parity(group, logits, log, z * error)}

    @cached_property
    def _penalised_fit(self) -> LogisticFit:
        return fit_logistic(self.matrix, self.decisions, self._weights, self.linear, _PENALTY)

    def _parity(self, group: int, logits: Floats, log: float, reach: float) -> dict[str, float]:
        """The group's rate over that of the same people without its log odds ratio."""
        weights = None if self._weights is None else self._weights[self.members[group]]
        rates = [np.average(expit(logits - log + by), weights=weights) for by in (0, reach, -reach)]
        parities = divide(self.rates[group], rates)
        names = "parity", "parity_lb", "parity_ub"
        return {"rate_if_privileged": rates[0], **dict(zip(names, parities, strict=True))}

    def _has_units(self, group: int) -> bool:
        sides = (self.units.take(self.members[side]) for side in (0, group))
        return self.units.is_simple or all(side.effective() >= 1.5 for side in sides)

    def _sandwich(self, group: int) -> tuple[float, float]:
        """A coefficient's variance over the units, and the effective units of its smaller side."""
        scale = self.units.size() / self.units.weighted(np.ones(len(self.group))).sum()
        leverage = self.matrix.times(self.logistic.covariance[self._term(group)])
        variance = self.units.variance(scale * leverage * (self.decisions - expit(self._logits)))
        units = min(self.units.take(self.members[side]).effective() for side in (0, group))
        return variance * units / max(units - 1, 1), units

    def _confounding(self, group: int) -> str | None:
        """Why a group's gap cannot be told from what the controls do."""
        if self.obstacle:
            return self.obstacle
        if self._copies:
            return (
                f"Undefined: {series(self._copies)} alone gives the decision away (perfect "
                "separation). Remove a control that copies the decision or follows from it."
            )
        for term, others in self.linear.aliased.items():
            if self._term(group) in (term, *others):
                names = self._owners(others)
                return (
                    f"Undefined: the group can be read off {series(names)}, so its own effect "
                    f"cannot be told apart. Remove {'that control' if len(names) == 1 else 'one'}."
                )
        return None

    def _separation(self, group: int) -> str | None:
        """Why a group's odds ratio has no finite estimate, or no interval."""
        for side, who in (group, "the group"), (0, "the privileged group"):
            if self.rates[side] in (0, 1):
                return f"No odds ratio: everyone in {who} got the same decision."
        if not self._has_units(group):
            return "No odds ratio: one of the two groups is all but one person or cluster."
        if self.logistic.determined[self._term(group)]:
            return None
        return (
            "No odds ratio: the controls settle the decisions that would compare these groups "
            "(perfect separation), as when the decision is a fixed rule of them."
        )

    @cached_property
    def _copies(self) -> list[str]:
        """The controls that tell the decisions apart by themselves. Sought only if a fit fails."""
        if self.obstacle or self.logistic.determined[self.matrix.spans[-1]].any():
            return []
        sides = [np.flatnonzero(self.decisions == side) for side in (False, True)]
        # A number with many values is a rule that has a cut-off, and no copy.
        coarse = (
            c
            for c in self.controls
            if not c.is_numeric or len(np.unique(c.values)) <= _MOST_COPY_VALUES
        )
        return [each.name for each in coarse if each.aucs(sides, self._weights)[0] >= _COPY_AUC]

    @cached_property
    def _proxy_aucs(self) -> Floats:
        """By control, and by group after the first."""
        aucs = partial(Control.aucs, sets=self.members, weights=self._weights)
        return np.array(list(on_threads(aucs, self.controls)))

    def _remark(self, at: int) -> str | None:
        """What a reader of a control's part must know."""
        control, span = self.controls[at], self.matrix.spans[at]
        if (missing := control.share_missing(self._weights)) == 1:
            return f"{control.name} is empty, so it explains nothing."
        aliased = {} if self.obstacle else self.linear.aliased
        lost = [aliased[term] for term in range(span.start, span.stop) if term in aliased]
        others = [
            name for name in self._owners(np.concatenate([[], *lost])) if name != control.name
        ]
        if len(lost) == span.stop - span.start and not others:
            return f"{control.name} does not vary, so it explains nothing."
        return join(
            f"{control.name} is missing for {missing:.0%} of rows, so its part may only reflect "
            "who has a value."
            if missing > _MOSTLY
            else None,
            f"{control.name} is collinear with {series(others)}. What they share is counted under "
            "the one listed first."
            if others
            else None,
        )

    def _owners(self, terms: Any) -> list[str]:
        """The controls that some terms belong to."""
        return [
            control.name
            for control, span in zip(self.controls, self.matrix.spans, strict=False)
            if any(span.start <= term < span.stop for term in terms)
        ]


_FITTED = (
    *("odds_ratio", "odds_ratio_lb", "odds_ratio_ub", "p_value"),
    *("log_odds_ratio", "log_odds_ratio_se", "rate_if_privileged"),
    *("parity", "parity_lb", "parity_ub"),
)


def estimated_gaps(
    stats: GroupStats, attribute: Attribute, policy: Policy
) -> Iterator[dict[str, Any]]:
    """Of groups that are given as probabilities, whose regression is linear."""
    means, others = stats.by_method(METRICS["pp"], "adjusted"), np.arange(1, len(stats.groups))
    contrast = means.against(others, 0 * others)
    lb, ub = contrast.interval(policy.conf_level)
    for at in np.flatnonzero(~np.asarray(stats.is_weak)[1:] | contrast.comparable):
        yield {
            "attribute": attribute.name,
            "group": stats.groups[at + 1],
            "privileged": attribute.privileged,
            "n": round(stats.people[at + 1]),
            **dict.fromkeys([*_FITTED, "raw_odds_ratio"], np.nan),
            "parity": contrast.parity[at],
            "parity_lb": lb[at],
            "parity_ub": ub[at],
            "rate": contrast.value[at],
            "rate_if_privileged": contrast.other[at],
            "privileged_rate": means.value[0],
            "p_value": contrast.p_value()[at],
            "reason": "No odds ratio: the groups are estimated."
            if contrast.comparable[at]
            else NOT_ESTIMATED,
        }


def adjusted_tests(adjusted: pd.DataFrame, policy: Policy) -> Iterator[pd.DataFrame]:
    """The rate over that of like privileged people, for each selection metric of the policy."""
    rate, like = (adjusted[name].to_numpy() for name in ("rate", "rate_if_privileged"))
    # The parity's bounds are those of the rate of like people.
    bounds = divide(rate, adjusted[["parity_lb", "parity_ub"]].to_numpy().T)
    sides = {"pp": (rate, like, bounds), "rrp": (1 - rate, 1 - like, 1 - bounds)}
    for code in filter(sides.__contains__, policy.tested_metrics if len(adjusted) else ()):
        own, against, (one, other) = sides[code]
        with np.errstate(divide="ignore", invalid="ignore"):
            log_se = np.abs(np.log(one / other)) / (2 * ndtri(1 - policy.alpha / 2))
        yield further_tests(
            LogContrast(divide(own, against), log_se, adjusted["p_value"].to_numpy()),
            policy,
            ADJUSTED,
            **adjusted[["attribute", "group", "privileged"]].to_dict("list"),
            against=adjusted["privileged"].tolist(),
            metric=code,
            column="controls",
            rate=own,
            against_rate=against,
            group_size=adjusted["n"].to_numpy(),
            against_size=np.nan,
            reason=np.where(np.isnan(like), adjusted["reason"], np.array(None)),
        )


def regression_of(
    rows: Rows, groups: pd.Categorical, attribute: Attribute, controls: Sequence[Control]
) -> Regression | None:
    codes, decisions, units = groups.codes, rows.y_pred, rows.units
    if (codes < 0).any():
        known = np.flatnonzero(codes >= 0)
        codes, decisions, units = codes[known], decisions[known], units.take(known)
        controls = [control.take(known) for control in controls]
    occurs = np.bincount(codes, minlength=len(groups.categories)) > 0
    if not (controls and occurs[0]) or occurs.sum() < 2:
        return None
    names = list(groups.categories[occurs])
    return Regression(attribute.name, names, factor_of(codes).codes, decisions, controls, units)
