import html
import json
import re
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd
import pytest

from evenhand.cli.main import main
from evenhand.errors import EvenhandError
from evenhand.status.audits import audit_statuses, present_statuses
from evenhand.status.page import write_status_page
from evenhand.status.timeline import Timeline
from evenhand.store.store import Store
from support.audits import daily_counts
from support.nights import EMPTY, FAIL, PASS, TIMED, UNSURE, Nights, day, hired

HOSTILE = '"><img src=x onerror=alert(1)> \x1b[2J' + "W" * 80
REASON = "The committee allows it until <b>retraining</b>."


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Thirty audits: one fails, one drifts, one has an acceptance and a check, and 27 pass."""
    folder = tmp_path_factory.mktemp("fleet")
    hiring, lending, known, calm = (
        Nights(folder / name, {"name": name}, folder / "runs")
        for name in ("hiring", "lending", "known gap", "calm")
    )
    for number, rows in {1: PASS, 2: PASS, 3: EMPTY, 8: FAIL, 9: FAIL}.items():
        hiring.run(number, rows.replace({"Female": HOSTILE}))

    steady = pd.concat(hired(90_000, Low=0.43).assign(day=day(number)) for number in range(1, 21))
    lending.run(None, steady, data="d.csv", columns=TIMED)
    lending.run(None, hired(90_000, Low=0.43, Female=0.44).assign(day=day(21)))

    accept = {"attribute": "sex", "group": "Female", "metric": "pp", "until": "2999-01-01"}
    known.run(1, FAIL, policy={"accept": [accept | {"reason": REASON}]})
    columns = {"prediction": "hired", "count": "n", "target": "good", "candidate": "new"}
    rows = FAIL.assign(new=FAIL.hired, good=FAIL.hired)
    known.publish(1, rows, kind="check", columns=columns, policy={})

    calm.run(1, PASS)
    for number in range(26):
        shutil.copytree(folder / "runs/calm", folder / f"runs/calm-{number}")
    return Store(str(folder / "runs"))


@pytest.fixture(scope="module")
def page(fleet):
    now = datetime.now(UTC)
    return Path(write_status_page(fleet, audit_statuses(fleet, now), now))


def part(page, pattern):
    """The text of each element that matches."""
    found = re.findall(pattern, page.read_text(), re.DOTALL)
    return [" ".join(html.unescape(re.sub(r"<[^>]*>", " ", one)).split()) for one in found]


def test_a_row_says_what_is_wrong_for_whom_and_since_when(page):
    rows = part(page, r'<tr>\s*<th scope="row">.*?</tr>')
    assert len(rows) == 30
    assert rows[0].startswith('hiring Fail Selection rate outside the band: “"><img')
    assert rows[0].endswith("(sex) 2026-01-08 data of 2026-01-09 last run just now 0.60")
    assert rows[1].startswith("lending Drift Parity in selection rate has shifted: Female (sex)")


def test_the_drifting_group_is_charted_first_though_another_is_lower(page):
    lending = part(page, r"<section.*?</section>")[1]
    assert lending.index("Selection rate of Female") < lending.index("Selection rate of Low")


def test_acceptances_are_explained_and_checks_are_listed(page):
    known = part(page, r"<section.*?</section>")[-1]
    assert "0.60 (0.55 to 0.65). It does not count against the audit until 2999-01-01." in known
    assert REASON in known
    assert "Block The column new." in known


def test_every_run_is_linked_to_its_report(fleet, page):
    links = {html.unescape(link) for link in re.findall(r'href="(\./.*?)"', page.read_text())}
    runs = [(name, run.run_id) for name in fleet.audit_names() for run in fleet.runs(name)]
    assert links == {f"./{name.replace(' ', '%20')}/{run}/report.html" for name, run in runs}


def test_time_axes_are_true_and_show_the_missing_days(fleet):
    now = datetime.now(UTC)
    (hiring,) = (status for status in audit_statuses(fleet, now, 9) if status.name == "hiring")
    timeline = Timeline.of(hiring, now)
    places = [timeline.left(night) * 9 / 100 for night in hiring.nights]
    assert places == pytest.approx([0, 1, 2, 7, 8], abs=0.01)
    assert timeline.missing == [pytest.approx((300 / 9, 400 / 9), abs=0.02)]


def test_the_axis_of_an_overdue_audit_runs_on_to_the_present(nights):
    nights.run(1, PASS, schedule={"cron": "0 2 * * *"})
    later = datetime.now(UTC) + timedelta(days=3)
    (status,) = audit_statuses(nights.store, later)
    ((left, width),) = Timeline.of(status, later).missing
    assert (status.problems, left + width) == (["overdue"], pytest.approx(100, abs=0.02))


def test_the_terminal_has_a_line_for_each_audit_and_each_problem(fleet, capsys):
    assert main(["status", "--out", fleet.root]) == 1
    printed = capsys.readouterr().out
    lines = printed.splitlines()
    assert lines[0] == "hiring: FAIL  ▅▅·▂▂ 0.60  data of 2026-01-09  last run just now"
    assert lines[1].startswith("  - Fail since 2026-01-08: The selection rate of ")
    assert lines[-2] == "2 of 30 audits need attention: hiring and lending."
    assert len(lines) == 30 + 4 + 3
    assert "\x1b" not in printed


def test_a_failure_that_has_since_been_inconclusive_says_when_it_was_last_seen(nights, capsys):
    nights.run(1, FAIL)
    nights.run(2, hired(Female=0.41))
    main(["status", "--out", nights.store.root])
    assert "(last seen on 2026-01-01, and not seen to end)" in capsys.readouterr().out


def test_json_lists_the_open_problems(fleet, capsys):
    main(["status", "--out", fleet.root, "--json"])
    lending = json.loads(capsys.readouterr().out.splitlines()[-1])
    (problem,) = lending["open"]
    assert (problem["kind"], problem["since"]) == ("drift", "2026-01-21")
    assert problem["subject"]["group"] == "Female"


def test_nothing_that_status_shows_depends_on_a_hidden_persons_outcome(tmp_path, capsys):
    def shown(outcome):
        nights = Nights(tmp_path / outcome, {"data": "d.csv", "columns": TIMED})
        few = pd.DataFrame({"day": day(1), "sex": ["X"], "hired": outcome, "n": 1})
        nights.run(None, pd.concat([daily_counts([0.3], each=40), few]))
        for flags in ([], ["--prometheus"]):
            main(["status", "--out", nights.store.root, *flags])
        text = capsys.readouterr().out + (nights.folder / "runs/status.html").read_text()
        return re.sub(r"Status page.*|\d+T[\d.]+Z|\d\d:\d\d UTC|timestamp.*", "", text)

    assert shown("yes") == shown("no")


@pytest.mark.slow
@pytest.mark.parametrize("width", [375, 1100])
def test_a_browser_shows_every_answer_without_sideways_scroll(browser, page, width):
    tab, events = browser.new_page(viewport={"width": width, "height": 740}), []
    for kind in ("request", "dialog", "console", "pageerror"):
        tab.on(kind, events.append)
    tab.goto(page.as_uri())
    for cell in tab.locator(".fleet tbody tr").first.locator("th, td").all():
        box = cell.bounding_box()
        assert box["x"] + box["width"] <= width
        assert box["y"] + box["height"] < 740
    tab.locator("summary").first.click()
    assert tab.evaluate("document.documentElement.scrollWidth") == width
    assert tab.locator("script, img").count() == 0
    assert [getattr(event, "url", event) for event in events] == [tab.url]

    tab.locator("#audit-1 .nights a").nth(2).click()
    assert tab.locator(".verdict .badge").inner_text() == "Refused"


@pytest.mark.slow
def test_a_failing_night_is_drawn_under_the_band_on_its_own_day(browser, page):
    tab = browser.new_page()
    tab.goto(page.as_uri())
    band, failed, gap, last = (
        tab.locator(f"#audit-1 {name}").last.bounding_box()
        for name in (".in-band", ".marks.bad", ".over-time .no-run", ".night")
    )
    assert failed["y"] + failed["height"] / 2 > band["y"] + band["height"]
    assert gap["x"] + gap["width"] < failed["x"] + failed["width"] / 2 < last["x"] + 5


@pytest.mark.slow
def test_thirty_audits_print_on_a_few_pages(browser, page, tmp_path):
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not installed.")
    tab = browser.new_page()
    tab.goto(page.as_uri())
    tab.pdf(path=tmp_path / "status.pdf", format="A4")
    printed = subprocess.check_output(["pdftotext", tmp_path / "status.pdf", "-"], text=True)
    assert printed.count("\f") <= 3
    assert not any(sheet.startswith("Selection rate of") for sheet in printed.split("\f"))
    assert all(words in printed for words in ("calm-25", "retraining", "fell from 1.00 to 0.88"))


def test_an_undecided_audit_and_an_old_failure_say_for_whom(tmp_path):
    nights, now = Nights(tmp_path), datetime.now(UTC)
    for number, rows in enumerate([FAIL, PASS, UNSURE], 1):
        nights.run(number, rows)
    page = Path(write_status_page(nights.store, audit_statuses(nights.store, now), now))
    assert "selection rate of Female (sex)" in part(page, r"<tbody>.*?</tbody>")[0]
    assert "Female (sex)" in part(page, r'<ul class="runs">.*?</ul>')[0].partition("2026-01-01")[2]


def said(nights, capsys):
    """The exit status, and what is printed."""
    return main(["status", "--out", nights.store.root]), capsys.readouterr().out


def row(nights):
    return part(nights.folder / "runs/status.html", r"<tbody>.*?</tbody>")[0]


@pytest.mark.parametrize(
    ("runs", "since"),
    [
        ([(1, FAIL), (2, FAIL), (3, FAIL), (1, PASS)], 2),
        ([(1, FAIL), (2, FAIL), (3, FAIL), (2, PASS)], 3),
        ([(1, FAIL), (2, FAIL), (3, FAIL), (2, PASS), (2, FAIL)], 1),
        ([(2, PASS), (3, FAIL), (1, FAIL)], 3),
        ([(3, FAIL), (1, FAIL), (2, UNSURE)], 1),
        ([(3, FAIL), (1, FAIL), (2, PASS)], 3),
        ([(1, PASS), (2, PASS), (3, FAIL), (2, FAIL)], 2),
    ],
)
def test_since_is_the_start_of_the_present_run_of_failures(nights, runs, since):
    for number, rows in runs:
        nights.run(number, rows)
    assert [problem.began for problem in nights.open] == [day(since)]


def test_the_worst_problem_comes_first_with_the_date_of_the_data(nights, capsys):
    nights.run(1, hired(9000, Mild=0.37), policy={"compare": "privileged"})
    nights.run(2, hired(9000, Mild=0.37, Severe=0.1))
    said(nights, capsys)
    assert "band: Severe (sex) and 1 more problem 2026-01-02 data of 2026-01-02" in row(nights)
    nights.run(3, EMPTY)
    assert said(nights, capsys)[1].startswith("hiring: REFUSED")
    assert "A run was refused Selection rate outside the band: Severe (sex)" in row(nights)
    assert "2026-01-03 data of 2026-01-02" in row(nights)


def test_an_audit_with_only_checks_shows_its_last_decision(nights, capsys):
    columns = {"prediction": "hired", "count": "n", "target": "good", "candidate": "new"}
    nights.publish(1, FAIL.assign(new=FAIL.hired, good=FAIL.hired), kind="check", columns=columns)
    code, printed = said(nights, capsys)
    assert (code, printed.split("  ")[0]) == (2, "hiring: BLOCK")
    assert "Block The last check of the column new, on " in row(nights)


@pytest.mark.parametrize(
    ("refused", "code", "words"),
    [
        ([2], 0, "1 day was never audited: 2026-01-02."),
        ([2, 4, 5], 1, "3 days were never audited: 2026-01-02 and 2026-01-04 to 2026-01-05."),
    ],
)
def test_nights_that_were_refused_are_named_for_a_week_or_until_audited(
    nights, capsys, refused, code, words
):
    for number in range(1, 7):
        nights.run(number, EMPTY if number in refused else PASS)
    exit_status, printed = said(nights, capsys)
    assert (exit_status, words in printed) == (code, True)
    nights.run(2, PASS)
    assert nights.status.never_audited == list(map(day, refused[1:]))
    nights.run(12, PASS)
    assert nights.status.never_audited == []


def test_scheduled_nights_that_nobody_ran_are_named(nights):
    for number in (1, 8):
        nights.run(number, PASS, schedule={"cron": "0 2 * * 2-6"})
    assert nights.status.never_audited == list(map(day, (2, 5, 6, 7)))


def test_a_window_that_lacks_its_files_names_them_but_not_the_weekends(nights, capsys):
    assert nights.run(30, PASS, window="30d").verdict == "pass"
    code, printed = said(nights, capsys)
    assert (code, "never audited: 2026-01-01 to 2026-01-29." in printed) == (1, True)
    for number in range(1, 30):
        if day(number).weekday() < 5 and number != 14:
            hired(2000 + 2 * number).to_csv(nights.folder / f"{day(number)}.csv", index=False)
    nights.run(30)
    assert (nights.status.never_audited, nights.status.problems) == ([day(14)], [])


def test_a_failure_is_not_shown_with_the_figure_of_a_test_under_controls(nights, capsys):
    rows = pd.DataFrame(
        [
            {"sex": sex, "level": level, "hired": hired, "n": size * per_ten}
            for sex, sizes in {"Male": (100, 300), "Female": (300, 100)}.items()
            for level, size, rate in zip(("low", "high"), sizes, (2, 8), strict=True)
            for hired, per_ten in {"yes": rate, "no": 10 - rate}.items()
        ]
    )
    nights.run(1, rows, controls=["level"])
    said(nights, capsys)
    assert row(nights).endswith(f"{0.35 / 0.65:.2f}")


def test_a_store_that_goes_during_a_scrape_fails_it(nights):
    nights.run(1, FAIL)
    store = nights.store
    store.mark()
    scrape = present_statuses(store, datetime.now(UTC))
    assert next(scrape).problems == ["failure"]
    (nights.folder / "runs").rename(nights.folder / "unmounted")
    with pytest.raises(EvenhandError, match="The runs are gone"):
        list(scrape)
