import pytest

from evenhand.render.terminal import print_summary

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
