"""`--debug` shows what a library said, and only on the terminal."""

import os
from pathlib import Path

from evenhand.pipeline import examine
from support.audits import applicants

CELL = "ada@" + "example.org"


def test_a_concealed_error_is_shown_but_never_recorded(
    workspace, prefect_server, webhook, monkeypatch
):
    def count(*arguments):
        raise KeyError(CELL)

    monkeypatch.setattr(examine, "count", count)
    plain, debugged = (
        workspace.run(applicants(), *flags, notify=webhook.url) for flags in ([], ["--debug"])
    )
    assert (plain.code, debugged.code, webhook.kinds) == (3, 3, ["crash"])
    assert CELL not in plain.err + plain.out + debugged.out + str(webhook.alerts)
    assert f"KeyError: '{CELL}'" in debugged.err
    assert "raise KeyError(CELL)" in debugged.err
    folders = workspace.path, prefect_server.home, Path(os.environ["PREFECT_HOME"])
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    assert [path for path in files if CELL.encode() in path.read_bytes()] == []


def test_a_refusal_is_shown_with_its_cause(workspace):
    assert "Traceback" not in workspace.cli("run", "absent.yaml").err
    assert "FileNotFoundError" in workspace.cli("check", "absent.yaml", "--debug").err
