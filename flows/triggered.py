"""The flow that an event starts. It gets the event whole, so it can report a malformed one."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from uuid import UUID

from prefect import flow, get_client, runtime
from prefect.client.schemas.objects import FlowRun, State
from prefect.exceptions import PrefectHTTPStatusError

from evenhand.audit_file.schedule import AlertKind
from evenhand.audit_file.schema import Audit
from evenhand.audit_file.secrets import as_parameter
from evenhand.errors import EvenhandError, RefusedError, listing, recordable_errors
from evenhand.flows.audit import check_flow
from evenhand.flows.events import (
    ANSWER_KEY,
    RESOURCE_PREFIX,
    TRIGGERED_FLOW,
    CheckAnswer,
    Retrained,
    is_served,
)
from evenhand.monitoring.delivery import report_event
from evenhand.monitoring.messages import check_message
from evenhand.pipeline.ownership import load_owners
from evenhand.pipeline.result import RunResult
from evenhand.report.summary import candidate_name
from evenhand.settings import parse_settings
from evenhand.store.store import Store


def _alert_on_kill(_flow: Any, flow_run: FlowRun, _state: State[Any]) -> None:
    """The process that started the flow calls this, so it works when the flow's own is gone."""
    given = flow_run.parameters
    if found := _by_resource(given["audits"]).get(given["resource"]):
        message = "A retraining check broke off. Its process was killed."
        report_event(Store(given.get("out", "runs")), found[1], "crash", message)


@flow(
    name=TRIGGERED_FLOW,
    flow_run_name="{resource}",
    persist_result=False,
    on_crashed=[_alert_on_kill],
)
def triggered_check_flow(
    audits: list[str],
    resource: str,
    payload: str = "{}",
    out: str = "runs",
    others: list[str] | None = None,
) -> None:
    """Run the check that an event asks of one of `audits`, and alert unless it ends in promotion.

    An event for an audit that nobody serves is reported to their owners, and to those of `others`.
    """
    with recordable_errors():
        store = Store(out)
        if found := _by_resource(audits).get(resource):
            _check_and_tell(*found, payload, out)
        elif not is_served(resource):
            _report_stray(store, [*audits, *(others or ())], resource)
        elif audits:
            _answer(CheckAnswer(error="The audit file's `name` cannot be read, or has changed."))


def _by_resource(paths: Sequence[str]) -> dict[str, tuple[str, Audit]]:
    """One file that cannot be read must not keep the others from their checks."""
    found = {}
    for path in paths:
        with suppress(RefusedError):
            audit = load_owners(path)
            found[RESOURCE_PREFIX + audit.name] = path, audit
    return found


def _check_and_tell(path: str, audit: Audit, payload: str, out: str) -> None:
    try:
        with recordable_errors():
            result = _check(path, payload, out)
    except EvenhandError as error:
        is_refused, run = isinstance(error, RefusedError), getattr(error, "result", None)
        _answer(CheckAnswer(error=str(error), is_refused=is_refused, run_dir=run and run.run_dir))
        kind: AlertKind = "refusal" if is_refused else "crash"
        of = f" of {candidate_name(run.folder.manifest)}" if run else ""
        message = f"A retraining check{of} could not be made. {error}"
        report_event(Store(out), audit, kind, message, run and run.folder.run_id)
        raise
    promotion = result.folder.manifest.promotion
    reasons = list(promotion.reasons) if promotion else []
    _answer(CheckAnswer(decision=result.decision, reasons=reasons, run_dir=result.run_dir))
    if result.decision != "promote":
        report_event(Store(out), audit, "failure", check_message(result.view), result.folder.run_id)


def _check(path: str, payload: str, out: str) -> RunResult:
    given = parse_settings(Retrained, json.loads(payload), "The event's payload")
    if given.data and "${" in given.data:
        raise RefusedError("An event's `data` cannot read environment variables. Give a path.")
    data = given.data and as_parameter(given.data)
    return check_flow(
        path, out, given.date, data, given.candidate, given.candidate_threshold, given.tags
    )


def _answer(answer: CheckAnswer) -> None:
    """A run that is retried by hand keeps its first answer, which nobody awaits any more."""
    with get_client(sync_client=True) as client, suppress(PrefectHTTPStatusError):
        run_id = UUID(runtime.flow_run.id)
        client.create_flow_run_input(run_id, ANSWER_KEY, answer.model_dump_json())


def _report_stray(store: Store, paths: Sequence[str], resource: str) -> None:
    served = _by_resource(paths)
    message = (
        f"An event asked for a check of {listing([resource])}, which is not served. "
        f"Its resource id must be one of {listing(served)}."
    )
    for audit in {audit.notify: audit for _, audit in served.values()}.values():
        report_event(store, audit, "refusal", message)
    raise RefusedError(message)
