from datetime import timedelta
from pathlib import Path

import pytest

from evenhand.monitoring.status import audit_statuses
from evenhand.render.status_page import write_status_page
from evenhand.render.terminal import print_statuses, print_summary
from evenhand.store.store import Store

EVEN, LOW = (3000, 2000, 2000, 3000), (4500, 500, 4500, 500)


@pytest.fixture
def summary(tmp_path, capsys):
    def printed(run):
        folder = run.publish(tmp_path)
        print_summary(run.view, folder.location)
        *lines, path = capsys.readouterr().out.splitlines()
        assert path == f"  Report: {folder.location}/report.html"
        return lines

    return printed


def status_page(out, now):
    store = Store(str(out))
    return Path(write_status_page(store, audit_statuses(store, now), now)).read_text("utf-8")


def test_summary(summary, propublica):
    lines = summary(propublica)
    assert lines[:2] == ["hiring: FAIL", "  Synthetic, for a test."]
    assert lines[3].endswith("805 were predicted positive: 1.91 times the Caucasian rate.")
    assert lines[4:] == ["  Audited 6,150 people."]


def test_summary_gives_the_worst_findings_first_and_counts_the_rest(summary, made):
    groups = {"A": EVEN} | dict.fromkeys("BCDE", (4000, 1000, 4000, 1000)) | {"worst": LOW}
    listed = [line for line in summary(made(groups)) if line.startswith("  - ")]
    assert listed[0].startswith("  - Of 10,000 worst people")
    assert listed[3:] == ["  - and 2 more in the report"]


def test_summary_wraps_for_a_person_but_never_the_path(summary, propublica, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "40")
    assert max(map(len, summary(propublica))) <= 40


def test_summary_says_what_mitigation_did(summary, studied):
    sentence = studied.manifest.conclusions["demographic_parity"].sentence
    assert f"  - {sentence}" in summary(studied)


def test_summary_of_a_refusal_does_not_repeat_it(summary, refused):
    assert summary(refused()) == [
        "hiring: REFUSED",
        "  The data was refused, so nothing was tested.",
    ]


def test_names_cannot_steer_the_terminal(summary, made):
    run = made({"A": EVEN, "[red]B\x1b[2J\nPASS": LOW}, description="\x1b]0;title\x07")
    printed = "\n".join(summary(run))
    assert "[red]B�[2J PASS" in printed
    assert not {"\x1b", "\x07"} & set(printed)


def test_statuses(tmp_path, capsys, made, refused, now):
    late = {"overdue_after": now - timedelta(hours=1)}
    made({"A": EVEN, "B": EVEN}, name="late", days_ago=3, facts=late).publish(tmp_path)
    made({"A": EVEN, "B": EVEN}, name="fine", description="Synthetic.").publish(tmp_path)
    refused(name="broken").publish(tmp_path)
    print_statuses(audit_statuses(Store(str(tmp_path)), now), "runs/status.html")
    broken, fine, overdue, last = capsys.readouterr().out.split("\n\n")
    assert "Column 'age' is <missing>." in broken
    assert fine.startswith("fine: PASS\n  Synthetic.")
    assert "Overdue: " in overdue
    assert "3 days ago" in overdue
    assert last == "2 of 3 audits need attention: broken and late.\nStatus page: runs/status.html\n"


def test_status_page_draws_each_run_and_leaves_a_gap_for_a_refusal(tmp_path, made, refused, now):
    made({"A": EVEN, "B": EVEN}, days_ago=2).publish(tmp_path)
    refused(days_ago=1).publish(tmp_path)
    latest = made({"A": EVEN, "B": LOW}, description="Synthetic <b>.").publish(tmp_path)
    page = status_page(tmp_path, now)
    assert "2026-02-27: 1.00. 2026-02-28: not tested. 2026-03-01: 0.20." in page
    assert "The last 3 runs (1 refused)" in page
    assert "Synthetic &lt;b&gt;." in page
    assert f'href="./hiring/{latest.run_id}/report.html"' in page


@pytest.mark.parametrize("order", [1, -1], ids=["compared", "privileged"])
def test_status_page_shows_nothing_of_a_small_group(tmp_path, made, now, order):
    pages = set()
    for few in [(3, 1, 0, 0), (1, 3, 0, 0)]:
        groups = dict([("A", EVEN), ("few", few)][::order])
        for days_ago in (1, 0):
            made(groups, days_ago=days_ago).publish(tmp_path / str(few))
        pages.add(status_page(tmp_path / str(few), now))
    assert len(pages) == 1
    assert "Latest: hidden" in pages.pop()
