import pytest

from evenhand.report.terminal import print_summary
from support.advice import advice_of

EVEN, LOW = (3000, 2000, 2000, 3000), (4500, 500, 4500, 500)


@pytest.fixture
def summary(capsys):
    def printed(run):
        print_summary(run.view, "runs/hiring/a-folder-with-a-name-that-is-long")
        *lines, path = capsys.readouterr().out.splitlines()
        assert path == "  Report: runs/hiring/a-folder-with-a-name-that-is-long/report.html"
        return lines

    return printed


def test_summary(summary, propublica):
    lines = summary(propublica)
    assert lines[:2] == ["hiring: FAIL", "  Broward County, for a test."]
    assert lines[2].startswith("  The decisions fall hardest on African-American defendants.")
    assert "1.91 times the rate" in lines[3]
    assert lines[-1] == "  Audited 6,150 defendants."


def test_summary_gives_the_worst_findings_first_and_counts_the_rest(summary, made):
    groups = {"A": EVEN} | dict.fromkeys("BCDE", (4000, 1000, 4000, 1000)) | {"worst": LOW}
    listed = [line for line in summary(made(groups)) if line.startswith("  - ")]
    assert listed[0].startswith("  - 10.0% of worst applicants were hired")
    assert listed[3] == "  - and 2 more in the report"


def test_summary_wraps_for_a_person_but_never_the_path(summary, propublica, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "40")
    assert max(map(len, summary(propublica))) <= 40


def test_summary_gives_a_studys_recommendation(summary, studied):
    assert f"  - {advice_of(studied.view).text}" in summary(studied)


def test_summary_of_a_refusal_does_not_repeat_it(summary, refused):
    *lines, bad_rows = summary(refused)
    assert lines == ["hiring: REFUSED", "  The data was refused, so nothing was tested."]
    assert bad_rows.endswith("/bad_rows.csv")


def test_names_cannot_steer_the_terminal(summary, made):
    run = made({"A": EVEN, "[red]B\x1b[2J\nPASS": LOW}, description="\x1b]0;title\x07")
    printed = "\n".join(summary(run))
    assert "[red]B�[2J PASS" in printed
    assert not {"\x1b", "\x07"} & set(printed)
