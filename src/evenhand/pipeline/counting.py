"""From each model's rows to what the analyses start from."""

from dataclasses import dataclass, field
from datetime import date, timedelta
from itertools import pairwise
from typing import Any

from evenhand.analyses.analysis import Analysis, Context
from evenhand.analyses.decisions import Decided, Products, lacking_groups
from evenhand.disclosure.withholding import Disclosed
from evenhand.modeling.merit import one_sided_change
from evenhand.pipeline.analyses import analyses_for
from evenhand.pipeline.job import Job
from evenhand.plain_text import counted
from evenhand.policy.holes import UNACCOUNTED, Hole
from evenhand.policy.results import TESTS
from evenhand.policy.summaries import (
    JOINT,
    MATURED,
    OWN,
    Key,
    Summaries,
    judged_model,
    moment_columns,
    moments_of,
)
from evenhand.rows.account import Account, Remarks
from evenhand.rows.count_table import count_table, weighted_counts
from evenhand.rows.moments import moments_table
from evenhand.rows.normalising import Normalised
from evenhand.rows.plan import Plan
from evenhand.rows.population import Population
from evenhand.store.manifest import Matured, RowCounts, RunParameters


@dataclass(frozen=True)
class Counted:
    """A run from its counting on. Judging adds to its account and its products."""

    analyses: list[Analysis]
    context: Context
    account: Account
    people: int
    products: Products
    silence: str | None
    """Set when the window's last days have no rows, for longer than is usual in it."""
    disclosed: Disclosed | None = field(default=None, repr=False)

    @property
    def outline(self) -> str:
        if verdict := self.products.entries.get("verdict"):
            tests = self.products.tables[TESTS]["verdict"]
            failed = f"{(tests == 'fail').sum():,} of {counted(len(tests), 'test')} failed"
            return f"{self.products.entries['decision'] or verdict}: {failed}"
        left_out = "".join(f"; {n:,} {why}" for why, n in self.account.excluded.items())
        return f"{self.account.audited:,} rows of {self.people:,} people{left_out}"


def count(job: Job, plan: Plan, normalised: Normalised, decided: Decided) -> Counted:
    audit, analyses, cutoff = job.audit, analyses_for(job.audit, job.kind), plan.cutoff
    period = MATURED if job.labels == "matured" and job.is_read_twice else OWN
    populations = {Key(model, period): rows for model, rows in decided.models.items()}
    settings = {analysis.name: analysis.model_dump(mode="json") for analysis in analyses}
    attributes = [*normalised.population.attributes, *normalised.population.estimated]
    both = decided.models.get(JOINT)
    change = one_sided_change(both, audit.policy.conf_level) if both else None
    parameters = RunParameters.of(
        audit, attributes, job.started_at, cutoff=cutoff, analyses=settings, one_sided=change
    )
    summaries = {}
    for key, rows in populations.items():
        summaries[key] = summarise(key, rows)
        for analysis in analyses:
            populations[key], shared = analysis.prepare(populations[key], audit)
            summaries[key] = summaries[key].beside(shared)
    days = sorted({day for each in summaries.values() for day in each.counts["day"].dropna()})
    day = job.day or _day_of_rows(days, job.last_complete_day)
    context = Context(
        audit,
        parameters,
        populations,
        summaries,
        Key(judged_model(summaries), period),
        job.store if job.recorded else None,
        day,
        made=decided.products.tables,
        joins=plan.joins,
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
    }
    account = decided.account
    people = decided.people or context.population.people()
    if job.labels == "matured":
        sizes = row_counts(account, people)
        entries["matured"] = Matured(first_day=days[0], last_day=days[-1], rows=sizes)
    silence = _silence(job, days) if period == OWN else None
    lacking = tuple(lacking_groups(audit, context.population))
    if "split" not in decided.products.entries and account.audited != context.population.size:
        lacking += (Hole(kind=UNACCOUNTED, size=abs(account.audited - context.population.size)),)
    return Counted(
        analyses,
        context,
        account.remarking(Remarks(warnings=(silence,) if silence else (), holes=lacking)),
        people,
        decided.products + Products(entries=entries),
        silence,
    )


def row_counts(account: Account, people: int) -> RowCounts:
    return RowCounts(
        received=account.received, audited=account.audited, people=people, excluded=account.excluded
    )


def summarise(key: Key, rows: Population) -> Summaries:
    """The summaries that all analyses share."""
    tables, (name, cells) = {"counts": count_table(rows)}, moments_of(key.model)
    if rows.has_design:
        tables[name] = moments_table(rows, measures=cells).astype(moment_columns(cells))
    return Summaries(key, tables if key.model == JOINT else {**tables, **weighted_counts(rows)})


def _day_of_rows(days: list[date], last_complete: date) -> date | None:
    """Today's rows, or a mistyped year, do not set the day that the run is about."""
    past = [day for day in days if day <= last_complete + timedelta(1)] or days
    return min(past[-1], last_complete) if past else None


def _silence(job: Job, days: list[date]) -> str | None:
    """A window keeps passing on old rows after its feed has stopped. Weekends are no such stop."""
    usual = max((later - day for day, later in pairwise(days)), default=timedelta(1))
    if days and job.window and job.window[1] - days[-1] >= usual:
        return f"No rows have come since {days[-1]}. Check the job that exports them."
    return None
