"""The figures are read back from the pages and alerts, with no help from the product."""

import html
import re
from itertools import product

import numpy as np
import pandas as pd
import pytest

from evenhand.pipeline.examine import examine
from evenhand.pipeline.job import make_job
from evenhand.pipeline.publish import publish_run
from evenhand.pipeline.stages import StageRunner
from support.audits import write_audit

ATTRIBUTES = {"race": ["race"], "sex": ["sex"], "race & sex": ["race", "sex"]}
FEWEST = 5


def applicants(seed):
    random = np.random.default_rng(seed)
    size, blank = random.choice([150, 400, 1500]), random.choice([0, 0.01])

    def labels(*names):
        shares = np.append(0.35 ** np.arange(len(names)) + 0.002, blank)
        return random.choice([*names, None], size, p=shares / shares.sum())

    rows = pd.DataFrame(
        {
            "race": labels("White", "Black", "Asian", "Inuit", "Maori"),
            "sex": labels("Male", "Female"),
            "job": labels("cook", "clerk", "guard", "pilot"),
            "good": labels("yes", "no"),
        }
    )
    is_hired = random.random(size) < np.where(rows["sex"] == "Female", 0.2, 0.6)
    return rows.assign(hired=np.where(is_hired, "yes", "no"))


def tables_on(page):
    """Each table's caption, and its rows' cells as text."""
    for table in re.findall(r"<table(.*?)</table>", page, re.DOTALL):
        rows = [
            [text_of(cell) for cell in re.findall(r"<t[dh]\b[^>]*>(.*?)</t[dh]>", row, re.DOTALL)]
            for row in re.findall(r"<tr>.*?</tr>", table, re.DOTALL)
        ]
        yield text_of(re.search(r"<caption.*?</caption>", table, re.DOTALL)[0]), rows[1:]


def text_of(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def number(text):
    return float(text.split()[0].replace(",", "").rstrip("%"))


class Reader:
    """Notes whose figures it has read, as it holds each to the run's tables."""

    def __init__(self, run):
        self.run, self.decisions, self.labelled = run, set(), set()
        self.parity = run.table("parity").set_index(["attribute", "group", "metric"]).sort_index()

    def report(self):
        for caption, rows in tables_on(self.run.folder.read("report.html").decode()):
            if metric := re.search(r"parity \((\w+)\)", caption):
                self._metric(metric[1], rows)
            elif caption.startswith("Impact ratios by"):
                table = self.run.table("impact")
                self._impact(caption.removeprefix("Impact ratios by "), None, rows, table)
            elif caption.startswith("The tests in each stratum"):
                self._strata(rows)

    def picture(self):
        header = self.run.folder.read("report.html").decode().partition("</header>")[0]
        title = re.search(r'"title">Selection rate by ([^<]*?)(?: where[^<]*)?<', header)
        bars = re.findall(r'<span>([^<]*)</span>\s*<svg.*?"value">([\d.]+)%', header, re.DOTALL)
        for label, rate in bars if title and " where " not in title[0] else ():
            attribute, group = text_of(title[1]), text_of(label).removesuffix(" (unproven)")
            if group != "(small groups)":
                stored = self.parity.loc[(attribute, group, "pp"), "rate"]
                assert float(rate) == pytest.approx(100 * stored, abs=0.051)
            self.decisions.add((attribute, group, None))

    def summary(self):
        whole = self.run.table("public_summary")
        for caption, rows in tables_on(self.run.folder.read("summary.html").decode()):
            job, attribute = re.fullmatch(r"(?:Job: (.+)|Everyone), by (.+)", caption).groups()
            table = whole[whole["stratum"] == job] if job else whole[whole["stratum"].isna()]
            self._impact(attribute, job, rows, table)

    def alerts(self):
        message = " ".join(alert["message"] for alert in self.run.manifest["alerts"])
        pattern = (
            r"The selection rate of ([\w &]+?)(?: against ([\w &]+))? \(([\w &]+)\) fails\. "
            r"[\d.]+% of .*? That is ([\d.]+) times"
        )
        for group, against, attribute, times in re.findall(pattern, message):
            against = against or self.parity.loc[(attribute, group, "pp"), "privileged"]
            rates = [self.parity.loc[(attribute, side, "pp"), "rate"] for side in (group, against)]
            assert float(times) == pytest.approx(rates[0] / rates[1], abs=0.0051)
            self.decisions |= {(attribute, group, None), (attribute, against, None)}

    def tests(self):
        """Status and the metrics print any of these."""
        for test in self.run.table("tests").dropna(subset="rate").itertuples():
            job = test.stratum if isinstance(test.stratum, str) else None
            if job or not isinstance(test.column, str):
                self.decisions |= {
                    (test.attribute, side, job) for side in (test.group, test.against)
                }

    def _metric(self, code, rows):
        for group, *cells in rows:
            if not cells:
                attribute = group.partition(", against")[0]
                continue
            row = self.parity.loc[attribute, group, code]
            assert (number(cells[0]), number(cells[1])) == (row.group_size, row.numerator)
            if code != "dp":
                assert number(cells[1].partition("of")[2]) == row.denominator
            if code != "dp" and group != row.privileged and np.isfinite(row.parity):
                assert number(cells[3]) == pytest.approx(row.parity, abs=0.0051)
            (self.decisions if code in ("pp", "dp") else self.labelled).add(
                (attribute, group, None)
            )

    def _impact(self, attribute, job, rows, table):
        table = table[table["attribute"] == attribute].set_index("group")
        for group, *cells in (row for row in rows if row[1] != "Withheld"):
            row = table.loc[group]
            assert (number(cells[0]), number(cells[1])) == (row.n, row.selected)
            self.decisions.add((attribute, group, job))
            if cells[3][0].isdigit():
                assert number(cells[3]) == pytest.approx(row.impact_ratio, abs=0.00051)
                top = table.index[table["impact_ratio"] == 1]
                assert any(table.loc[each, "n"] >= FEWEST for each in top)

    def _strata(self, rows):
        table = self.run.table("by_stratum").set_index(["stratum", "group"]).sort_index()
        for label, people, *rates in rows:
            job, *sides = re.fullmatch(r"job (.*): (.*) against (.*)", label).groups()
            assert number(people) == table.loc[(job, sides[0]), "group_size"]
            for side, rate in zip(sides, rates, strict=False):
                row = table.loc[job, side]
                assert number(rate) == pytest.approx(100 * row.rate, abs=0.051)
                self.decisions.add((row.attribute, side, job))


def members(rows, attribute, group, job):
    if group == "(small groups)":
        columns = ATTRIBUTES[attribute]
        is_privileged = rows[columns].isin(["White", "Male"]).all(axis=1)
        return ((rows.groupby(columns)["hired"].transform("size") < 30) & ~is_privileged).to_numpy(
            float
        )
    is_member = (rows[ATTRIBUTES[attribute]] == group.split(" & ")).all(axis=1)
    return (is_member & (rows["job"].fillna("(unknown)") == job if job else True)).to_numpy(float)


def cells_of(rows):
    for attribute, job in product(ATTRIBUTES, [None, *rows["job"].dropna().unique()]):
        for labels in rows[ATTRIBUTES[attribute]].dropna().drop_duplicates().to_numpy():
            if (cell := members(rows, attribute, " & ".join(labels), job)).any():
                yield cell


def can_be_solved(shown, secret):
    if not len(shown):
        return False
    known = np.transpose(shown)
    return np.abs(known @ np.linalg.lstsq(known, secret)[0] - secret).max() < 1e-6


@pytest.mark.parametrize("seed", range(12))
def test_each_figure_is_the_tables_and_no_small_cell_can_be_solved_for(tmp_path, seed):
    rows = applicants(seed)
    audit = write_audit(
        tmp_path,
        rows,
        protected={"race": "White", "sex": "Male"},
        intersections=[["race", "sex"]],
        strata="job",
        impact_table={"summary": {}},
        positive_is="good",
    )
    run = publish_run(
        examine(make_job("audit", str(audit), out=str(tmp_path / "runs")), StageRunner())
    )
    reader = Reader(run)
    for read in reader.report, reader.picture, reader.summary, reader.alerts, reader.tests:
        read()
    assert len(reader.decisions) > 8
    assert reader.labelled

    has_label = rows["good"].notna().to_numpy()
    with_labels = [members(rows, *cell) * has_label for cell in reader.labelled]
    shown = [members(rows, *cell) for cell in reader.decisions] + with_labels
    small = [cell for cell in cells_of(rows) if cell.sum() < FEWEST]
    assert small
    assert not any(can_be_solved(shown, cell) for cell in small)

    margins = [
        has_label & (rows[name] == side) for name in ("good", "hired") for side in ("yes", "no")
    ]
    thin = [c for c in cells_of(rows) if any(0 < c @ margin < FEWEST for margin in margins)]
    assert not any(can_be_solved(with_labels, cell * has_label) for cell in thin)
