import math
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

from evenhand.report import wording
from evenhand.report.axis import parity_axis
from evenhand.report.blocks import Document, Figure, Panel, Point, intervals
from evenhand.report.html_page import to_html
from evenhand.statistics.metrics import METRICS

EVEN, LOW = (3000, 2000, 2000, 3000), (4500, 500, 4500, 500)


def test_every_metric_has_a_table(propublica):
    for code, metric in METRICS.items():
        assert f"<caption><span>{metric.name.capitalize()} ({code})" in propublica.html


def test_overall_test_is_the_published_one(made):
    by_gender = {"Male": (1696, 905, 768, 1628), "Female": (656, 106, 258, 155)}
    assert "χ² 121.26, df 1, p < 0.001" in made(by_gender).text


def test_zero_infinite_and_undefined_parities_are_said_in_words(made):
    groups = {"A": (500, 0, 200, 300), "B": (300, 200, 500, 0), "C": (0, 0, 200, 300)}
    text = made(groups, policy={"metrics": ["eo"]}).text
    assert "40.0% of applicants whose team is “B” were hired, against 0.0% of" in text
    assert "That is 60.0 points lower, a gap of about 300 applicants." in text
    assert "Parity is undefined: the group has no people with a negative outcome." in text
    assert not re.search(r"\b(nan|NaN|None|inf)\b", text)


def test_a_parity_with_no_interval_is_still_drawn():
    points = [Point("Blue", "4.00", "undefined", 4.0)]
    panel = Panel("AUC", parity_axis(intervals(points), (0.8, 1.25)), points)
    page = to_html(Document("", "", None, "", None, [Figure("parities", [panel], "")], []))
    assert panel.axis.high > 4
    assert 'class="dot"' in page
    assert 'class="range"' not in page


def test_the_axis_is_logarithmic_and_keeps_zero_and_infinity_apart():
    axis = parity_axis([(0, 0, 0.3), (2, 1, 4), (math.inf, 5, math.inf)], (0.8, 1.25))
    assert axis.at(2) - axis.at(1) == pytest.approx(axis.at(1) - axis.at(0.5), abs=0.02)
    first, last = axis.breaks
    assert axis.at(0) < first < axis.within(0) < axis.at(0.3)
    assert axis.at(5) < axis.within(math.inf) < last < axis.at(math.inf)


@pytest.mark.parametrize(
    ("log", "said"),
    [(5000, "3.0e+2171"), (-5000, "3.4e-2172"), (0, "1"), (1, "2.72"), (1e9, "8.0e+434294481")],
)
def test_bayes_factors_of_any_size_print(log, said):
    assert wording.bayes_factor(log) == said


def test_impact_table_gives_ricci_and_the_unknown(made):
    groups = {"W": (18, 25, 0, 0), "B": (13, 6, 0, 0), "H": (12, 3, 0, 0), None: (7, 0, 0, 0)}
    text = made(groups, impact_table=True).text
    assert "B 19 6 31.6% 0.543 Below" in text
    assert "not in this table: 7." in text
    assert "nor a finding of compliance" in text


def test_mitigation(studied):
    text, improvement = studied.text, studied.result.tables["improvement"]
    for conclusion in studied.view.manifest.conclusions.values():
        assert conclusion.sentence in text
    gap = improvement.query(
        "method == 'demographic_parity' and measure.str.endswith('y_difference')"
    )
    held_out, in_sample = gap.itertuples()
    assert (
        f"(c) Demographic parity difference Held out: fell by {held_out.percent_improvement:.1f}% "
        f"Before {held_out.before:.1%} After {held_out.after:.1%} "
        f"In sample: fell by {in_sample.percent_improvement:.1f}%"
    ) in text
    assert "Withheld: any group that is too small to name" in text
    for said in ("(a) False negative rate", "2000e-2(l)", "Every model that was tried"):
        assert said in text
    assert f"{studied.result.tables['tree']['question'][0]}?" in text
    assert "person-4711" not in text


def test_rows_are_accounted_for_and_placeholders_listed(made, counts):
    rows = counts({"A": EVEN, "B": EVEN, "Prefer not to say": (9, 9, 9, 9)})
    text = made(pd.concat([rows, counts({"A": (21, 0, 0, 0)}, hired=None)])).text
    assert "Received 20,057 Left out, with no prediction 21 Audited 20,036" in text
    assert "as a group: “Prefer not to say” in team (36 rows)." in text
    assert "Drift was not tested" in text


def test_methods_are_those_of_the_runs_policy(made):
    likely, shown = (
        made({"A": EVEN, "B": LOW}, policy={"fail_when": when}).text for when in ("likely", "shown")
    )
    assert "29 CFR 1607.4(D)" in likely
    assert "29 CFR" not in shown


def test_a_refused_run_gives_its_causes(refused):
    text = refused.text
    assert "Refused The data was refused" in text
    assert "'<age>'" in text


def test_names_stay_text_in_html(hostile, hostile_names):
    assert all(name in hostile.text and name in hostile.public_summary for name in hostile_names)
    assert not re.search("<(script|img)", hostile.html + hostile.files["summary.html"])


def test_names_stay_text_in_markdown(hostile, hostile_names):
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(hostile.markdown)
    lines = [token.children for token in tokens if token.type == "inline"]
    kinds = {part.type.partition("_")[0] for line in lines for part in line}
    assert kinds == {"text", "strong", "em"}
    assert set(hostile_names) <= {line[0].content for line in lines if len(line) == 1}
    assert not re.search(r"[^\\](://|@|\$)|www\.", hostile.markdown)


def test_text_cannot_turn_the_page_around(made):
    run = made({"A": EVEN, "B\u202e\x1b": LOW})
    assert not {"\u202e", "\x1b"} & set(run.html + run.markdown)


def test_many_groups_keep_the_failures_in_view_and_markdown_small(made):
    groups = {f"g{number}": (60, 40, 40, 60) for number in range(499)} | {"last": (99, 1, 99, 1)}
    run = made(groups)
    assert "the worst 20 of 499. Not drawn: 479 " in run.text
    assert " last 0.02 Fail g" in run.text
    assert " g498 " in run.text
    assert len(run.markdown) < 20_000


def test_reports_load_no_plotting_library_and_no_prefect():
    modules = "evenhand.report.pages, evenhand.report.terminal, evenhand.status.page"
    code = f"import sys, {modules}; sys.exit(bool({{'matplotlib', 'prefect'}} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("seed", range(12))
def test_sparse_counts_always_give_a_report_with_no_raw_missing_value(made, counts, seed):
    random = np.random.default_rng(seed)
    cells = random.choice([0, 0, 1, 7, 400], (random.integers(1, 5), 4))
    cells[0, seed % 4] += 1
    cells[0] += 1
    table = counts({f"g{number}": own for number, own in enumerate(cells)}, job="x")
    table["good"] = table["good"].mask(random.random(len(table)) < random.choice([0, 0.3]))
    table.loc[:3, "good"] = ["no", "no", "yes", "yes"]
    run = made(
        table,
        policy={"metrics": random.choice(["pp", "eo", "prp", "npvp"], 2).tolist()},
        impact_table={"summary": {}},
        strata="job",
        mask_below=seed % 2 * 5,
        positive_is=[None, "good", "bad"][seed % 3],
    )
    for text in (run.text, run.public_summary):
        assert not re.search(r"\b(nan|NaN|None|inf|NA)\b|`|-0\.0+\b", text)
