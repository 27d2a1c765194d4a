import math
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

from evenhand.document import wording
from evenhand.document.axis import parity_axis
from evenhand.statistics.metrics import METRICS
from evenhand.store.manifest import RowCounts

EVEN, LOW = (3000, 2000, 2000, 3000), (4500, 500, 4500, 500)


def test_verdict_description_and_finding_come_before_the_plot(propublica):
    opening = propublica.text.partition("Parity against the band")[0]
    finding = (
        "Of 1,795 African-American people with a negative outcome, 805 were predicted positive: "
        "1.91 times the Caucasian rate."
    )
    for said in ("Fail 1 test shows a gap", "Synthetic, for a test.", finding):
        assert said in opening
    assert finding in propublica.markdown
    assert "Synthetic, for a test." in propublica.markdown


def test_every_metric_has_a_table(propublica):
    for code, metric in METRICS.items():
        assert f"<caption><span>{metric.name.capitalize()} ({code})" in propublica.html


def test_overall_test_is_the_published_one(made):
    by_gender = {"Male": (1696, 905, 768, 1628), "Female": (656, 106, 258, 155)}
    assert "χ² 121.26, df 1, p < 0.001" in made(by_gender).text


def test_a_pass_says_what_was_tested_and_who_was_not_judged(made):
    opening = made({"A": EVEN, "B": EVEN, "C": (3, 2, 2, 3)}).text.partition("Parity against")[0]
    assert "Pass Every test" in opening
    assert "Tested: selection rate, by team." in opening
    assert "Not judged, in groups of under 30 people: selection rate of C" in opening


def test_an_inconclusive_run_says_how_many_more_rows_it_needs(made):
    run = made({"A": (30, 20, 20, 30), "B": (30, 20, 25, 25)})
    needed = run.tables["parity"]["rows_needed"].dropna().item()
    assert f"about {needed:,} in all would settle it" in run.text
    assert f"{needed:,} {needed - 200:,}" in run.text


def test_accepted_and_expired_findings(made):
    known = {"attribute": "team", "metric": "pp"}
    accept = [
        known | {"group": "B", "reason": "Under review", "until": "2026-03-01"},
        known | {"group": "C", "reason": "Being replaced", "until": "2026-02-28"},
    ]
    text = made({"A": EVEN, "B": LOW, "C": LOW}, policy={"accept": accept}).text
    assert "Fail 1 test shows" in text
    assert re.search("Accepted Of 10,000 B people.*?until 2026-03-01: Under review", text)
    assert re.search("Fail Of 10,000 C people[^:]*:[^:]*expired on 2026-02-28", text)


def test_a_failure_never_rounds_into_the_band(made):
    million = 10**6
    run = made({"A": (500 * million, 500 * million, 0, 0), "B": (6002 * 10**5, 3998 * 10**5, 0, 0)})
    assert "0.7996 times the A rate" in run.text


def test_zero_infinite_and_undefined_parities_are_said_in_words(made):
    groups = {"A": (500, 0, 200, 300), "B": (300, 200, 500, 0), "C": (0, 0, 200, 300)}
    text = made(groups, policy={"metrics": ["eo"]}).text
    assert "200 were predicted positive, while the A rate is 0.0%." in text
    assert "0 were predicted positive, while the A rate is 60.0%." in text
    assert "Parity is undefined: the group has no people with a negative outcome." in text
    assert not re.search(r"\b(nan|NaN|None|inf)\b", text)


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


def test_a_reversal_within_strata_is_on_the_first_screen(made, counts):
    easy = counts({"A": (200, 800, 0, 0), "B": (10, 90, 0, 0)}, stratum="easy")
    hard = counts({"A": (90, 10, 0, 0), "B": (800, 200, 0, 0)}, stratum="hard")
    opening, _, rest = made(pd.concat([easy, hard]), strata="job").text.partition("Parity against")
    assert "the gap between B and A points the other way" in opening
    assert "B 1,100 0.13 2.25" in rest


def test_a_check_sets_both_models_side_by_side(made, counts):
    champion = counts({"A": EVEN, "B": LOW}, model="champion")
    candidate = counts({"A": EVEN, "B": EVEN}, model="candidate")
    joint = candidate.assign(model="joint", candidate_predicted=candidate["predicted"])
    text = made(pd.concat([champion, candidate, joint], ignore_index=True)).text
    assert "Promote The candidate" in text
    assert re.search("B 10,000 Fail 0.20 [^P]*Pass 1.00", text)
    assert "joint" not in text.casefold()
    assert "There is no champion" in made(candidate).text


def test_mitigation(studied):
    text, improvement = studied.text, studied.tables["improvement"]
    for conclusion in studied.manifest.conclusions.values():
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
    moved = studied.tables["changes"].query("group == 'b'").iloc[0]
    assert f"b {moved.n} {moved.gained} {moved.lost}" in text
    for said in ("(a) False negative rate", "2000e-2(l)", "Accuracy against parity"):
        assert said in text
    assert f"{studied.tables['tree']['question'][0]}?" in text
    assert "person-4711" not in text


def test_warnings_rows_and_notes(made):
    reliability = {"scale": "PSS", "items": 10, "n": 50, "alpha": 0.7, "suspect_items": "pss4"}
    facts = {
        "protected_features": ["team"],
        "notes": ["Drift was not tested."],
        "rows": RowCounts(
            received=20_021, audited=20_000, people=20_000, excluded={"skipped_scale": 21}
        ),
    }
    tables = {"reliability": pd.DataFrame([reliability | {"reason": None}])}
    text = made({"A": EVEN, "B": EVEN}, facts=facts, tables=tables).text
    assert "the key of pss4 is probably wrong" in text
    assert "protected data among its features (team)" in text
    assert "Received 20,021 Left out, who skipped a whole scale 21 Audited 20,000" in text
    assert "Drift was not tested." in text


def test_a_refused_run_gives_its_causes(refused):
    text = refused().text
    assert "Refused The data was refused" in text
    assert "Column 'age' is <missing>." in text


def test_names_stay_text_in_html(hostile, hostile_names):
    assert all(f"Of 1,000 {name} people" in hostile.text for name in hostile_names)
    assert not re.search("<(script|img)", hostile.html)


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
    text = run.text
    assert "20 of 499 groups, failures first last 0.02 Fail" in text
    assert " g498 " in text
    assert len(run.markdown) < 20_000


def test_reports_load_no_plotting_library_and_no_prefect():
    modules = ", ".join(f"evenhand.render.{m}" for m in ("report", "terminal", "status_page"))
    code = f"import sys, {modules}; sys.exit(bool({{'matplotlib', 'prefect'}} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("seed", range(25))
def test_sparse_counts_always_give_a_report_with_no_raw_missing_value(made, counts, seed):
    random = np.random.default_rng(seed)
    cells = random.choice([0, 0, 1, 7, 400], (random.integers(1, 5), 4))
    cells[0, seed % 4] += 1
    table = counts({f"g{number}": own for number, own in enumerate(cells)}, stratum="x")
    table["actual"] = table["actual"].mask(random.random(len(table)) < random.choice([0, 0.3, 1]))
    policy = {"metrics": random.choice(["pp", "eo", "prp", "npvp"], 2).tolist()}
    run = made(table, policy=policy, impact_table=True, strata="job", mask_below=seed % 2 * 5)
    assert not re.search(r"\b(nan|NaN|None|inf|NA)\b", run.html.partition("<body>")[2])
