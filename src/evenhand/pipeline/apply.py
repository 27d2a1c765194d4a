"""Deciding new rows by a stored run's scales, model and rule."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from evenhand.analyses.study.deployed import Deployed
from evenhand.errors import RefusedError, listing, refuse_rows
from evenhand.policy.confusion import BASELINE, group_names
from evenhand.readers.options import ReadOptions
from evenhand.readers.source import open_source
from evenhand.rows.cells import Cells
from evenhand.rows.cutoff import MODEL_CUTOFF
from evenhand.rows.reading import read_groups
from evenhand.rules.rule import Rule
from evenhand.store.run_folder import RunFolder

DECISION = "decision"


@dataclass(frozen=True)
class Applied:
    table: pa.Table
    """The rows as they came, and `decision`: 1, 0, or empty where a row has no score."""
    method: str


def apply_run(run_dir: str, data: str, method: str | None, given: ReadOptions) -> Applied:
    folder = RunFolder.open(run_dir)
    if folder.manifest.status == "refused":
        raise RefusedError(f"{run_dir} was refused, so it has no rule. Name a completed run.")
    deployed = Deployed.load(folder)
    audit = deployed.audit
    method = _choose_method(deployed, method)
    rule = (
        None
        if method == BASELINE
        else Rule.from_json(folder.read_unchanged(f"rules/{method}.json"))
    )
    sensitive = (
        audit.mitigation.sensitive if audit.mitigation and rule and rule.needs_groups else ()
    )
    id_column = audit.columns.id if rule and rule.randomises else None
    if rule and rule.randomises and not id_column:
        raise RefusedError(
            f"The {method} rule leaves some decisions to a draw, which needs each person's id. "
            "Give the audit `columns.id` and run it again, or use common_threshold."
        )
    options = _overlaid(audit.read_options, given)
    wanted = [*deployed.columns, *map(audit.column_of, sensitive), *filter(None, [id_column])]
    source = open_source(data, wanted, options)
    cells = Cells(source.read(), options, audit.unknown, source.value_labels)
    if not len(cells):
        raise RefusedError(f"{data} has no rows. Check that it is the right file.")
    if deployed.model is None:
        refuse_rows(cells.numbers(wanted[0]).unreadable, "The score is not a number", "Correct it.")
    scores = deployed.scores(cells)
    decisions: NDArray[Any]
    if rule:
        parts = [pd.Series(read_groups(cells, audit, name)) for name in sensitive]
        groups = group_names(parts) if parts else None
        ids = cells.labels(id_column) if id_column else None
        decisions = rule.decide(np.nan_to_num(scores), groups, ids)
    else:
        decisions = (audit.cutoff or MODEL_CUTOFF).decide(scores)
    table = open_source(data, None, options).read()
    source.check_unchanged()
    return Applied(_with_decisions(table, decisions, np.isnan(scores)), method)


def _choose_method(deployed: Deployed, given: str | None) -> str:
    """There is no default among rules: which one is lawful and wise is the user's decision."""
    rules = [name for name in deployed.folder.manifest.outputs if name.startswith("rules/")]
    methods = [name.removeprefix("rules/").removesuffix(".json") for name in rules]
    if deployed.model or deployed.audit.threshold is not None:
        methods.append(BASELINE)
    if not methods:
        raise RefusedError("This run has no rule or model. Add `mitigation` to its audit file.")
    if given is None and len(methods) == 1:
        return methods[0]
    if given is None or given not in methods:
        raise RefusedError(f"Choose a --method from {listing(methods)}.")
    return given


def _overlaid(stored: ReadOptions, given: ReadOptions) -> ReadOptions:
    flags = {field.name: getattr(given, field.name) for field in fields(given)}
    return replace(stored, **{name: value for name, value in flags.items() if value is not None})


def _with_decisions(
    table: pa.Table, decisions: NDArray[Any], undecided: NDArray[np.bool_]
) -> pa.Table:
    """A column that is called `decision` already is kept under another name."""
    names, earlier = table.column_names, DECISION
    while earlier in names:
        earlier = f"earlier_{earlier}"
    table = table.rename_columns([earlier if name == DECISION else name for name in names])
    return table.append_column(DECISION, pa.array(decisions.astype(np.int8), mask=undecided))
