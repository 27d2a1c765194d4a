"""Run the audits' schedules, retraining triggers and monitor until stopped."""

import os
import signal
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from evenhand.cli import exit_codes
from evenhand.cli.options import add_dask, add_out, add_port
from evenhand.cli.output import print_json
from evenhand.errors import RefusedError
from evenhand.plain_text import terminal_text

if TYPE_CHECKING:
    from evenhand.flows.server import Server
    from evenhand.pipeline.loading import AuditFile


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("audits", nargs="+", metavar="AUDIT", help="an audit file")
    add_out(parser)
    add_port(parser)
    add_dask(parser)


def execute(arguments: Namespace) -> int:
    import asyncio

    from evenhand.audit_file.secrets import as_parameter
    from evenhand.flows.connection import configured_api, require_answer, using
    from evenhand.flows.own_server import own_server
    from evenhand.flows.server import lasting_server
    from evenhand.monitoring.delivery import require_valid_destinations
    from evenhand.pipeline.loading import load_audit, locate

    files = [load_audit(path) for path in arguments.audits]
    if len({file.audit.name for file in files}) < len(files):
        raise RefusedError("Two of the audits have the same `name`. Give each its own.")
    for file in files:
        require_valid_destinations(file.audit)
    out = locate(as_parameter(arguments.out), Path.cwd())
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        server = (
            None
            if configured_api()
            else stack.enter_context(lasting_server(own_server(arguments.port)))
        )
        from evenhand.flows.serving import serve

        if server:
            stack.enter_context(using(server))
        else:
            require_answer()
        announce = partial(_announce, files, out, server, arguments.json)
        asyncio.run(serve(files, out, arguments.dask, server is not None, announce))
    return exit_codes.DONE


def _announce(files: list["AuditFile"], out: str, server: "Server | None", as_json: bool) -> None:
    from evenhand.flows.own_server import password_file

    schedules = {file.audit.name: file.audit.schedule for file in files}
    is_given = "PREFECT_API_AUTH_STRING" in os.environ
    password = server and (
        "PREFECT_API_AUTH_STRING" if is_given else str(password_file(server.home))
    )
    if as_json:
        print_json(
            {
                "audits": list(schedules),
                "out": out,
                "url": server and server.url,
                "password_in": password,
            }
        )
        return
    lines = [
        f"Serving {name}: "
        + (f"{when.cron} ({when.timezone})" if when else "on events only, as it has no `schedule`")
        for name, when in schedules.items()
    ]
    lines.append(f"Runs go to {out}")
    if server:
        lines += [f"Prefect's UI: {server.url}", f"Its password is in {password}"]
        lines.append(f"For other commands: export PREFECT_API_URL={server.url}/api")
        if not is_given:
            lines[-1] += f' PREFECT_API_AUTH_STRING="$(cat {password})"'
    print(terminal_text("\n".join([*lines, "Stop with Ctrl-C."])), flush=True)
