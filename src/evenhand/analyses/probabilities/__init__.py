"""Groups that are known only as probabilities. It estimates what the other analyses then test."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from evenhand.analyses.analysis import Analysis, Context, Output
from evenhand.analyses.controls import Controls
from evenhand.analyses.controls.regressors import Control, factor_of
from evenhand.analyses.probabilities import section
from evenhand.analyses.probabilities.estimating import Estimator, loadings_of
from evenhand.audit_file.schema import Audit
from evenhand.errors import RefusedError, listing
from evenhand.limits import MAX_MEMBERSHIPS, MAX_REGRESSION_TERMS
from evenhand.policy.holes import Hole
from evenhand.policy.summaries import ESTIMATES, JOINT, MEMBERSHIP_MOMENTS
from evenhand.policy.tables import Tables, stacked
from evenhand.report.blocks import Section
from evenhand.report.view import View
from evenhand.rows.account import Remarks
from evenhand.rows.amounts import amounts_of
from evenhand.rows.population import Population
from evenhand.settings import Several
from evenhand.statistics.fixed_effects import FixedEffects
from evenhand.statistics.metrics import AMOUNT_METRICS, LOG_LEVEL, METRICS, REFUSAL, Metric
from evenhand.statistics.model_matrix import ModelMatrix, Numeric
from evenhand.store.manifest import Kind

_NEED_KNOWN_GROUPS = ("strata", "impact_table", "mitigation", "stages")
_LOG_MEAN = Metric(LOG_LEVEL, "", "", (LOG_LEVEL,), ("one",))


class Probabilities(Analysis):
    name = "probabilities"
    takes_probabilities = True

    controls: Several[str] = Controls.model_fields["controls"]  # type: ignore[assignment]

    def mistakes(self, audit: Audit) -> Iterator[str]:
        estimated = {name for name, each in audit.protected.items() if each.probabilities}
        keys = [key for key in _NEED_KNOWN_GROUPS if getattr(audit, key, None)]
        keys += ["threshold.within"] if audit.shortlist and audit.shortlist.within else []
        keys += ["columns.pair"] if getattr(audit.columns, "pair", None) else []
        keys += [
            code for code in audit.policy.all_metrics if code not in audit.policy.tested_metrics
        ]
        if estimated and keys:
            yield (
                f"{listing(keys)} cannot go with `probabilities`, since that takes each person's "
                "own group. Remove it, or audit the known attributes in a file of their own"
            )
        if any(len(estimated.intersection(parts)) > 1 for parts in audit.intersections):
            yield "intersections: the chance of two estimated groups at once is not known"

    def applies(self, audit: Audit, kind: Kind) -> bool:
        return any(each.probabilities for each in audit.protected.values())

    def prepare(self, rows: Population, audit: Audit) -> tuple[Population, Tables]:
        if rows.model == JOINT:
            return rows, {}
        metrics = (
            [*AMOUNT_METRICS.values(), _LOG_MEAN]
            if rows.has_amounts
            else [*METRICS.values(), REFUSAL]
        )
        estimates, moments = [], []
        for attribute in rows.estimated:
            estimator = Estimator(rows, attribute)
            if len(estimator.groups) > MAX_MEMBERSHIPS:
                raise RefusedError(
                    f"{attribute.name} has more than {MAX_MEMBERSHIPS} groups, the limit under "
                    "`probabilities`. Merge groups, or cross fewer attributes."
                )
            about = {"model": rows.model, "attribute": attribute.name}
            own = pd.DataFrame(about | {"group": estimator.groups} | estimator.sizes())
            found = [
                *estimator.estimates([m for m in metrics if m is not _LOG_MEAN or rows.is_log]),
                *self._adjusted(estimator),
            ]
            # The few people of a group would have their outcomes told.
            is_few = own["people"] < audit.mask_below
            estimates += [
                own.assign(**each).assign(value=lambda t, few=is_few: t["value"].mask(few))
                for each in found
            ]
            moments.append(estimator.by_day().assign(**about))
        return rows, {ESTIMATES: stacked(estimates), MEMBERSHIP_MOMENTS: stacked(moments)}

    def _adjusted(self, estimator: Estimator) -> Iterator[dict[str, Any]]:
        """d, where the controls join the least squares."""
        if not self.controls:
            return
        population = estimator.population
        rows = population.whole()
        y = amounts_of(rows) if population.has_amounts else rows.y_pred.astype(float)
        p, units = estimator.memberships(rows), rows.units
        controls = [Control.read(rows, name).regressor() for name in dict.fromkeys(self.controls)]
        matrix = ModelMatrix([*controls, *(Numeric(own, None) for own in p[1:])], len(rows))
        gaps, covariance = np.append(0, np.full(len(p) - 1, np.nan)), np.zeros((len(p), len(p)))
        if matrix.width <= MAX_REGRESSION_TERMS:
            areas = factor_of(pd.factorize(estimator.areas(rows))[0])
            y = np.log(y) if population.is_log else y
            weights = units.weighted(p.any(axis=0) & estimator.is_placed(rows))
            fitted = FixedEffects(matrix, areas, y, weights, len(p) - 1)
            covariance[1:, 1:] = fitted.covariance(units)
            is_known = ~fitted.is_entangled & np.isfinite(covariance).all()
            gaps[1:] = np.where(is_known, fitted.fit.coefficients[fitted.span], np.nan)
        code = "mean" if population.has_amounts else "pp"
        yield {
            "metric": code,
            "method": "adjusted",
            "value": gaps,
            "loadings": loadings_of(covariance),
        }

    def run(self, context: Context) -> Output:
        estimates = context.summaries[context.key].tables[ESTIMATES]
        has_areas = estimates.groupby("attribute")["has_areas"].all()
        holes = (
            Hole(kind="one_area" if each.has_area else "no_area", attribute=each.name)
            for each in context.population.estimated
            if not (has_areas[each.name] or each.is_intersection)
        )
        return Output(remarks=Remarks(holes=tuple(holes)))

    def sections(self, view: View) -> Iterator[Section]:
        yield Section("Groups that are estimated", list(section.estimates(view)))
