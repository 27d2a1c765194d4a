"""From the analyses' tests to a run's verdict. A run and its verification share this."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from evenhand.analyses.analysis import Tables
from evenhand.analyses.decisions import Products
from evenhand.document.reduced_rows import shown_tests
from evenhand.pipeline.analyses import Analysed
from evenhand.pipeline.counting import Counted
from evenhand.policy.confusion import BASELINE, JOINT, without_joint
from evenhand.policy.judgement import Judgement, judge, with_standing
from evenhand.policy.promotion import decide_promotion
from evenhand.policy.tests_table import TESTS, tests_table
from evenhand.rows.account import Account, Remarks
from evenhand.store.manifest import Basis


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
    basis = counted.everyone.basis.model_copy(update={"blind_spots": blind_spots})
    tests = shown = tests_of([a.everyone.tables for a in analysed], basis)
    if counted.shown:
        reduced = tests_of([a.shown.tables for a in analysed], basis)
        shown = shown_tests(tests, reduced, basis.mask_below)
    entries = {"basis": basis, **verdicts_of(tests, counted.everyone.counted, basis, shown)}
    stored = {
        name: table
        for a in analysed
        for name, table in a.everyone.tables.items()
        if name in a.analysis.summaries or name in a.analysis.tables
    }
    seen = {
        **counted.products.tables,
        **(counted.shown or counted.everyone).counted,
        **{name: table for a in analysed for name, table in a.shown.tables.items()},
    }
    return Judged(
        counted,
        Account(counted.account.received, counted.account.excluded, remarks),
        counted.products + Products({**stored, TESTS: shown}, entries=entries),
        {**seen, TESTS: shown},
    )


def tests_of(outputs: Iterable[Tables], basis: Basis) -> pd.DataFrame:
    tests = tests_table(tables[TESTS] for tables in outputs if TESTS in tables)
    return with_standing(tests, basis.policy, basis.judged_on)


def verdicts_of(
    tests: pd.DataFrame, counted: Tables, basis: Basis, shown: pd.DataFrame | None = None
) -> Mapping[str, Any]:
    """The manifest's `judgements`, `verdict`, `promotion` and `decision`."""
    counts = counted["counts"]
    judgements: dict[str, Judgement] = judge(
        tests,
        without_joint(counts),
        basis.attributes,
        basis.policy,
        basis.blind_spots,
        shown,
    )
    promotion = None
    verdict = judgements["candidate" if "candidate" in judgements else BASELINE].verdict
    if "candidate" in judgements:
        joint = counts[counts["model"] == JOINT]
        promotion = decide_promotion(joint if len(joint) else None, verdict, basis.policy)
    decision = promotion and promotion.decision
    return {
        "judgements": judgements,
        "verdict": verdict,
        "promotion": promotion,
        "decision": decision,
    }
