"""Show every audit's open problems, verdict and last run, and write status.html."""

from argparse import ArgumentParser, Namespace
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from evenhand.cli import exit_codes
from evenhand.cli.options import add_shared
from evenhand.cli.output import print_json
from evenhand.errors import RefusedError

if TYPE_CHECKING:
    from evenhand.status.audits import AuditStatus


def add_arguments(parser: ArgumentParser) -> None:
    add_shared(parser, "out")
    parser.add_argument(
        "--prometheus",
        action="store_true",
        help="print Prometheus metrics instead, and exit 0 whatever they say",
    )


def execute(arguments: Namespace) -> int:
    from evenhand.status.audits import audit_statuses
    from evenhand.store.store import Store

    if arguments.prometheus and arguments.json:
        raise RefusedError("Give --prometheus or --json, not both.")
    store, now = Store(arguments.out), datetime.now(UTC)
    statuses = [] if arguments.prometheus else audit_statuses(store, now)
    no_audit = RefusedError(f"{store.root} holds no recorded audit. Check --out, or run one first.")
    if not (statuses or (arguments.prometheus and store.audit_names())):
        raise no_audit
    if arguments.prometheus:
        from evenhand.status.prometheus import metrics_text

        print(metrics_text(store), end="")
        return exit_codes.DONE

    from evenhand.status.page import write_status_page
    from evenhand.status.terminal import print_statuses

    page = None
    with suppress(PermissionError):  # Someone who may only read the runs still gets their status.
        page = write_status_page(store, statuses, now)
    if arguments.json:
        for status in statuses:
            print_json(_as_json(status, now))
    else:
        print_statuses(statuses, now, page)
    if not any(status.nights or status.open for status in statuses):  # It has only checks.
        raise no_audit
    return exit_codes.of_gate(not any(status.open for status in statuses))


def _as_json(status: "AuditStatus", now: datetime) -> dict[str, Any]:
    latest, check = status.latest, status.checks[0].manifest if status.checks else None
    run = latest.model_dump(mode="json") if latest else {}
    return {
        "name": status.name,
        **{key: run.get(key) for key in ("status", "verdict", "date", "finished_at", "alerts")},
        "age_seconds": latest and (now - latest.finished_at).total_seconds(),
        "problems": status.problems,
        "open": [
            problem.model_dump(include={"summary", "run_id", "worse_off", "doubt"})
            | {"kind": problem.status, "since": problem.began, "last_seen": problem.last_seen}
            | {"subject": problem.subject.model_dump(exclude_none=True)}
            for problem in status.open
        ],
        "never_audited": status.never_audited,
        "last_decision": check and (check.decision or check.status),
        "unsent_alerts": status.unsent_alerts,
        "run_dir": status.nights[-1].folder.location if status.nights else None,
    }
