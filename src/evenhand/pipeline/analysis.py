"""From counts to tests and verdicts. A run and its verification share this."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from zoneinfo import ZoneInfo

import pandas as pd

from evenhand.audit_file.schema import ImpactSettings
from evenhand.counting.count_table import count_table
from evenhand.pipeline.job import Record
from evenhand.pipeline.population import Population, with_decisions
from evenhand.store.manifest import Basis
from evenhand.verdicts.impact import impact_table
from evenhand.verdicts.judgement import judge
from evenhand.verdicts.parity import measure_parity
from evenhand.verdicts.promotion import decide_promotion
from evenhand.verdicts.strata import stratified_tests

JOINT = "joint"


def given_decisions(record: Record, population: Population) -> dict[str, Population]:
    """The models of an audit whose decisions came with the data."""
    population = with_decisions(record, population)
    return side_by_side(population) if record.job.kind == "check" else {"baseline": population}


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
        record.facts |= {"first_day": days.min(), "last_day": days.max()}
    impact = ImpactSettings() if audit.impact_table is True else audit.impact_table
    record.facts["basis"] = Basis(
        attributes=first.attributes,
        policy=audit.policy,
        prior=audit.prior,
        judged_on=job.started_at.astimezone(ZoneInfo(audit.timezone)).date(),
        stratified=bool(audit.strata) and job.kind == "audit",
        impact_leave_out_below=impact.leave_out_below if impact and job.kind == "audit" else None,
    )


def run_tests(record: Record) -> None:
    record.tables |= tests_of(record.tables["counts"], record.facts["basis"])


def give_verdict(record: Record) -> None:
    tables = record.tables
    record.facts |= verdicts_of(tables["counts"], tables["parity"], record.facts["basis"])


def tests_of(counts: pd.DataFrame, basis: Basis) -> dict[str, pd.DataFrame]:
    counts = counts[counts["model"] != JOINT]
    parity, overall = measure_parity(counts, basis.attributes, basis.policy, basis.prior)
    tables = {"parity": parity, "overall": overall}
    if basis.impact_leave_out_below is not None:
        tables["impact"] = impact_table(
            counts, basis.attributes, leave_out_below=basis.impact_leave_out_below
        )
    if basis.stratified:
        tables["strata"] = stratified_tests(counts, basis.attributes, basis.policy)
    return tables


def verdicts_of(counts: pd.DataFrame, parity: pd.DataFrame, basis: Basis) -> dict[str, Any]:
    """The manifest's `judgements` and `verdict`, and a check's `promotion` and `decision`."""
    is_joint = counts["model"] == JOINT
    judgements = judge(parity, counts[~is_joint], basis.attributes, basis.policy, basis.judged_on)
    if "candidate" not in judgements:
        return {"judgements": judgements, "verdict": judgements["baseline"].verdict}
    verdict = judgements["candidate"].verdict
    promotion = decide_promotion(
        counts[is_joint] if is_joint.any() else None, verdict, basis.policy
    )
    return {
        "judgements": judgements,
        "verdict": verdict,
        "promotion": promotion,
        "decision": promotion.decision,
    }
