"""A threshold rule: a small table that turns scores into decisions, stored as JSON."""

import json
from itertools import pairwise
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, model_validator

from evenhand.errors import RefusedError, listing, refuse_rows
from evenhand.labels import label_key
from evenhand.rules.arguments import UNKNOWN, Groups, as_column, as_groups, as_scores
from evenhand.rules.draws import draws, fingerprints
from evenhand.settings import Settings, Share, parse_settings
from evenhand.statistics.pairs import Floats

Method = Literal["demographic_parity", "equalized_odds", "common_threshold"]

FORMAT_VERSION = 1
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

    def at(self, scores: Floats) -> Floats:
        return np.array(self.probabilities)[np.searchsorted(self.thresholds, scores, side="left")]


class Rule(Settings):
    """Steps for each group, or one set of steps for everyone."""

    format_version: int = FORMAT_VERSION
    method: Method
    seed: int
    """With a person's id, this fixes their draw wherever the rule randomises."""
    groups: dict[str, Steps] = Field(default_factory=dict)
    everyone: Steps | None = None
    set_aside: tuple[str, ...] = ()
    """Groups too small to equalise, which have the cut-off that was best over all rows."""

    @model_validator(mode="after")
    def _check_table(self) -> Self:
        if bool(self.groups) == (self.everyone is not None):
            raise ValueError("give either `groups` or `everyone`")
        return self

    @property
    def needs_groups(self) -> bool:
        return self.everyone is None

    @property
    def randomises(self) -> bool:
        """Whether some decisions are left to a draw, which needs ids."""
        table = self.groups.values() if self.everyone is None else [self.everyone]
        return any(0 < p < 1 for steps in table for p in steps.probabilities)

    def probabilities(self, scores: ArrayLike, groups: ArrayLike | None = None) -> Floats:
        """Each row's probability of a positive decision. A common threshold ignores `groups`."""
        numbers = as_scores(scores)
        if self.everyone is not None:
            return self.everyone.at(numbers)
        if groups is None:
            raise RefusedError(f"The {self.method} rule has thresholds by group: pass `groups`.")
        coded = as_groups(groups, numbers.size)
        refuse_rows(
            coded.codes == UNKNOWN,
            "The group is missing",
            "Fill it in, or use the common_threshold rule, which needs no groups.",
        )
        return self.probabilities_by_code(numbers, coded)

    def probabilities_by_code(self, scores: Floats, groups: Groups) -> Floats:
        """`probabilities` for checked arrays, with NaN where a needed group is missing."""
        if self.everyone is not None:
            return self.everyone.at(scores)
        by_key = {label_key(name): steps for name, steps in self.groups.items()}
        if strangers := [name for name in groups.names if label_key(name) not in by_key]:
            raise RefusedError(
                f"The rule has no thresholds for the group {listing(strangers)}. It knows "
                f"{listing(self.groups)}. Correct the spelling, or fit a rule that covers it."
            )
        probabilities = np.full(scores.size, np.nan)
        for name, rows in zip(groups.names, groups.rows(), strict=True):
            probabilities[rows] = by_key[label_key(name)].at(scores[rows])
        return probabilities

    def decide(
        self, scores: ArrayLike, groups: ArrayLike | None = None, ids: ArrayLike | None = None
    ) -> NDArray[np.int64]:
        """Each row's decision, 0 or 1. A person gets the same one in any order or batch."""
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

    def to_json(self) -> str:
        return self.model_dump_json(indent=2, exclude_none=True) + "\n"

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        try:
            stored = json.loads(text)
        except ValueError as error:
            raise RefusedError(f"The rule is not valid JSON: {error}.") from None
        version = stored.get("format_version") if isinstance(stored, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise RefusedError(
                f"The rule has format {version}, and this evenhand reads up to {FORMAT_VERSION}. "
                "Upgrade evenhand."
            )
        return parse_settings(cls, stored, "The rule")
