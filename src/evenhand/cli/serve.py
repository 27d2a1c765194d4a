"""Run the audits' schedules, retraining triggers and monitor until stopped."""

import os
import signal
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from evenhand.cli import exit_codes
from evenhand.cli.options import add_shared
from evenhand.cli.output import print_error, print_json
from evenhand.errors import RefusedError
from evenhand.plain_text import terminal_text

if TYPE_CHECKING:
    from evenhand.flows.fleet import Fleet
    from evenhand.flows.server import Server


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "audits", nargs="+", metavar="AUDIT", help="an audit file, or a folder of them"
    )
    add_shared(parser, "out")
    parser.add_argument(
        "--limit",
        type=int,
        default=2,
        metavar="N",
        help="how many audits and checks may run at once (default: 2)",
    )
    add_shared(parser, "port")
    parser.add_argument(
        "--metrics-port", type=int, metavar="PORT", help="serve Prometheus metrics on this port"
    )
    parser.add_argument(
        "--metrics-host",
        default="127.0.0.1",
        metavar="ADDRESS",
        help="where the metrics, which need no password, listen (default: 127.0.0.1)",
    )
    add_shared(parser, "dask")


def execute(arguments: Namespace) -> int:
    from evenhand.audit_file.secrets import as_parameter
    from evenhand.flows.fleet import Fleet
    from evenhand.flows.guest import load_prefect
    from evenhand.pipeline.loading import locate
    from evenhand.status.prometheus import serve_metrics
    from evenhand.store.store import Store

    if arguments.limit < 1:
        raise RefusedError("--limit must be at least 1.")
    out = locate(as_parameter(arguments.out), Path.cwd())
    store, metrics = Store(out), None
    locations = [Path(location).absolute() for location in arguments.audits]
    fleet = Fleet(locations, store, partial(print_error, debug=arguments.debug))
    fleet.refresh()
    if not fleet.audits:
        return exit_codes.REFUSED
    store.mark()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        if arguments.metrics_port is not None:
            host = arguments.metrics_host
            port = stack.enter_context(serve_metrics(store, arguments.metrics_port, host))
            metrics = f"http://{host}:{port}/metrics"
        load_prefect()
        from evenhand.flows.serving import Options, serve

        options = Options(out, arguments.limit, arguments.port, arguments.dask, arguments.debug)
        serve(fleet, options, partial(_announce, fleet, out, metrics, arguments.json))
    return exit_codes.DONE


def _announce(
    fleet: "Fleet", out: str, metrics: str | None, as_json: bool, server: "Server | None"
) -> None:
    from evenhand.flows.server import PASSWORD_FILE

    schedules = {audit.name: audit.schedule for audit in fleet.audits.values()}
    is_given = "PREFECT_API_AUTH_STRING" in os.environ
    password = server and (
        "PREFECT_API_AUTH_STRING" if is_given else str(server.home / PASSWORD_FILE)
    )
    if as_json:
        print_json(
            {
                "audits": list(schedules),
                "refused": list(fleet.refusals),
                "out": out,
                "url": server and server.url,
                "password_in": password,
                "metrics_url": metrics,
            }
        )
        return
    lines = [
        f"Serving {name}: "
        + (f"{when.cron} ({when.timezone})" if when else "on events only, as it has no `schedule`")
        for name, when in schedules.items()
    ]
    lines += [f"Refused, as said above: {path}" for path in fleet.refusals]
    lines.append(f"Runs go to {out}")
    if metrics:
        lines.append(f"Metrics: {metrics}")
    if server:
        lines += [f"Prefect's UI: {server.url}", f"Its password is in {password}"]
        lines.append(f"For other commands: export PREFECT_API_URL={server.url}/api")
        if not is_given:
            lines[-1] += f' PREFECT_API_AUTH_STRING="$(cat {password})"'
    print(terminal_text("\n".join([*lines, "Stop with Ctrl-C."])), flush=True)
