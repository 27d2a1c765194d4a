"""Deciding new rows by a stored run's scales, model and rule."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from evenhand.errors import RefusedError, listing, refuse_rows
from evenhand.modeling.deployed import MODEL_FILES, Deployed
from evenhand.policy.attributes import group_names
from evenhand.policy.summaries import ALTERNATIVE, BASELINE
from evenhand.readers.dates import with_date_orders
from evenhand.readers.headers import match_columns
from evenhand.readers.keys import id_keys_of
from evenhand.readers.options import ReadOptions
from evenhand.readers.source import Source, open_source, read_all_columns
from evenhand.rows.batch import Batch
from evenhand.rows.groups import combine_answers, read_groups
from evenhand.rows.guards import group_guards
from evenhand.rules.rule import Rule
from evenhand.store.manifest import sha256
from evenhand.store.run_folder import RunFolder

DECISION = "decision"


@dataclass(frozen=True)
class Applied:
    table: pa.Table
    """The rows as they came, and `decision`: 1, 0, or empty where a row has no score."""
    method: str


def apply_run(
    run_dir: str, data: str, method: str | None, given: ReadOptions, output: Path | None = None
) -> Applied:
    """Decide each row of a file.

    Args:
        run_dir: The folder of a completed run.
        data: The rows, at any location that an audit can read.
        method: The run's rule or model to decide by. None will do only where it has just one.
        given: Read settings that override the run's own.
        output: Where the rows will be written, which must not be over an input.
    """
    folder = RunFolder.open(run_dir)
    if folder.manifest.status == "refused":
        raise RefusedError(f"{run_dir} was refused, so it has no rule. Name a completed run.")
    method = _choose_method(folder, method)
    deployed = Deployed.load(folder, ALTERNATIVE if method == ALTERNATIVE else BASELINE)
    audit = deployed.audit
    rule = None if method in MODEL_FILES else _load_rule(folder, f"rules/{method}.json")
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
    grouping = [column for name in sensitive for column in audit.columns_of(name)]
    wanted = [*deployed.columns, *grouping, *filter(None, [id_column])]
    source = open_source(data, wanted, options, keep_rest=True)
    if births := [name for name in (audit.protected[n].birth_date for n in sensitive) if name]:
        # Ages are taken at the rows' time if they have one, and otherwise today.
        times = match_columns(source.header, [*filter(None, [audit.columns.time])], data)[0]
        source = open_source(data, [*wanted, *times], options, keep_rest=True)
        options = with_date_orders(options, source.parts, [*births, *times])
    if output and output.exists():
        _refuse_overwriting(output, data, source, folder)
    if (read := read_all_columns(source)) is None:
        raise RefusedError(f"{data} has no rows. Check that it is the right file.")
    source.check_unchanged()
    batch = Batch(read.wanted, options, audit.unknown, source.value_labels)
    decisions: NDArray[Any]
    with read.places.in_refusals(range(1, len(batch) + 1)):
        scores = _scores(deployed, batch)
        if rule:
            parts = [pd.Series(_groups(batch, deployed, name)) for name in sensitive]
            groups = group_names(parts) if parts else None
            ids = batch.labels(id_column) if id_column else None
            if id_column:
                id_keys_of(batch.table[id_column], id_column, ())  # It refuses ids that were cut.
            decisions = rule.decide(np.nan_to_num(scores), groups, ids)
        else:
            decisions = deployed.cutoff.decide(scores)
    return Applied(_with_decisions(read.whole, decisions, np.isnan(scores)), method)


def _groups(batch: Batch, deployed: Deployed, attribute: str) -> pd.Categorical:
    """A cell of several answers is read by the groups that the run found."""
    settings = deployed.audit.protected[attribute]
    is_derived = settings.indicators or settings.birth_date
    for guard in group_guards(attribute, deployed.audit) if is_derived else ():
        refuse_rows(
            guard.offends(batch), f'{guard.column!r} breaks the rule "{guard.rule}"', guard.remedy
        )
    known = deployed.folder.table("counts")[attribute].dropna().unique()
    groups = read_groups(batch, deployed.audit, attribute)
    return combine_answers(groups, settings, known)


def _load_rule(folder: RunFolder, name: str) -> Rule:
    return Rule.from_json(folder.read_unchanged(name))


def _scores(deployed: Deployed, batch: Batch) -> NDArray[np.float64]:
    """Scores that are given must be on the run's scale, which any of its rules knows."""
    scores, folder = deployed.scores(batch), deployed.folder
    if deployed.model is None:
        unreadable = batch.numbers(deployed.columns[0]).unreadable
        refuse_rows(unreadable, "The score is not a number", "Correct it.")
        if rules := [name for name in folder.manifest.outputs if name.startswith("rules/")]:
            _load_rule(folder, rules[0]).check_scale(scores)
    return scores


def _refuse_overwriting(output: Path, data: str, source: Source, folder: RunFolder) -> None:
    """The run's own inputs are known by their hashes, wherever they are now."""
    named = Path(data.removeprefix("sqlite:///")).expanduser()
    inputs = [named, *(Path(file.path) for file in source.files if file.is_local)]
    hashes = {each.sha256 for each in folder.manifest.inputs if each.bytes == output.stat().st_size}
    if (
        any(path.exists() and output.samefile(path) for path in inputs)
        or (source.fingerprint and named.resolve() in output.resolve().parents)
        or (hashes and sha256(output.read_bytes()) in hashes)
    ):
        raise RefusedError(
            "--output is the input file, or one of the inputs. Name another, or it would be lost."
        )


def _choose_method(folder: RunFolder, given: str | None) -> str:
    """There is no default among rules: which one is lawful and wise is the user's decision."""
    outputs, audit = folder.manifest.outputs, folder.manifest.audit
    methods = [n.removeprefix("rules/").removesuffix(".json") for n in outputs if "rules/" in n]
    if MODEL_FILES[ALTERNATIVE] in outputs:
        methods.insert(0, ALTERNATIVE)
    elif given == ALTERNATIVE:
        raise RefusedError(
            "This run has no group-blind alternative: its search kept the model, or none was asked "
            "for with `mitigation.alternatives`. A check's candidate is its --method baseline."
        )
    if MODEL_FILES[BASELINE] in outputs or audit.get("threshold") is not None:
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
