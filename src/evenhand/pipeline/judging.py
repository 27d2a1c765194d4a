"""From the analyses' tests to a run's verdict. A run and its verification share this."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import pandas as pd

from evenhand.analyses.analysis import Tables
from evenhand.analyses.decisions import Products
from evenhand.disclosure.shown_tests import shown_tests, with_verdicts
from evenhand.pipeline.analyses import Analysed
from evenhand.pipeline.counting import Counted
from evenhand.policy.confusion import (
    BASELINE,
    JOINT,
    MATURED,
    by_model,
    matured_tables,
    without_joint,
)
from evenhand.policy.disposition import with_disposition
from evenhand.policy.gaps import strange_decisions
from evenhand.policy.judgement import judge
from evenhand.policy.moments import EVERYONE, of_model
from evenhand.policy.paired import Joint
from evenhand.policy.promotion import decide_promotion
from evenhand.policy.tests_table import TESTS, tests_table
from evenhand.rows.account import Account, Remarks
from evenhand.store.manifest import RunParameters


@dataclass(frozen=True)
class Judged:
    counted: Counted
    account: Account
    products: Products
    """What is stored. The tables count everyone, but for `tests`."""
    shown: Tables = field(repr=False)
    """The same tables, as a reader may see them."""

    @property
    def outline(self) -> str:
        entries = self.products.entries
        return f"{len(self.shown[TESTS]):,} tests: {entries['decision'] or entries['verdict']}"


def judge_run(counted: Counted, *analysed: Analysed) -> Judged:
    # Whether a pass is withheld depends on everyone; what is said comes from what may be seen.
    remarks = counted.account.remarks + sum((a.shown.remarks for a in analysed), Remarks())
    withheld = [spot for a in analysed for spot in a.everyone.remarks.blind_spots]
    blind_spots = [*counted.account.remarks.blind_spots, *withheld]
    parameters = counted.everyone.parameters.model_copy(update={"blind_spots": blind_spots})
    tests = shown = tests_of([a.everyone.tables for a in analysed], parameters)
    if counted.shown:
        reduced = tests_of([a.shown.tables for a in analysed], parameters)
        shown = shown_tests(tests, reduced, parameters.mask_below)
    seen_with = (shown, counted.shown.counted) if counted.shown else None
    entries = {
        "run_parameters": parameters,
        **verdicts_of(tests, counted.everyone.counted, parameters, seen_with),
    }
    stored = {
        name: table
        for a in analysed
        for name, table in a.everyone.tables.items()
        if name.removeprefix(MATURED) in a.analysis.summaries or name in a.analysis.tables
    }
    seen = {
        **counted.products.tables,
        **(counted.shown or counted.everyone).counted,
        **{name: table for a in analysed for name, table in a.shown.tables.items()},
    }
    if counted.shown:
        seen = {name: with_verdicts(table, shown) for name, table in seen.items()}
    return Judged(
        counted,
        Account(counted.account.received, counted.account.excluded, remarks),
        counted.products + Products({**stored, TESTS: shown}, entries=entries),
        {**seen, TESTS: shown},
    )


def tests_of(outputs: Iterable[Tables], parameters: RunParameters) -> pd.DataFrame:
    tests = tests_table(tables[TESTS] for tables in outputs if TESTS in tables)
    return with_disposition(tests, parameters.policy, parameters.judged_on)


def verdicts_of(
    tests: pd.DataFrame,
    counted: Tables,
    parameters: RunParameters,
    shown: tuple[pd.DataFrame, Tables] | None = None,
) -> Mapping[str, Any]:
    """The manifest's `judgements`, `verdict`, `promotion` and `decision`.

    Everyone decides them. Their names and figures are those of the tests and counts `shown`.
    """
    named = shown[0] if shown else tests
    matured = matured_tables(counted)
    later = by_model(matured["counts"]) if matured else {}
    own = by_model(without_joint(counted["counts"]))
    judgements = {
        model: judge(
            tests[tests["model"] == model],
            counts,
            parameters.attributes,
            parameters.policy,
            [*parameters.blind_spots, *_strange([counted, matured], model, parameters)],
            named[named["model"] == model],
            later.get(model),
        )
        for model, counts in (later | own).items()
    }
    judgement, promotion = judgements.get("candidate") or judgements[BASELINE], None
    if "candidate" in judgements:
        promotion = decide_promotion(_joint(counted), judgement, tests, parameters.policy)
    if promotion and shown:
        seen = decide_promotion(_joint(shown[1]), judgement, named, parameters.policy)
        why = ["The decision also counts people who are too few to show."]
        why *= seen.decision != promotion.decision
        reasons = why + seen.reasons
        changes = {"decision": promotion.decision, "reasons": reasons}
        promotion = seen.model_copy(update=changes | ({"deciding": why} if why else {}))
    return {
        "judgements": judgements,
        "verdict": judgement.verdict,
        "promotion": promotion,
        "decision": promotion and promotion.decision,
    }


def _joint(counted: Tables) -> Joint | None:
    joint = counted["counts"][counted["counts"]["model"] == JOINT]
    return Joint.of(joint, EVERYONE, counted.get("joint_moments")) if len(joint) else None


def _strange(periods: Iterable[Tables], model: str, parameters: RunParameters) -> Iterable[str]:
    if parameters.format_version == 1:
        return ()
    remedy = "Check `positive`, and the column of decisions."
    if parameters.cutoff:
        remedy = (
            f"A score counts as positive when it is {parameters.cutoff}. Check the threshold's "
            "scale; where a low score means positive, write `threshold: {below: ...}`."
        )
    found = (
        strange_decisions(counts, of_model(tables.get("moments"), model), parameters.policy, remedy)
        for tables in filter(None, periods)
        if len(counts := tables["counts"][tables["counts"]["model"] == model])
    )
    return dict.fromkeys(chain.from_iterable(found))
