"""Audits of data in memory or on disk, without Prefect."""

import datetime as dt
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from evenhand.analyses.parity import judged_rates
from evenhand.audit_file.schedule import parse_day
from evenhand.audit_file.schema import ParitySpec
from evenhand.audit_file.yaml_file import extend
from evenhand.errors import RefusedError, listing
from evenhand.pipeline.analyses import audit_model
from evenhand.pipeline.candidate import CANDIDATE_COLUMN, with_candidate
from evenhand.pipeline.counting import row_counts, summarise
from evenhand.pipeline.examine import examine
from evenhand.pipeline.job import Job, make_job
from evenhand.pipeline.loading import load_audit, parse_audit, parse_spec
from evenhand.pipeline.ownership import claim_name
from evenhand.pipeline.publish import publish_run
from evenhand.pipeline.result import AuditResult, require_completed, result_of
from evenhand.pipeline.stages import StageRunner
from evenhand.policy.comparisons import PARITY_COLUMNS
from evenhand.policy.summaries import BASELINE, Key
from evenhand.policy.tables import to_frame
from evenhand.readers.joins.table import A_FRAME
from evenhand.readers.source import Data
from evenhand.rows.intake import take_in
from evenhand.rows.needs import Needs
from evenhand.rows.normalising import with_decisions
from evenhand.rows.outcomes import choose_positive
from evenhand.rows.scan import Scan
from evenhand.rows.spec import Spec
from evenhand.store.manifest import RunParameters
from evenhand.store.store import Store

_NOWHERE = "memory://evenhand"
_FOR_SERVED_AUDITS = {"schedule", "notify", "check_on", "report_url"}


def audit(
    data: Data, *, date: dt.date | str | None = None, out: str | Path | None = None, **settings: Any
) -> AuditResult:
    """Audit a frame or a file, without Prefect.

    Args:
        data: A path or URL, or a frame of pandas, polars, Arrow or DuckDB.
        date: The day to audit, where `columns` has a `time`. By default every row counts.
        out: A folder or URL to keep the run in, with its models. By default nothing is written.
        **settings: The keys of an audit file, of which `positive`, `protected` and `columns` are
            the least. Paths are relative to the current folder. The `data` of a `join` may be a
            frame too.

    Returns:
        The verdict, the tables and the report.

    Raises:
        RefusedError: A setting or the data cannot be used. Its message says what to do.

    >>> rows = pd.DataFrame({"sex": list("FFMM"), "hired": [1, 0, 1, 0], "n": [30, 70, 60, 40]})
    >>> columns = {"prediction": "hired", "count": "n"}
    >>> result = audit(rows, columns=columns, positive=1, protected={"sex": "M"})
    >>> result.verdict, result.table("parity").query("verdict == 'fail'")["parity"].tolist()
    ('fail', [0.5])
    """
    _refuse_keys(settings.keys() & _FOR_SERVED_AUDITS, "audit", "evenhand.run on an audit file")
    is_path = isinstance(data, str | Path)
    merged = extend(settings, Path.cwd() / "the arguments")
    settings = {key: value for key, value in merged.items() if key not in _FOR_SERVED_AUDITS}
    given = {"name": "audit", **settings, "data": str(data) if is_path else A_FRAME}
    file = parse_audit(given, Path.cwd() / "audit.yaml", "The arguments of audit")
    job = make_job(
        "audit", file, out=str(out or _NOWHERE), day=_day(date), frame=None if is_path else data
    )
    if date and not job.audit.picks_days:
        raise RefusedError("`date` needs the rows' days. Name their column under `columns.time`.")
    if out is not None:
        claim_name(job.store, file)
    return _completed(replace(job, recorded=False), is_kept=out is not None)


def check(
    audit: str | Path,
    *,
    candidate: Any = None,
    candidate_threshold: float | None = None,
    data: Data | None = None,
    date: dt.date | str | None = None,
    out: str | Path | None = "runs",
    tags: Mapping[str, object] | None = None,
) -> AuditResult:
    """Gate a retrained model, as `evenhand check` does, but without Prefect.

    Args:
        audit: The path of an audit file.
        candidate: A column's name; a fitted estimator; or a function from the frame to each row's
            label or, where the audit has a `threshold`, its score. An estimator gets the columns
            that it was fitted on. Without one, an audit with `model` retrains its own.
        candidate_threshold: The cut-off of the candidate's scores, if it is not the champion's.
        data: A path or a frame to use in place of the audit file's data.
        date: The day whose rows to use.
        out: The folder or URL that keeps the check, and that holds the champion of an audit with
            `model`. With None, nothing is written.
        tags: Notes for the manifest, such as the candidate's version.

    Returns:
        The result, whose `decision` is `promote`, `block` or `inconclusive`.

    Raises:
        RefusedError: The audit file, the candidate or the data cannot be used.

    >>> rows = pd.read_csv("examples/compas/predictions.csv")
    >>> same = lambda frame: frame["Predicted"]
    >>> check("examples/compas/audit.yaml", candidate=same, data=rows, out=None).decision
    'block'
    """
    file = load_audit(audit, alerts=False, own_data=data is None)
    if out is None and file.audit.trains_baseline:
        raise RefusedError("An audit with `model` finds its champion in `out`. Name that folder.")
    path, frame = (str(data), None) if isinstance(data, str | Path) else (None, data)
    if out is not None:
        claim_name(Store(str(out)), file)
    is_column = candidate is None or isinstance(candidate, str)
    job = make_job(
        "check",
        file,
        out=str(out or _NOWHERE),
        day=_day(date),
        data=path,
        frame=frame,
        candidate=candidate if is_column else CANDIDATE_COLUMN,
        candidate_threshold=candidate_threshold,
        tags=tags,
    )
    return _completed(job if is_column else with_candidate(job, candidate), is_kept=out is not None)


def parity_table(
    data: Data,
    protected: Mapping[str, Any],
    *,
    target: str | None = None,
    predictions: str | None = None,
    positive: object = None,
    score: str | None = None,
    threshold: float | Mapping[str, float] | None = None,
    count: str | None = None,
    id: str | None = None,
    weight: str | None = None,
    cluster: str | Sequence[str] | None = None,
    design_stratum: str | None = None,
    intersections: Sequence[Sequence[str]] = (),
    **settings: Any,
) -> pd.DataFrame:
    """Every metric of every group against its privileged one: a run's parity.parquet.

    Args:
        data: A path or URL, or a frame of pandas, polars, Arrow or DuckDB.
        protected: Each column of groups, with its privileged group or its block of settings.
        target: The column of true labels. Without it, only selection rates are measured.
        predictions: The column of predicted labels.
        positive: The positive label or labels. It may be left out for 0/1, true/false and yes/no.
        score: A column of scores, in place of `predictions`.
        threshold: A score of at least this is positive; or else ``{"below": 0.2}``.
        count: A column that says how many people each row stands for.
        id: A column of ids. Rows with one id are one person.
        weight: A column of sampling weights.
        cluster: A column of units above the person, such as households; or several, as one key.
        design_stratum: A column of a survey's sampling strata. Clusters are taken within them.
        intersections: Lists of attributes to cross.
        **settings: `policy`, `prior`, `negative`, `unknown`, `join`, `where` and the read settings,
            as in an audit file. Any other key is refused.

    Returns:
        The table. Its ``attrs["rows"]`` accounts for every row.

    >>> rows = pd.DataFrame({"sex": list("ffmm"), "hired": [1, 0, 1, 0], "n": [30, 70, 60, 40]})
    >>> table = parity_table(rows, {"sex": "m"}, predictions="hired", count="n")
    >>> table.query("metric == 'pp' and group == 'f'")[["parity", "verdict"]].values.tolist()
    [[0.5, 'fail']]
    """
    if predictions is None and threshold is None:
        raise RefusedError("Name the column of `predictions`, or give `score` and `threshold`.")
    columns = {"target": target, "prediction": predictions, "score": score, "count": count}
    columns |= {"id": id, "weight": weight, "design_stratum": design_stratum}
    given = {
        **settings,
        "columns": {**columns, "cluster": cluster},
        "positive": 1 if positive is None else positive,
        "threshold": threshold,
        "protected": protected,
        "intersections": intersections,
    }
    honoured = ParitySpec.model_fields.keys() - {"columns", "candidate_threshold", "mask_below"}
    unheeded = settings.keys() & audit_model().model_fields.keys() - honoured
    _refuse_keys(unheeded, "parity_table", "evenhand.audit")
    spec = parse_spec(ParitySpec, given, "The arguments of parity_table")[0]
    normalised = take_in(data, spec, Needs(), _with_affirmative if positive is None else None)
    rows = with_decisions(normalised.population)
    parameters = RunParameters.of(spec, rows.attributes, dt.datetime.now(dt.UTC))
    table = to_frame(
        [judged_rates(summarise(Key(BASELINE), rows), parameters).rows], PARITY_COLUMNS
    )
    table.attrs["rows"] = row_counts(rows.account, rows.people()).model_dump()
    return table


def _completed(job: Job, *, is_kept: bool) -> AuditResult:
    with warnings.catch_warnings():  # Libraries add filters as they load.
        examined = examine(job, StageRunner())
    result = publish_run(examined) if is_kept else result_of(examined)
    require_completed(result)
    return result


def _with_affirmative(spec: Spec, scan: Scan) -> Spec:
    labels = scan.people_with(scan.contingency, *spec.outcome_columns)
    return spec.model_copy(update={"positive": (choose_positive(labels),)})


def _day(date: dt.date | str | None) -> dt.date | None:
    return None if date is None else parse_day(str(date))


def _refuse_keys(keys: set[str], function: str, other: str) -> None:
    if keys:
        raise RefusedError(f"{function} cannot honour {listing(sorted(keys))}. Use {other}.")
