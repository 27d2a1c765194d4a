"""From counts to tests and verdicts. A run and its verification share this."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date, timedelta
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pandas as pd

from evenhand.analyses.impact.tables import impact_table
from evenhand.analyses.parity.tables import measure_parity
from evenhand.analyses.strata.tables import stratified_tests
from evenhand.audit_file.schema import ImpactSettings
from evenhand.pipeline.decisions import with_decisions
from evenhand.pipeline.population import Population
from evenhand.pipeline.record import Record
from evenhand.policy.confusion import BASELINE
from evenhand.policy.judgement import Judgement, Verdict, judge
from evenhand.policy.promotion import Decision, Promotion, decide_promotion
from evenhand.rows.count_table import count_table
from evenhand.store.manifest import Basis

JOINT = "joint"


class Verdicts(NamedTuple):
    judgements: dict[str, Judgement]
    verdict: Verdict
    promotion: Promotion | None = None

    @property
    def decision(self) -> Decision | None:
        return self.promotion.decision if self.promotion else None


def given_decisions(record: Record, population: Population) -> dict[str, Population]:
    """The models of an audit whose decisions came with the data."""
    population = with_decisions(record, population)
    return side_by_side(population) if record.job.kind == "check" else {BASELINE: population}


def side_by_side(population: Population) -> dict[str, Population]:
    """A check's models, from people who have both the champion's and the candidate's decision."""
    both = population.labels
    champion = both.drop(columns="candidate_predicted")
    return {
        "champion": replace(population, labels=champion),
        "candidate": replace(
            population, labels=champion.assign(predicted=both["candidate_predicted"])
        ),
        JOINT: population,
    }


def count_people(record: Record, models: Mapping[str, Population]) -> None:
    first = next(iter(models.values()))
    audit, job = first.audit, record.job
    tables = [count_table(people.labels, audit, model) for model, people in models.items()]
    counts = pd.concat(tables, ignore_index=True)
    record.tables["counts"] = counts[[*counts.columns.drop("n"), "n"]]
    if len(days := counts["day"].dropna()):
        record.results.first_day, record.results.last_day = days.min(), days.max()
        _note_silence(record, sorted(set(days)))
    impact = ImpactSettings() if audit.impact_table is True else audit.impact_table
    record.results.basis = Basis(
        attributes=first.attributes,
        policy=audit.policy,
        prior=audit.prior,
        judged_on=job.started_at.astimezone(ZoneInfo(audit.timezone)).date(),
        blind_spots=record.blind_spots,
        stratified=bool(audit.strata) and job.kind == "audit",
        impact_leave_out_below=impact.leave_out_below if impact and job.kind == "audit" else None,
    )


def _note_silence(record: Record, days: list[date]) -> None:
    """A window keeps passing on old rows after its feed has stopped. Weekends are no such stop."""
    job = record.job
    usual = max((later - day for day, later in pairwise(days)), default=timedelta(1))
    if job.window and job.window[1] - days[-1] >= usual:
        record.silence = f"No rows have come since {days[-1]}. Check the job that exports them."
        record.warnings.append(record.silence)


def run_tests(record: Record) -> None:
    record.tables |= tests_of(record.tables, record.basis)


def give_verdict(record: Record) -> None:
    tables = record.tables
    results = record.results
    found = verdicts_of(tables["counts"], tables["parity"], record.basis)
    results.judgements, results.verdict, results.promotion = found
    results.decision = found.decision


def tests_of(counted: Mapping[str, pd.DataFrame], basis: Basis) -> dict[str, pd.DataFrame]:
    """The tests that follow from a run's `counts`, and its `impact_counts` if it has them."""
    counts = counted["counts"][counted["counts"]["model"] != JOINT]
    parity, overall = measure_parity(counts, basis.attributes, basis.policy, basis.prior)
    tables = {"parity": parity, "overall": overall}
    if basis.impact_leave_out_below is not None:
        tables["impact"] = impact_table(
            counted.get("impact_counts", counts),
            basis.attributes,
            leave_out_below=basis.impact_leave_out_below,
        )
    if basis.stratified:
        tables["strata"] = stratified_tests(counts, basis.attributes, basis.policy)
    return tables


def verdicts_of(counts: pd.DataFrame, parity: pd.DataFrame, basis: Basis) -> Verdicts:
    is_joint = counts["model"] == JOINT
    judgements = judge(
        parity,
        counts[~is_joint],
        basis.attributes,
        basis.policy,
        basis.judged_on,
        basis.blind_spots,
    )
    if "candidate" not in judgements:
        return Verdicts(judgements, judgements[BASELINE].verdict)
    verdict, joint = judgements["candidate"].verdict, counts[is_joint] if is_joint.any() else None
    return Verdicts(judgements, verdict, decide_promotion(joint, verdict, basis.policy))
