"""From the analyses' tests to a run's verdict, and to what is stored and shown of it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import pandas as pd

from evenhand.analyses.analysis import Analysis, Output
from evenhand.analyses.decisions import Products
from evenhand.analyses.keys import together, under_each_key
from evenhand.disclosure.schema import INSIDE, Cell, Schema, Slice, everyone, groups
from evenhand.disclosure.withholding import disclose
from evenhand.pipeline.counting import Counted
from evenhand.policy.attributes import EVERYONE, UNKNOWN
from evenhand.policy.further_tests import UNJUDGED, with_further_verdicts
from evenhand.policy.holes import Hole
from evenhand.policy.judgement import judge, with_disposition
from evenhand.policy.missing_data import holes_in
from evenhand.policy.movement import with_overall_moves
from evenhand.policy.promotion import decide_promotion
from evenhand.policy.results import (
    SMALL_GROUPS,
    TEST_COLUMNS,
    TESTS,
    results_of,
    telling,
    tests_table,
)
from evenhand.policy.summaries import (
    BASELINE,
    CANDIDATE,
    CHAMPION,
    JOINT,
    MATURED,
    OWN,
    Key,
    Summaries,
    judged_model,
    stored_name,
)
from evenhand.policy.tables import Tables, grouped
from evenhand.rows.account import Remarks
from evenhand.statistics.metrics import SCORE_METRICS, SLOPE
from evenhand.store.manifest import RunParameters


def _cells_of_test(row: Any) -> Iterator[Cell]:
    if row.group == SMALL_GROUPS:
        yield Cell("", EVERYONE.privileged, f"{SMALL_GROUPS} {row.attribute}", INSIDE)
    yield from groups("group", "against")(row)


_TESTS = Schema(
    TEST_COLUMNS,
    _cells_of_test,
    stated=("verdict", "evidence", "moved", "acceptance", "standing"),
)
_RECORDS = {
    TESTS: _TESTS,
    "accuracy": Schema(rests_on=everyone, needs_labels=True),
    "holes": Schema(rests_on=lambda row: [Cell(row.attribute, UNKNOWN)]),
}
_DAYS_OF_A_PERIOD = ["first_day", "last_day"]
_MATTER = ["failure", "accepted", "undecided"]


@dataclass(frozen=True)
class Analysed:
    tables: Tables
    remarks: Remarks
    slices: Mapping[Key, Mapping[str, Slice]]

    @property
    def outline(self) -> str:
        sizes = (
            f"{len(table):,} rows of {name}" for name, table in self.tables.items() if len(table)
        )
        return ", ".join(sizes) or "no tables"


def analyse(analysis: Analysis, counted: Counted) -> Analysed:
    context = counted.context

    def run(key: Key, parameters: RunParameters) -> Output:
        return analysis.run(replace(context, key=key, parameters=parameters))

    outputs = under_each_key(analysis, context.summaries, context.parameters, run)
    remarks = Remarks()
    for key, output in outputs.items():
        if key.model == context.key.model:
            remarks += output.remarks.apart_from(remarks)
    tables = together(analysis, outputs, context.summaries, context.parameters)
    return Analysed(tables, remarks, {key: output.slices for key, output in outputs.items()})


def judge_run(counted: Counted, *analysed: Analysed) -> Counted:
    context, remarks = counted.context, sum((each.remarks for each in analysed), Remarks())
    account = counted.account.remarking(remarks)
    parameters = context.parameters.model_copy(update={"holes": list(account.remarks.holes)})
    tests = tests_of([each.tables for each in analysed], context.summaries, parameters)
    tables = {name: table for each in analysed for name, table in each.tables.items()}
    is_few = tests["group_size"].fillna(0).between(1, parameters.mask_below - 1)
    tables[TESTS] = tests.assign(is_finding=tests["standing"].isin(_MATTER[:2]), is_private=is_few)
    holes = holes_of(context.summaries, parameters)
    about = {"model", "period", "attribute"}
    fared = [hole for hole in chain(*holes.values()) if hole.rate is not None]
    tables["holes"] = pd.DataFrame([hole.model_dump(include=about) for hole in fared])
    if Key(JOINT) in context.summaries:
        tables["accuracy"] = pd.DataFrame(index=[0])  # It stands for the promotion's figures.
    schemas = {
        n: s
        for each in counted.analyses
        for n, s in (*each.summaries.items(), *each.tables.items())
    }
    slices = {
        key: {name: holds for each in analysed for name, holds in each.slices.get(key, {}).items()}
        for key in context.summaries
    }
    disclosed = disclose(
        tables, schemas | _RECORDS, context.populations, slices, parameters.mask_below
    )
    shown = tests_table([disclosed.whole(TESTS)], is_named="bool")
    shows_accuracy = "accuracy" not in disclosed.withheld
    hidden = [fared[at] for at in disclosed.withheld.get("holes", pd.DataFrame()).index]
    holes = {
        m: [h.model_copy(update={"rate": None}) if h in hidden else h for h in own]
        for m, own in holes.items()
    }
    entries = {
        "holes": holes[context.key.model],
        "run_parameters": parameters,
        "withheld": disclosed.cells,
        **verdicts_of(tests, shown, holes, context.summaries, parameters, shows_accuracy),
    }
    # That a group too small to name passes, or is undecided, would say something of its outcomes.
    shown = tests_table([shown[shown["is_named"] | shown["standing"].isin(_MATTER)]])
    stored = dict(_stored(tables, counted)) | {TESTS: shown}
    return replace(
        counted,
        account=account,
        products=counted.products + Products(stored, entries=entries),
        disclosed=replace(disclosed, shown={**disclosed.shown, TESTS: shown}),
    )


def tests_of(
    outputs: Iterable[Tables], summaries: Mapping[Key, Summaries], parameters: RunParameters
) -> pd.DataFrame:
    """Every test of a run, with what it means for the verdict."""
    tests = tests_table(
        (tables[TESTS] for tables in outputs if TESTS in tables), period="str", **UNJUDGED
    )
    if parameters.earns_passes:
        tests = with_further_verdicts(tests, parameters.policy)
    if parameters.waived:
        tests = tests[
            ~tests["scope"].isin(parameters.waived) & tests["verdict"].notna()
        ].reset_index(drop=True)
    if Key(CHAMPION) in summaries:
        tests = with_overall_moves(tests)
    elif remedies := [key.model for key in summaries if key.model not in (BASELINE, CANDIDATE)]:
        # A remedy leaves the scores as they are, and so their tests.
        inherited = tests[tests["metric"].isin([*SCORE_METRICS, SLOPE.code])]
        tests = tests_table(
            [tests, *(inherited.assign(model=name) for name in remedies)], period="str"
        )
    return with_disposition(tests, parameters.policy, parameters.judged_on, parameters.earns_passes)


def holes_of(
    summaries: Mapping[Key, Summaries], parameters: RunParameters
) -> dict[str, list[Hole]]:
    """Each model's missing data: what its rows showed, and what its summaries do."""
    holes = {}
    for model, periods in grouped(summaries.values(), lambda each: each.key.model).items():
        if model == JOINT:
            continue
        own = [hole for hole in parameters.holes if hole.model in (None, model)]
        if parameters.earns_passes:
            attributes, policy = parameters.attributes, parameters.policy
            today = parameters.judged_on
            own += holes_in(
                periods, attributes, policy, parameters.positive_is, today, _remedy(parameters)
            )
        # A hole that could hide several gaps is told of once.
        once = {hole.key: hole for hole in sorted(own, key=lambda hole: hole.stops_pass)}
        holes[model] = [hole.model_copy(update={"model": model}) for hole in once.values()]
    return holes


def verdicts_of(
    tests: pd.DataFrame,
    shown: pd.DataFrame,
    holes: Mapping[str, Sequence[Hole]],
    summaries: Mapping[Key, Summaries],
    parameters: RunParameters,
    shows_accuracy: bool = True,
) -> dict[str, Any]:
    """The manifest's `judgements`, `verdict`, `promotion` and `decision`.

    Args:
        tests: They decide.
        shown: The same rows as a reader may see them, for names and figures.
        holes: Of each model.
        summaries: Of each model and period.
        parameters: The run's.
        shows_accuracy: Whether a reader may see everyone's accuracy.
    """
    policy, attributes, places = parameters.policy, parameters.attributes, telling(tests).index
    both = list(zip(results_of(tests.loc[places]), results_of(shown.loc[places]), strict=True))
    by_model = defaultdict(list, grouped(both, lambda pair: pair[0].model))
    judgements = {}
    for model, periods in grouped(summaries.values(), lambda each: each.key.model).items():
        if model != JOINT:
            stopping = [hole for hole in holes[model] if hole.stops_pass]
            judgements[model] = judge(dict(by_model[model]), stopping, periods, attributes, policy)
    judgement, promotion = judgements[judged_model(summaries)], None
    if CANDIDATE in judgements:
        joint = summaries[Key(JOINT)].group_stats(EVERYONE) if Key(JOINT) in summaries else None
        own = dict(by_model[CANDIDATE])
        promotion = decide_promotion(
            joint, judgement, own, policy, shows_accuracy, parameters.one_sided
        )
    return {
        "judgements": judgements,
        "verdict": judgement.verdict,
        "promotion": promotion,
        "decision": promotion and promotion.decision,
    }


def _remedy(parameters: RunParameters) -> str:
    """What to check where the decisions are strange."""
    if not parameters.cutoff:
        return "Check `positive`, and the column of decisions."
    return (
        f"A score counts as positive when it is {parameters.cutoff}. Check the threshold's scale; "
        "where a low score means positive, write `threshold: {below: ...}`."
    )


def _stored(tables: Tables, counted: Counted) -> Iterator[tuple[str, pd.DataFrame]]:
    """The tables of the run's folder, with their declared columns."""
    shared = defaultdict(list)
    for key, summaries in counted.context.summaries.items():
        for name, table in summaries.tables.items():
            shared[stored_name(name, key.period)].append(table)
    for name, parts in shared.items():
        table = pd.concat(parts, ignore_index=True)
        yield name, table[[*table.columns.drop("n"), "n"]] if "n" in table else table
    for analysis in counted.analyses:
        for name in filter(tables.__contains__, analysis.tables):
            yield name, _declared(tables[name], analysis.tables[name])
        for name in filter(tables.__contains__, analysis.summaries):
            for period, table in _by_period(tables[name]):
                yield stored_name(name, period), _declared(table, analysis.summaries[name])


def _by_period(table: pd.DataFrame) -> Iterable[tuple[str, pd.DataFrame]]:
    if "period" not in table:
        return [(OWN, table)]
    return list(table.groupby(table["period"].fillna(OWN))) or [(MATURED, table)]


def _declared(table: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    if not schema.columns:
        return table.drop(columns="period", errors="ignore")
    columns = [*schema.columns, *table.columns.intersection([*_DAYS_OF_A_PERIOD, *schema.optional])]
    return table if columns == list(table) else table[columns].reset_index(drop=True)
