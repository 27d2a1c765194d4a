"""A threshold rule: a small table that turns scores into decisions, stored as JSON."""

import json
import math
from collections.abc import Collection
from difflib import get_close_matches
from itertools import pairwise
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, model_validator

from evenhand.errors import RefusedError, listing, refuse_rows
from evenhand.labels import label_key
from evenhand.limits import SHARED_BY
from evenhand.rules.arguments import NO_GROUP, Groups, as_column, as_groups, as_scores
from evenhand.settings import Settings, Share, parse_settings
from evenhand.statistics.draws import draws, fingerprints
from evenhand.statistics.pairs import Floats
from evenhand.store.model_formats import RULE_FORMAT, upgraded_rule

Method = Literal["demographic_parity", "equalized_odds", "common_threshold"]

ScoreRange = tuple[float, float]

_ENOUGH_ROWS = 10
_FAR_FROM_UNIT = 5
_ROUNDING = 1e-12


class Steps(Settings):
    """The probability of a positive decision at each score."""

    thresholds: tuple[float, ...]
    """In rising order. A score passes a threshold when it is greater."""
    probabilities: tuple[Share, ...]
    """For a score that passes none of the thresholds, then one, and so on."""

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if len(self.probabilities) != len(self.thresholds) + 1:
            raise ValueError("give one more probability than there are thresholds")
        if any(low >= high for low, high in pairwise(self.thresholds)):
            raise ValueError("the thresholds must rise")
        return self

    @classmethod
    def of(cls, *gains: tuple[float, float], base: float = 0.0) -> Self:
        """Steps from (threshold, probability gained above it). JSON has no infinity, so a
        threshold that every score passes, or none, is folded into the probabilities."""
        real = [(threshold, gain) for threshold, gain in gains if gain > _ROUNDING]
        thresholds = sorted({threshold for threshold, _ in real if np.isfinite(threshold)})
        levels = [
            base + sum(gain for threshold, gain in real if threshold <= passed)
            for passed in [-np.inf, *thresholds]
        ]
        return cls(
            thresholds=tuple(thresholds),
            probabilities=tuple(round(p) if abs(p - round(p)) <= _ROUNDING else p for p in levels),
        )

    def mirrored(self) -> Self:
        """The same steps for the scores with their signs turned."""
        thresholds = tuple(-threshold for threshold in reversed(self.thresholds))
        return type(self)(thresholds=thresholds, probabilities=self.probabilities[::-1])

    def at(self, scores: Floats) -> Floats:
        return np.array(self.probabilities)[np.searchsorted(self.thresholds, scores, side="left")]


class Rule(Settings):
    """Steps for each group, or one set of steps for everyone. `fit_rule` makes one.

    >>> steps = {"thresholds": [0.4, 0.6], "probabilities": [0, 0.5, 1]}
    >>> rule = Rule(method="equalized_odds", seed=0, groups={"north": steps})
    >>> rule.needs_groups, rule.randomises
    (True, True)
    """

    format_version: int = RULE_FORMAT
    method: Method
    seed: int
    """With a person's id, this fixes their draw wherever the rule randomises."""
    groups: dict[str, Steps] = Field(default_factory=dict)
    everyone: Steps | None = None
    set_aside: tuple[str, ...] = ()
    """Groups too small to equalise, which have the cut-off that was best over all rows."""
    score_range: ScoreRange | None = None
    """Roughly the lowest and highest score that it was fitted on. None allows any scale."""

    @model_validator(mode="after")
    def _check_table(self) -> Self:
        if bool(self.groups) == (self.everyone is not None):
            raise ValueError("give either `groups` or `everyone`")
        return self

    @property
    def needs_groups(self) -> bool:
        """Whether a decision depends on the person's group."""
        return self.everyone is None

    @property
    def randomises(self) -> bool:
        """Whether some decisions are left to a draw, which needs ids."""
        table = self.groups.values() if self.everyone is None else [self.everyone]
        return any(0 < p < 1 for steps in table for p in steps.probabilities)

    def check_scale(self, scores: ArrayLike) -> None:
        """Refuse scores that are plainly on another scale than those it was fitted on.

        Args:
            scores: The new scores, all together. NaN stands for a row that has none.

        >>> steps = {"thresholds": [0.5], "probabilities": [0, 1]}
        >>> rule = Rule(method="common_threshold", seed=0, everyone=steps, score_range=(0, 1))
        >>> rule.check_scale([0.2, 0.9])
        >>> rule.check_scale([20, 90])  # doctest: +ELLIPSIS
        Traceback (most recent call last):
        evenhand.errors.RefusedError: The scores that the rule was fitted on run from 0 to 1, ...
        """
        if self.score_range is not None:
            _require_same_scale(self.score_range, np.asarray(scores, dtype=np.float64))

    def probabilities(self, scores: ArrayLike, groups: ArrayLike | None = None) -> Floats:
        """Each row's probability of a positive decision.

        Args:
            scores: A finite number for each row, on the scale that the rule was fitted on.
            groups: Each row's group. A common threshold ignores it, and other rules refuse a
                group that is missing or that they do not know.

        >>> steps = {"thresholds": [0.4, 0.6], "probabilities": [0, 0.5, 1]}
        >>> rule = Rule(method="equalized_odds", seed=0, groups={"north": steps})
        >>> rule.probabilities([0.3, 0.5, 0.7], ["north"] * 3).tolist()
        [0.0, 0.5, 1.0]
        """
        numbers = as_scores(scores)
        if self.everyone is not None:
            return self.everyone.at(numbers)
        if groups is None:
            raise RefusedError(f"The {self.method} rule has thresholds by group: pass `groups`.")
        coded = as_groups(groups, numbers.size)
        refuse_rows(
            coded.codes == NO_GROUP,
            "The group is missing",
            "Fill it in, or use the common_threshold rule, which needs no groups.",
        )
        return self.probabilities_by_code(numbers, coded)

    def probabilities_by_code(self, scores: Floats, groups: Groups) -> Floats:
        """`probabilities` for checked arrays, with NaN where a needed group is missing."""
        if self.everyone is not None:
            return self.everyone.at(scores)
        by_key = {label_key(name): steps for name, steps in self.groups.items()}
        _refuse_strange_groups(groups, by_key)
        probabilities = np.full(scores.size, np.nan)
        for name, rows in zip(groups.names, groups.rows(), strict=True):
            probabilities[rows] = by_key[label_key(name)].at(scores[rows])
        return probabilities

    def decide(
        self, scores: ArrayLike, groups: ArrayLike | None = None, ids: ArrayLike | None = None
    ) -> NDArray[np.int64]:
        """Each row's decision, 0 or 1. A person gets the same one in any order or batch.

        Args:
            scores: A finite number for each row, on the scale that the rule was fitted on.
            groups: Each row's group, if the rule `needs_groups`.
            ids: Each person's id, if the rule `randomises`. It fixes their draw.

        >>> steps = {"thresholds": [0.4, 0.6], "probabilities": [0, 0.5, 1]}
        >>> rule = Rule(method="equalized_odds", seed=0, groups={"north": steps})
        >>> rule.decide([0.3, 0.7], ["north", "north"], ids=["A17", "B02"]).tolist()
        [0, 1]
        """
        probabilities = self.probabilities(scores, groups)
        if not self.randomises:
            return probabilities.astype(np.int64)
        if ids is None:
            raise RefusedError(
                f"The {self.method} rule leaves some decisions to a draw, and needs each person's "
                "id to make that draw the same every time. Give the ids."
            )
        hashes, missing = fingerprints(as_column(ids, "ids", probabilities.size))
        refuse_rows(missing, "The id is missing", "This rule needs an id for every person.")
        return (draws(hashes, self.seed) < probabilities).astype(np.int64)

    def mirrored(self) -> Self:
        """The rule that decides alike when every score has its sign turned."""
        groups = {name: steps.mirrored() for name, steps in self.groups.items()}
        turned = self.score_range and (0 - self.score_range[1], 0 - self.score_range[0])
        everyone = self.everyone and self.everyone.mirrored()
        return self.model_copy(
            update={"groups": groups, "everyone": everyone, "score_range": turned}
        )

    def to_json(self) -> str:
        """The rule as JSON text, which `from_json` reads in this and every later release."""
        return self.model_dump_json(indent=2, exclude_none=True) + "\n"

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Open a stored rule.

        Args:
            text: What `to_json` gave, or the content of a run's `rules/<method>.json`.

        >>> steps = {"thresholds": [0.5], "probabilities": [0, 1]}
        >>> rule = Rule(method="common_threshold", seed=0, everyone=steps)
        >>> Rule.from_json(rule.to_json()).decide([0.2, 0.9]).tolist()
        [0, 1]
        """
        try:
            stored = json.loads(text)
        except ValueError as error:
            raise RefusedError(f"The rule is not valid JSON: {error}.") from None
        return parse_settings(cls, upgraded_rule(stored), "The rule")


def _refuse_strange_groups(groups: Groups, known: Collection[str]) -> None:
    """A rare name may be a person's own text, so it is given only if it misspells a known one."""
    keys = [label_key(name) for name in groups.names]
    if not (strangers := [code for code, key in enumerate(keys) if key not in known]):
        return
    sizes = groups.tabulate()[1:]
    named = [
        groups.names[code]
        for code in strangers
        if sizes[code] >= SHARED_BY or get_close_matches(keys[code], known, cutoff=0.8)
    ]
    refuse_rows(
        np.isin(groups.codes, strangers),
        "The rule has no thresholds for the group" + (f" {listing(named)}" if named else ""),
        "Correct the spelling, or fit a rule that covers it.",
    )


def score_range(scores: Floats) -> ScoreRange:
    """The lowest and highest score, rounded outwards so that neither is a person's own."""
    low, high = float(scores.min()), float(scores.max())
    if not 1e-100 < high - low < 1e100:
        return low, high
    digits = 1 - math.ceil(math.log10(high - low))
    step = 10.0**-digits
    low, high = math.floor(low / step) * step, math.ceil(high / step) * step
    return round(low, digits), round(high, digits)


def _require_same_scale(fitted: ScoreRange, scores: Floats) -> None:
    """Refuse scores such as percentages for a rule on probabilities. NaN is no score."""
    (low, high), given = fitted, scores[~np.isnan(scores)]
    if not given.size:
        return
    if low >= 0 and high <= 1:
        differs = bool(np.any(np.abs(given - 0.5) > 1.5))
    else:
        # A long tail may reach beyond what was seen, but not with most of the rows.
        far = (given < 2 * low - high) | (given > 2 * high - low)
        shrunk = high >= _FAR_FROM_UNIT and given.min() >= 0 and given.max() <= 1
        differs = far.mean() > 0.5 or (shrunk and (low > 1 or given.size >= _ENOUGH_ROWS))
    if differs:
        new_low, new_high = score_range(given) if given.size >= _ENOUGH_ROWS else (0, 0)
        these = f"run from {new_low:g} to {new_high:g}" if new_low < new_high else "do not"
        raise RefusedError(
            f"The scores that the rule was fitted on run from {low:g} to {high:g}, and these "
            f"{these}. Put them on the same scale, or fit a rule on this one."
        )
