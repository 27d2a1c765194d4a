"""Marked cells in every kind of bad input reach nothing that is read, sent or recorded.

A run's tables and rules, and the results of `evenhand test`, are left aside: they hold every group.
"""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evenhand
from evenhand.cli.main import main
from support.audits import write_audit
from support.services import wait_for

WORD, NUMBER = "Planted", 48213977
MARKS = re.compile(rb"planted|48.?213.?977", re.IGNORECASE)

COLUMNS = {"target": "good", "prediction": "hired"}
SCORED = {"columns": {"target": "good", "score": "score"}, "threshold": 0.5}
BANDED = {"protected": {"sex": "Male", "age": {"bands": [40], "privileged": "under 40"}}}
SCALED = {"scales": {"stress": {"items": ["q1", "q2"], "range": [1, 5]}}}
TRAINED = {
    "columns": {"target": "good"},
    "model": {"features": ["age", "region"], "grid": {"max_depth": [2]}},
}


def people(rows=240):
    draw = np.random.default_rng(0)
    score = draw.random(rows).round(3)
    return pd.DataFrame(
        {
            "id": [f"{WORD}-{n}" for n in range(rows)],
            "sex": np.resize(["Male", "Female"], rows),
            "age": draw.integers(20, 60, rows),
            "region": draw.choice(["north", "south"], rows),
            "day": "2026-03-04",
            "score": score,
            "hired": np.where(score >= 0.5, "yes", "no"),
            "good": np.where(score + draw.normal(0, 0.2, rows) >= 0.5, "yes", "no"),
            "n": 2,
            "q1": draw.integers(1, 6, rows),
            "q2": draw.integers(1, 6, rows),
        }
    ).astype(object)


def playing(role, column):
    return {"columns": COLUMNS | {role: column}}


def csv(frame, name="data.csv", **options):
    Path(name).parent.mkdir(exist_ok=True, parents=True)
    frame.to_csv(name, index=False, **options)


def cell(column, value=WORD, rows=(3,), size=240, **settings):
    def write():
        frame = people(size)
        frame.loc[list(rows), column] = value
        csv(frame)
        return settings

    return write


def text(content, name="data.csv", **settings):
    def write():
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return {"data": name, **settings}

    return write


def one_person_many_times(column, **settings):
    def write():
        frame = people()
        frame.loc[:19, ["id", column]] = f"{WORD}-0", WORD
        csv(frame)
        return playing("id", "id") | settings

    return write


def joined(change, **more):
    def write():
        csv(people().drop(columns="sex"))
        csv(change(people()[["id", "sex", "day"]]), "groups.csv")
        return {"join": [{"data": "groups.csv", "on": "id", **more}]}

    return write


def partitioned(key, last):
    def write():
        frame = people().drop(columns="sex")
        csv(frame[:120], f"log/{key}=Male/part.csv")
        csv(frame[120:239], f"log/{key}=Female/part.csv")
        csv(last(frame[239:]), f"log/{key}={WORD}/part.csv")
        return {"data": "log"}

    return write


def expecting(name, column, **kwargs):
    expectation = {"type": f"expect_column_{name}", "kwargs": {"column": column, **kwargs}}
    return {"contract": {"expectations": [expectation]}}


ROWS = "sex,good,hired\n" + "Male,yes,yes\nFemale,no,no\n" * 20
RECORD = {"sex": "Male", "good": "yes", "hired": "no"}
CASES = {
    "no header": text(people().to_csv(index=False, header=False)),
    "no header, only words": text(
        f"Jo {WORD},Female,hired\n" + "Al,Male,hired\nDi,Female,no\n" * 9
    ),
    "a short row": text(f"{ROWS}{WORD},no\n{ROWS[15:]}"),
    "a long row": text(f"{ROWS}Male,no,no,{WORD}\n{ROWS[15:]}"),
    "an open quote": text(f'{ROWS}"{WORD},no,no\n'),
    "bad bytes": text(f"{ROWS}{WORD}".encode() + b"\xff,no,no\n", encoding="utf-8"),
    "a title": text(f"Exported for {WORD}\n{ROWS}", columns={"prediction": "offer"}),
    "a label": cell("hired"),
    "a true label": cell("good"),
    "a label among few": cell("hired", size=8),
    "ids as labels": cell("id", columns={"prediction": "id"}),
    "a group": cell("sex"),
    "a group of four": cell("sex", rows=range(4), intersections=[["sex", "age"]], **BANDED),
    "a group among few": cell("sex", size=8, protected={"sex": "Men"}),
    "a placeholder of one's own": cell("sex", f"Prefer not to say, ask {WORD}"),
    "a group of one person's rows": one_person_many_times("sex"),
    "the same, in a refusal": one_person_many_times("sex", protected={"sex": "Men"}),
    "a label of one person's rows": one_person_many_times("hired"),
    "a stratum of one person's rows": one_person_many_times("region", strata="region"),
    "a slice of one person's rows": one_person_many_times(
        "region", search="region", controls="region"
    ),
    "a further class of one person's rows": one_person_many_times(
        "region", columns={"prediction": "region", "id": "id"}, positive="north"
    ),
    "ids as groups": cell("id", protected={"id": "Male"}),
    "a stratum": cell("region", strata="region"),
    "an impact table": cell("sex", impact_table=True),
    "an age": cell("age", **BANDED),
    "an impossible age": cell("age", -NUMBER, **BANDED),
    "a score": cell("score", **SCORED),
    "a huge score": cell("score", NUMBER, **SCORED),
    "an ambiguous score": cell("score", "48,213", decimal=None, **SCORED),
    "a date": cell("day", **playing("time", "day")),
    "a count": cell("n", **playing("count", "n")),
    "a negative count": cell("n", -NUMBER, **playing("count", "n")),
    "a weight": cell("n", **playing("weight", "n")),
    "a negative weight": cell("n", -NUMBER, **playing("weight", "n")),
    "an id in two groups": cell("id", f"{WORD}-0", **playing("id", "id")),
    "a cluster": cell("region", **playing("cluster", "region")),
    "an item": cell("q1", **SCALED),
    "an item out of range": cell("q1", NUMBER, **SCALED),
    "a feature": cell("age", **TRAINED),
    "a feature's category": cell("region", **TRAINED),
    "a group in a study": cell("sex", mitigation={"sensitive": "sex", "repeats": 2}, **SCORED),
    "a control": cell("region", controls=["region", "age"]),
    "a searched column": cell("region", search=["region", "id"]),
    "a filtered column": cell("age", where={"age": {"min": 30}}),
    "a contract's rule": cell(
        "age", contract={"columns": {"age": {"allowed": [1], "range": [0, 1]}}}
    ),
    "an expectation": cell("age", **expecting("values_to_be_between", "age", max_value=9)),
    "an expected maximum": cell(
        "age", NUMBER, **expecting("max_to_be_between", "age", max_value=9)
    ),
    "an expected set": cell(
        "sex", **expecting("distinct_values_to_be_in_set", "sex", value_set=[1])
    ),
    "conflicting keys": joined(lambda f: pd.concat([f, f[:2].assign(sex=WORD)])),
    "keys that do not match": joined(lambda f: f.assign(id=f.id + "x")),
    "a bad latest": joined(lambda f: pd.concat([f, f[:2].assign(day=WORD)]), latest="day"),
    "JSON keyed by person": text(json.dumps({f"{WORD} {n}": RECORD for n in range(9)}), "d.json"),
    "JSON lines keyed by person": text(
        "".join(json.dumps({f"{WORD} {n}": RECORD}) + "\n" for n in range(9)), "d.json"
    ),
    "one stray JSON key": text(
        json.dumps([RECORD] * 9 + [RECORD | {WORD: 1}]), "d.json", columns={"prediction": "offer"}
    ),
    "broken JSON": text(f'{json.dumps(RECORD)}\n{{"sex": {WORD}}}\n', "d.json"),
    "a group in a folder's name": partitioned("sex", lambda last: last),
    "a bad cell in a marked folder": partitioned("sex", lambda last: last.assign(hired="maybe")),
    "a bad file in a marked folder": partitioned("sex", lambda last: last.drop(columns="hired")),
}


def assert_unmarked(place, content):
    content = content if isinstance(content, bytes) else content.encode()
    found = MARKS.search(content)
    assert not found, (place, content[max(0, found.start() - 200) : found.end() + 80])


def assert_files_unmarked(folder):
    for path in Path(folder).rglob("*.*"):
        if path.name == "validation.parquet":
            assert_unmarked(path, pd.read_parquet(path).to_csv())
        elif path.suffix in {".json", ".html", ".md", ".yaml"} and path.parent.name != "rules":
            assert_unmarked(path, path.read_bytes())


def with_candidate(settings):
    columns = settings.get("columns", COLUMNS)
    candidate = None if "model" in settings else columns.get("prediction", "score")
    return settings | {"columns": columns | {"candidate": candidate}}


@pytest.fixture(params=CASES)
def settings(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return CASES[request.param]()


def test_nothing_reaches_python(settings):
    given = json.loads(write_audit(".", **settings).read_text())
    try:
        result = evenhand.audit(given.pop("data"), **given)
        said = [repr(result), result.to_html(), json.dumps(result.manifest)]
    except evenhand.RefusedError as refusal:
        said = [str(refusal)]
    assert "The arguments of audit" not in said[0]
    assert_unmarked("audit", "\n".join(said))


@pytest.mark.slow
def test_nothing_reaches_a_draft_or_a_single_test(settings, capsys):
    data, columns = settings.get("data", "data.csv"), settings.get("columns", COLUMNS)
    protected, flags = next(iter(settings.get("protected", ["sex"]))), []
    for role, column in columns.items():
        flags += [f"--{role}", column, *(["--threshold", "0.5"] if role == "score" else [])]
    test = [
        "test",
        data,
        "--protected",
        protected,
        "--predictions",
        columns.get("prediction", "hired"),
    ]
    test += [f"--{role}={columns[role]}" for role in ("target", "count", "id") if role in columns]
    test += ["--positive", settings["positive"]] if "positive" in settings else []
    for command in (
        ["init", data, "--out", "drafts/guessed"],
        ["init", data, "--out", "drafts/told", *flags, "--protected", protected],
    ):
        assert main(command) in (0, 2)
        assert_unmarked(command, "".join(capsys.readouterr()))
    assert_files_unmarked("drafts")
    assert main([*test, "--metric", "pp"]) in (0, 2)
    assert_unmarked(test, capsys.readouterr().err)


@pytest.mark.slow
def test_nothing_reaches_a_refusal_of_apply(workspace):
    settings = SCALED | TRAINED | {"mitigation": {"sensitive": "sex", "repeats": 2}}
    settings["model"] = settings["model"] | {"features": ["age", "region", "stress"]}
    study = workspace.run(people(), **settings | {"columns": {"target": "good", "id": "id"}}).folder
    codes = set()
    for number, (name, write) in enumerate(CASES.items()):
        if name in ("a group of one person's rows", "the same, in a refusal"):
            continue  # A rule names a group that it does not know if five rows have it.
        data, method = write().get("data", "data.csv"), "--method=demographic_parity"
        outcome = workspace.cli("apply", study, data, method, "--output", f"{number}.csv")
        codes.add(outcome.code)
        assert_unmarked(name, outcome.out + outcome.err)
    assert codes == {0, 2}


@pytest.mark.slow
def test_nothing_reaches_a_run_an_alert_or_prefect(workspace, prefect_server, webhook, monkeypatch):
    for number, (name, write) in enumerate(CASES.items()):
        (folder := workspace.path / str(number)).mkdir()
        monkeypatch.chdir(folder)
        settings = write() | {"name": f"case {number}", "notify": webhook.url}
        outcome = workspace.cli("run", write_audit(".", **settings), "--record")
        assert outcome.code in (0, 2), outcome.err
        assert_unmarked(name, outcome.out + outcome.err + json.dumps(webhook.alerts))
        if number % 6 == 0:
            outcome = workspace.cli("check", write_audit(".", **with_candidate(settings)))
            assert_unmarked(name, outcome.out + outcome.err + json.dumps(webhook.alerts))
        outcome = workspace.cli("status")
        assert_unmarked(name, outcome.out + outcome.err)
        assert_files_unmarked("runs")
    assert len(webhook.alerts) > len(CASES) / 2

    def stored():
        return b"".join(path.read_bytes() for path in prefect_server.home.glob("prefect.db*"))

    wait_for(lambda: f"case {number}".encode() in stored() and b"breaks its contract" in stored())
    assert_unmarked("Prefect's database", stored())
