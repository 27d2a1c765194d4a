"""Groups in the shapes that exports give them, against the same people cleaned by other means."""

import json
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from dateutil.relativedelta import relativedelta
from pandas.testing import assert_frame_equal

import evenhand
from evenhand.audit_file.yaml_file import read_yaml
from evenhand.monitoring.history_key import history_key
from evenhand.pipeline.loading import parse_audit
from evenhand.rows.protected import is_placeholder

RACES = ["White", "Black or African American", "Asian"]
HISPANIC, SEVERAL = "Hispanic or Latino", "Two or more races"
OPT_OUTS = ["I do not want to answer", "Did not disclose", "Opt Out", "Please select"]
RACE = {"privileged": "White", "multiple": SEVERAL, "override": {"ethnicity": [HISPANIC]}}
AGE = {"privileged": "under 40", "bands": [40]}
BOXES = {"White": "is_white", "Black or African American": "is_black", "Asian": "is_asian"}


def export(people=1_500):
    """An applicant export, and its cleaned twin."""
    random = np.random.default_rng(0)
    ticked = [
        random.permutation(RACES)[:n]
        for n in random.choice([0, 1, 2, 3], people, p=[0.06, 0.8, 0.1, 0.04])
    ]
    applied = pd.Timestamp("2026-03-01") + pd.to_timedelta(random.integers(0, 30, people), "D")
    # Many turn 40 within days of applying.
    born = (
        applied
        - pd.DateOffset(years=40)
        + pd.to_timedelta(random.integers(-3, 4, people) ** 7, "D")
    )
    raw = pd.DataFrame(
        {
            "applicant_id": [f"{n:06}" for n in range(1, people + 1)],
            "race": ["; ".join(each) or random.choice(OPT_OUTS) for each in ticked],
            "ethnicity": random.choice(
                [HISPANIC, f"Not {HISPANIC}", "Opt Out"], people, p=[0.2, 0.7, 0.1]
            ),
            "dob": born,
            "applied": applied,
            "score": random.random(people).round(3),
        }
    )
    raw["hired"] = (raw["score"] > 0.5).astype(int)
    raw["good"] = (raw["score"] + random.normal(0, 0.2, people) > 0.5).astype(int)
    race = pd.Series([SEVERAL if len(each) > 1 else next(iter(each), None) for each in ticked])
    clean = raw[["applicant_id", "applied", "hired", "score", "good"]].assign(
        race=race.mask(raw["ethnicity"] == HISPANIC, HISPANIC),
        age=[relativedelta(then, birth).years for then, birth in zip(applied, born, strict=True)],
    )
    return raw, clean


def with_boxes(raw, yes=1, no=0):
    boxes = {
        box: np.where(raw["race"].str.contains(race), yes or race, no)
        for race, box in BOXES.items()
    }
    return raw.drop(columns="race").assign(**boxes)


def as_spark(frame, path):
    table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False, date_format="%m/%d/%Y"),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "parquet": as_spark,
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_an_export_gives_the_tables_of_its_cleaned_twin(suffix, tmp_path):
    raw, clean = export()
    log, people = tmp_path / f"log.{suffix}", tmp_path / f"people.{suffix}"
    WRITERS[suffix](raw[["applicant_id", "applied", "hired"]], log)
    answers = raw[["applicant_id", "race", "ethnicity", "dob"]].astype({"applicant_id": int})
    WRITERS[suffix](answers[::-1], people)
    columns = {"prediction": "hired", "id": "applicant_id", "time": "applied"}
    settings = {
        "columns": columns,
        "positive": 1,
        "intersections": [["race", "age"]],
        "impact_table": True,
    }
    twin = evenhand.audit(clean, protected={"race": "White", "age": AGE}, **settings)
    result = evenhand.audit(
        log,
        join={"data": people, "on": "applicant_id"},
        protected={"race": RACE, "age": AGE | {"birth_date": "dob"}},
        **settings,
    )
    assert result.tables.keys() == twin.tables.keys() > {"counts", "parity", "tests"}
    for name in twin.tables.keys() - {"validation"}:
        assert_frame_equal(result.table(name), twin.table(name), obj=name)


def sizes(rows, settings, **more):
    table = evenhand.parity_table(rows, {"race": settings}, predictions="hired", **more)
    return table.query("metric == 'pp'").set_index("group")["denominator"].to_dict()


@pytest.mark.parametrize(
    ("yes", "no"), [(1, 0), (True, False), ("Yes", "No"), ("X", ""), (None, "")]
)
def test_indicators(yes, no):
    raw, clean = export()
    expected = clean["race"].value_counts().to_dict()
    assert sizes(with_boxes(raw, yes, no), RACE | {"indicators": BOXES}) == expected


def test_a_box_of_ones_and_twos_is_refused_until_the_two_is_explained():
    raw, clean = export()
    with pytest.raises(evenhand.RefusedError, match="marks a group with 1 or 0"):
        sizes(with_boxes(raw, 1, 2), RACE | {"indicators": BOXES})
    found = sizes(with_boxes(raw, 1, 2), RACE | {"indicators": BOXES, "unknown": [2]})
    assert found == clean["race"].value_counts().to_dict()


@pytest.mark.parametrize(
    ("cell", "group"),
    [
        ("Asian; White", "Several"),
        ("white,ASIAN", "Several"),
        ("Asian|White", "Several"),
        ("['White', 'Asian']", "Several"),
        ("White,Hispanic, Latino, or Spanish", "Several"),
        ("White; W", "White"),
        ("Prefer not to say; Asian", "Asian"),
        ("White, not Hispanic", "White, not Hispanic"),
        ("Asian/White", "Asian/White"),
    ],
)
def test_several_answers_in_a_cell(cell, group):
    alone = ["White", "Asian", "Hispanic, Latino, or Spanish", "Prefer not to say"]
    rows = pd.DataFrame({"race": alone * 10 + [cell] * 7, "hired": 1})
    expected = pd.Series(alone[:3] * 10 + [group] * 7).value_counts().to_dict()
    assert sizes(rows, {"privileged": "White", "merge": {"White": ["W"]}}) == expected


def test_a_list_of_answers():
    answers = [["White"], ["Asian"], ["Asian", "White"], ["White", "Sami"], [], None]
    rows = pa.table({"race": answers, "hired": [1] * 6})
    assert sizes(rows, "White") == {"White": 1, "Asian": 1, "Several": 2}


def test_what_is_no_answer():
    more = [
        "Other ethnic group - Not stated",
        "Z - Not stated",
        "-- Select one --",
        "I'd rather not say",
    ]
    assert all(map(is_placeholder, [*OPT_OUTS, *more, "I don't wish to self-identify"]))
    real = ["I do not have a disability", "I am not a protected veteran", "Asian - not specified"]
    assert not any(map(is_placeholder, [*real, "Prefer to self-describe", "Not Hispanic", "Other"]))


def test_joint_applications_are_shown_and_not_judged():
    rows = pd.DataFrame({"sex": np.repeat(["Male", "Female", "Joint"], 2), "approved": [1, 0] * 3})
    rows["n"] = [1_200, 800, 1_200, 800, 2_700, 300]
    columns = {"prediction": "approved", "count": "n"}
    result = evenhand.audit(
        rows, columns=columns, positive=1, protected={"sex": "Male"}, impact_table=True
    )
    assert result.verdict == "pass"
    assert result.table("parity").query("group == 'Joint' and metric == 'pp'")["rate"].item() == 0.9
    assert "Joint" not in set(result.table("tests")["against"])


@pytest.mark.parametrize(
    ("born", "day", "group"),
    [
        ("1986-03-01", "2026-02-28", "under 40"),
        ("1986-03-01", "2026-03-01", "40 and over"),
        ("1984-02-29", "2024-02-28", "under 40"),
        ("31472", "2026-02-28", "under 40"),
        ("31472", "2026-03-01", "40 and over"),
        ("25/12/55", "2026-03-01", "40 and over"),
    ],
)
def test_age_on_the_audited_day(born, day, group, tmp_path):
    other = "25/12/99" if "/" in born else "36519" if born.isdecimal() else "1999-12-25"
    pd.DataFrame({"dob": [born, other], "hired": 1}).to_csv(tmp_path / f"{day}.csv")
    result = evenhand.audit(
        f"{tmp_path}/{{date}}.csv",
        date=day,
        date_format="%d/%m/%y" if "/" in born else None,
        columns={"prediction": "hired"},
        positive=1,
        protected={"age": AGE | {"birth_date": "dob"}},
    )
    assert set(result.table("counts")["age"]) == {group, "under 40"}


def test_a_birth_date_that_is_a_code():
    rows = pd.DataFrame({"dob": [date(1900, 1, 1), date(2020, 1, 1)], "hired": 1})
    with pytest.raises(evenhand.RefusedError, match="gives an age from 0 to 120"):
        sizes(rows, AGE | {"birth_date": "dob"})
    assert sizes(rows, AGE | {"birth_date": "dob", "unknown": ["1900-01-01"]}) == {"under 40": 1}


def test_one_parity_test_takes_the_same_shapes():
    raw, clean = export()
    test = evenhand.model_fairness(with_boxes(raw), RACE | {"indicators": BOXES}, "good", "hired")
    assert_frame_equal(
        test.parity, evenhand.model_fairness(clean, "race", "good", "hired", "White").parity
    )


@pytest.mark.parametrize("sensitive", ["race", "age"])
def test_a_rule_decides_the_export_as_it_does_the_twin(sensitive, workspace):
    decided = []
    raw, clean = export()
    shapes = {"race": RACE, "age": AGE | {"birth_date": "dob"}}, {"race": "White", "age": AGE}
    known = clean["race"].notna()
    for rows, protected in zip((raw[known], clean[known]), shapes, strict=True):
        columns = {"target": "good", "score": "score", "id": "applicant_id", "time": "applied"}
        mitigation = {"sensitive": sensitive, "repeats": 2, "constraints": "demographic_parity"}
        run = workspace.run(
            rows,
            columns=columns,
            positive=1,
            threshold=0.5,
            protected=protected,
            mitigation=mitigation,
        )
        # In the new rows, no answer need stand alone.
        rows[clean["race"][known] == SEVERAL].to_csv(workspace.path / "new.csv", index=False)
        output = workspace.path / f"decided{len(decided)}.csv"
        flags = "--method", "demographic_parity", "--output", output
        assert workspace.cli("apply", run.folder, workspace.path / "new.csv", *flags).code == 0
        decided.append(pd.read_csv(output)["decision"].tolist())
    assert decided[0] == decided[1]
    assert {*decided[0]} == {0, 1}


@pytest.mark.parametrize("shape", [lambda raw: raw, with_boxes])
def test_init_drafts_what_it_sees(shape, workspace):
    raw, clean = export()
    shape(raw).drop(columns=["score", "good"]).to_csv(workspace.path / "export.csv", index=False)
    assert workspace.cli("init", workspace.path / "export.csv", "--out", workspace.path).code == 0
    drafted = read_yaml(workspace.path / "audit.yaml")
    assert drafted["protected"].keys() == {"race", "ethnicity", "age"}
    assert "events.csv, on: applicant_id, otherwise:" in (workspace.path / "audit.yaml").read_text()
    result = evenhand.audit(
        workspace.path / "export.csv",
        **{k: drafted[k] for k in ("columns", "positive", "protected")},
    )
    counts = result.table("counts")
    assert sorted(counts.groupby("race")["n"].sum()) == sorted(clean["race"].value_counts())
    assert counts.query("age == 'under 40'")["n"].sum() == (clean["age"] < 40).sum()


def test_each_new_key_starts_a_history_of_its_own(tmp_path):
    def key(race=None, **settings):
        given = {"name": "a", "data": "d", "columns": {"prediction": "p"}, "positive": 1}
        given |= {"protected": {"race": {"privileged": "under 40", **(race or {})}}, **settings}
        return history_key(parse_audit(json.loads(json.dumps(given)), tmp_path, "").audit)

    join = {"data": "t", "on": "id"}
    keys = [
        key(),
        key({"indicators": BOXES}),
        key({"multiple": "Two"}),
        key({"override": {"e": "H"}}),
    ]
    keys += [key(AGE), key(AGE | {"birth_date": "dob"}), key(id_case="exact")]
    keys += [key(join=join), key(join=join | {"otherwise": {"y": 0}})]
    assert len(set(keys)) == len(keys)
    assert key(id_case="ignore", numeric="x", categorical="y") == key()
