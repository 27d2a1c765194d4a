"""From each model's rows to what the analyses start from."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date, timedelta
from itertools import pairwise
from typing import Any

import pandas as pd

from evenhand.analyses.analysis import Analysis, Context, Tables
from evenhand.analyses.blind_spots import lacking_groups, lacking_labels
from evenhand.analyses.decisions import Decided, Products
from evenhand.disclosure.reduced_rows import reduce_models
from evenhand.pipeline.analyses import analyses_for
from evenhand.pipeline.job import Job
from evenhand.policy.confusion import JOINT
from evenhand.policy.moments import JOINT_CELLS, moment_columns
from evenhand.rows.account import Account, Remarks
from evenhand.rows.count_table import count_table
from evenhand.rows.intake import Normalised
from evenhand.rows.moments import moments_table
from evenhand.rows.people import count_people
from evenhand.rows.plan import Plan
from evenhand.rows.population import Population
from evenhand.statistics.metrics import CELLS
from evenhand.store.manifest import Matured, RowCounts, RunParameters


@dataclass(frozen=True)
class Counted:
    analyses: list[Analysis]
    everyone: Context
    shown: Context | None
    """None where a reader may see everyone."""
    account: Account
    people: int
    products: Products
    silence: str | None
    """Set when the window's last days have no rows, for longer than is usual in it."""

    @property
    def outline(self) -> str:
        left_out = "".join(f"; {n:,} {why}" for why, n in self.account.excluded.items())
        return f"{self.account.audited:,} rows of {self.people:,} people{left_out}"


def count(job: Job, plan: Plan, normalised: Normalised, decided: Decided) -> Counted:
    audit, analyses, cutoff = job.audit, analyses_for(job), plan.cutoff
    counted = shared_summaries(decided.models)
    days = sorted(set(counted["counts"]["day"].dropna()))
    settings = {analysis.name: analysis.model_dump(mode="json") for analysis in analyses}
    attributes = normalised.population.attributes
    parameters = RunParameters.of(
        audit, attributes, job.started_at, cutoff=cutoff, analyses=settings
    )
    day = job.day or _day_of_rows(days, job.last_complete_day)
    everyone = Context(
        audit,
        parameters,
        decided.models,
        counted,
        job.store if job.recorded else None,
        day,
        joins=plan.joins,
    )
    reduced, hidden = reduce_models(
        decided.models, audit.mask_below, plan.needs.count_by, _border(job, day)
    )
    entries: dict[str, Any] = {
        "positive": " or ".join(normalised.positive),
        "negative": normalised.negative,
        "taken_as_unknown": {
            name: {label: n for label, (n, people) in labels.items() if people >= audit.mask_below}
            for name, labels in normalised.placeholders.items()
        },
        "median_score": cutoff.value if cutoff and audit.cuts_at_median else None,
        "first_day": min(days, default=None),
        "last_day": max(days, default=None),
        "hidden": hidden,
    }
    account = decided.account
    people = decided.people or count_people(everyone.population)
    if job.labels == "matured":
        rows = row_counts(account, people)
        entries["matured"] = Matured(first_day=days[0], last_day=days[-1], rows=rows, hidden=hidden)
    silence = None if job.labels == "matured" and job.is_read_twice else _silence(job, days)
    lacking = (
        *lacking_groups(audit, everyone.population),
        *lacking_labels(audit, everyone.population),
    )
    return Counted(
        analyses,
        everyone,
        replace(everyone, models=reduced, counted=shared_summaries(reduced), is_reduced=True)
        if reduced
        else None,
        account.remarking(Remarks(warnings=(silence,) if silence else (), blind_spots=lacking)),
        people,
        decided.products + Products(counted, entries=entries),
        silence,
    )


def row_counts(account: Account, people: int) -> RowCounts:
    return RowCounts(
        received=account.received, audited=account.audited, people=people, excluded=account.excluded
    )


def shared_summaries(models: Mapping[str, Population]) -> Tables:
    counts = pd.concat(map(count_table, models.values()), ignore_index=True)
    tables = {"counts": counts[[*counts.columns.drop("n"), "n"]]}
    if any(population.has_design for population in models.values()):
        alone = [moments_table(rows) for name, rows in models.items() if name != JOINT]
        tables["moments"] = pd.concat(alone, ignore_index=True).astype(moment_columns(CELLS))
        if JOINT in models:
            joint = moments_table(models[JOINT], cells=JOINT_CELLS)
            tables["joint_moments"] = joint.astype(moment_columns(JOINT_CELLS))
    return tables


def _day_of_rows(days: list[date], last_complete: date) -> date | None:
    """Today's rows, or a mistyped year, do not set the day that the run is about."""
    past = [day for day in days if day <= last_complete + timedelta(1)] or days
    return min(past[-1], last_complete) if past else None


def _border(job: Job, day: date | None) -> date | None:
    """Where the days that both passes of `label_delay` read begin or end: the day after it."""
    if not (job.is_read_twice and job.delay and day):
        return None
    if job.labels == "not yet":
        return day - job.delay + timedelta(1)
    own_days = replace(job, labels="not yet").window
    return own_days[0] if own_days else None


def _silence(job: Job, days: list[date]) -> str | None:
    """A window keeps passing on old rows after its feed has stopped. Weekends are no such stop."""
    usual = max((later - day for day, later in pairwise(days)), default=timedelta(1))
    if days and job.window and job.window[1] - days[-1] >= usual:
        return f"No rows have come since {days[-1]}. Check the job that exports them."
    return None
