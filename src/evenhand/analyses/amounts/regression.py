"""One attribute's gaps in an amount once the controls are held equal."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from evenhand.analyses.controls.regressors import Control, factor_of
from evenhand.executor import on_threads
from evenhand.limits import MAX_HELD_CELLS, MAX_REGRESSION_TERMS
from evenhand.policy.attributes import Attribute
from evenhand.rows.rows import Rows
from evenhand.statistics.fixed_effects import FixedEffects
from evenhand.statistics.model_matrix import Factor, ModelMatrix, Regressor
from evenhand.statistics.pairs import Floats
from evenhand.statistics.sketch import rows_by_code

_LEAST_OVERLAP = 0.05
_TOO_MANY = (
    f"Not fitted: the groups and the controls make too many terms for these rows. The limit is "
    f"{MAX_REGRESSION_TERMS}, beside the largest control. Merge groups or categories."
)
_APART = (
    "The gap after controls is undefined: the group has too few people like those of the "
    "privileged one. Use coarser controls, or remove one that tells the groups apart."
)


@dataclass(frozen=True)
class Regression:
    """The people of unknown group are in no sum, but get a level like the others."""

    rows: Rows
    y: Floats
    attribute: Attribute
    controls: Sequence[Control]
    regressors: Sequence[Regressor]

    @cached_property
    def _groups(self) -> tuple[list[str], Factor, Floats | None]:
        """Those that occur, each row's, and each row's weight in the fit."""
        groups, weights = self.rows.groups(self.attribute), self.rows.units.weights
        codes = groups.codes
        occurs = np.bincount(codes.astype(np.int16) + 1, minlength=len(groups.categories) + 1) > 0
        if occurs[0]:
            weights, codes = (codes >= 0) * (1.0 if weights is None else weights), codes.clip(0)
        names = list(groups.categories[occurs[1:]]) if occurs[1] else []
        return names, factor_of(codes), weights

    @cached_property
    def _absorbed(self) -> int | None:
        factors = {at: r.levels for at, r in enumerate(self.regressors) if isinstance(r, Factor)}
        return max(factors, key=factors.__getitem__, default=None)

    @cached_property
    def _fitted(self) -> FixedEffects | None:
        (names, groups, weights), rows = self._groups, len(self.y)
        others = [each for at, each in enumerate(self.regressors) if at != self._absorbed]
        matrix = ModelMatrix([*others, groups], rows)
        is_too_wide = matrix.width > MAX_REGRESSION_TERMS or rows * len(names) > MAX_HELD_CELLS
        if len(names) < 2 or is_too_wide:
            return None
        absorbed = Factor(np.zeros(rows, np.int32), 1)
        if self._absorbed is not None:
            absorbed = self.regressors[self._absorbed]  # type: ignore[assignment]
        return FixedEffects(matrix, absorbed, self.y, weights)

    def level(self) -> Floats:
        """Each amount less the controls' part in it. Their mean is that of the amounts."""
        if (fitted := self._fitted) is None:
            return self.y
        _, groups, weights = self._groups
        level = groups.times(slice(None), fitted.fit.coefficients[fitted.matrix.spans[-1]])
        level += fitted.residuals
        level += np.average(self.y, weights=weights) - np.average(level, weights=weights)
        return level

    def blanks(self) -> Floats:
        """What each amount has lost, on its way to its level, because a control is blank."""
        total = np.zeros(len(self.y))
        if (fitted := self._fitted) is None:
            return total
        effects = [fitted.fit.coefficients[span] for span in fitted.matrix.spans[:-1]]
        if self._absorbed is not None:
            absorbed = np.where(
                np.isnan(fitted.effects), np.nanmean(fitted.effects), fitted.effects
            )
            effects.insert(self._absorbed, absorbed[1:] - absorbed[0])
        for control, regressor, own in zip(self.controls, self.regressors, effects, strict=True):
            if control.is_partly_blank:
                total += control.part_of_blanks(regressor.times(slice(None), own), self._groups[2])
        return total

    def summary(self, mask_below: int) -> dict[str, Any]:
        """A row for each group, from which its tests and tables follow."""
        (names, groups, weights), fitted, units = self._groups, self._fitted, self.rows.units
        about = {"attribute": self.attribute.name, "group": names, "df": np.nan}
        if fitted is None:
            return about | {"loadings": [[np.nan]] * len(names), "reason": _TOO_MANY}
        members = [rows for _, rows in rows_by_code(groups.codes, len(names))]
        if weights is not None:
            members = [rows[weights[rows] > 0] for rows in members]
        sizes = np.array(
            [
                len(r) if units.is_simple and units.count is None else units.take(r).effective()
                for r in members
            ]
        )
        df = np.minimum(sizes[1:], sizes[0]) * fitted.overlap.clip(0, 1) - 1
        covariance = fitted.covariance(units)
        is_known = (fitted.overlap >= _LEAST_OVERLAP) & (df >= 1) & np.isfinite(covariance).all()
        spreads, axes = np.linalg.eigh(np.nan_to_num(covariance))
        loadings = np.where(is_known[:, None], axes * np.sqrt(spreads.clip(0)), np.nan)
        absorbed, *parts = fitted.gelbach().T
        if self._absorbed is not None:
            parts.insert(self._absorbed, absorbed)
        aucs = partial(Control.aucs, sets=members, weights=units.weights)
        return about | {
            "df": np.append(df.max(), df),
            "loadings": [[0.0] * len(df), *loadings.tolist()],
            "reason": [None, *np.where(is_known, np.array(None), _APART)],
            "controls": [[control.name for control in self.controls]] * len(names),
            "parts": [[], *np.transpose(parts).tolist()],
            "proxy_aucs": [[], *np.transpose(list(on_threads(aucs, self.controls))).tolist()],
            "is_private": any(
                c.singles_out(mask_below, units.shares_of_people) for c in self.controls
            ),
        }
