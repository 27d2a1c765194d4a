"""The flow that an event starts. It gets the event whole, so it can report a malformed one."""

import json

from prefect import flow

from evenhand.audit_file.schema import Audit
from evenhand.audit_file.secrets import as_parameter
from evenhand.errors import EvenhandError, RefusedError, listing, recordable_errors
from evenhand.flows.check import check_flow
from evenhand.flows.events import RESOURCE_PREFIX, Retrained, is_served
from evenhand.monitoring.delivery import send_alerts
from evenhand.pipeline.loading import load_audit
from evenhand.settings import parse_settings
from evenhand.store.manifest import AlertKind
from evenhand.store.store import Store


@flow(name="evenhand-triggered-check", persist_result=False)
def triggered_check_flow(
    audits: list[str], resource: str, payload: str = "{}", out: str = "runs"
) -> None:
    """Run the check that an event asks for, and alert unless it ends in promotion."""
    with recordable_errors():
        store = Store(out)
        served = {path: load_audit(path).audit for path in audits}
    path = next(
        (p for p, audit in served.items() if resource == RESOURCE_PREFIX + audit.name), None
    )
    if path is None:
        if not is_served(resource):
            _report_stray(store, list(served.values()), resource)
        return
    try:
        given = parse_settings(Retrained, json.loads(payload), "The event's payload")
        if given.data and "${" in given.data:
            raise RefusedError("An event's `data` cannot read environment variables. Give a path.")
        data = given.data and as_parameter(given.data)
        result = check_flow(path, out, given.date, data, given.candidate)
    except EvenhandError as error:
        kind: AlertKind = "refusal" if isinstance(error, RefusedError) else "crash"
        _alert(store, served[path], kind, f"A retraining check could not be made. {error}")
        raise
    promotion = result.folder.manifest.promotion
    if promotion and promotion.decision != "promote":
        verdict = f"The retraining check's decision is {promotion.decision}."
        _alert(store, served[path], "failure", " ".join([verdict, *promotion.reasons]))


def _report_stray(store: Store, audits: list[Audit], resource: str) -> None:
    message = (
        f"An event asked for a check of {listing([resource])}, which is not served. "
        f"Its resource id must be one of {listing(RESOURCE_PREFIX + a.name for a in audits)}."
    )
    for audit in {audit.notify: audit for audit in audits}.values():
        _alert(store, audit, "refusal", message)
    raise RefusedError(message)


def _alert(store: Store, audit: Audit, kind: AlertKind, message: str) -> None:
    send_alerts(store, audit, lambda state: state.post(kind, message))
