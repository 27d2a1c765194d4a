"""What holds of every analysis. A new one only needs its keys switched on in `EVERYTHING`."""

import re

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

from evenhand.analyses import ANALYSES
from evenhand.pipeline.examine import examine
from evenhand.pipeline.job import make_job
from evenhand.pipeline.publish import publish_run
from evenhand.pipeline.stages import StageRunner
from evenhand.pipeline.verify import verify_run
from evenhand.store.manifest import MANIFEST, seal, sha256
from evenhand.store.tables import to_parquet
from support.audits import scored, write_audit
from support.designs import stored_run

COLUMNS = {"target": "good", "score": "skill", "time": "day"}
STREAMED = {"columns": COLUMNS, "threshold": 0, "impact_table": True, "strata": ["job", "site"]}
EVERYTHING = STREAMED | {
    "mitigation": {"sensitive": "sex", "repeats": 2},
    "controls": ["tenure", "site"],
    "search": "tenure",
}
AMOUNTS = {"columns": {"amount": "skill", "time": "day"}, "more_is": "good", "strata": "job"}
AMOUNTS |= {"policy": {"max_difference": 0.2}, "controls": ["tenure", "site"], "search": "tenure"}
# These change what the decision is, so each has a run of its own.
APART = {
    "stages": {"columns": {}, "stages": ["screened", "good"]},
    "shortlists": {"columns": {"score": "skill"}, "threshold": {"top": 30, "within": "job"}},
    "flips": {"columns": {"prediction": "good", "pair": "cv"}},
    "probabilities": {
        "columns": {"prediction": "good"},
        "protected": {"sex": {"privileged": "M", "probabilities": {"M": "p", "F": "q"}}},
    },
}
DESIGNS = {"simple": {}, "complex": {"id": "id", "weight": "w"}}

every_analysis = pytest.mark.parametrize("analysis", ANALYSES, ids=lambda each: each.name)


def people(seed=0, size=1500):
    random = np.random.default_rng(seed)
    return scored(seed, size, shift=0.5).assign(
        id=np.arange(size) // 2,
        sex=lambda rows: rows.sex.groupby(rows.id).transform("first"),
        day=random.choice(pd.date_range("2026-01-01", periods=12).date, size),
        job=random.choice(["clerk", "cook"], size),
        site=random.choice(["north", "south", None], size),
        tenure=random.integers(0, 30, size),
        w=random.integers(1, 4, size),
    )


def run(folder, rows, settings=EVERYTHING, design="simple"):
    folder.mkdir(exist_ok=True)
    audit = write_audit(
        folder, rows, **settings | {"columns": settings["columns"] | DESIGNS[design]}
    )
    result = publish_run(
        examine(make_job("audit", str(audit), out=str(folder / "runs")), StageRunner())
    )
    assert result.status == "completed", result.manifest["refusal"]
    return result


def tables_of(analysis, result):
    return [name for name in (*analysis.summaries, *analysis.tables) if name in result.tables]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return run(tmp_path_factory.mktemp("whole"), people())


@pytest.fixture(scope="module")
def with_amounts(tmp_path_factory):
    return run(tmp_path_factory.mktemp("amounts"), people(), AMOUNTS)


@pytest.fixture
def its_run(analysis, whole, with_amounts, tmp_path):
    if analysis.name in APART:
        rows = people().assign(cv=np.arange(1500) % 750, screened="yes", p=lambda r: r.tenure / 30)
        rows["q"] = 1 - rows["p"]
        rows["skill"] -= 5 * (rows["sex"] == "Female")
        return stored_run(tmp_path, rows, APART[analysis.name])
    return whole if analysis.name in whole.manifest["basis"]["analyses"] else with_amounts


@every_analysis
def test_it_runs_here_and_stores_its_tables(its_run, analysis):
    whole = its_run
    assert analysis.name in whole.manifest["basis"]["analyses"], "switch it on in EVERYTHING"
    assert tables_of(analysis, whole) or not (analysis.tables or analysis.summaries)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize(
    "settings", [STREAMED, EVERYTHING, AMOUNTS, AMOUNTS | {"controls": [], "search": []}]
)
def test_batches_add_up(tmp_path, monkeypatch, settings, design):
    if design == "complex":
        settings = {key: value for key, value in settings.items() if key != "mitigation"}
    at_once = run(tmp_path / "a", people(), settings, design)
    monkeypatch.setattr("evenhand.readers.parts.BATCH_ROWS", 170)
    monkeypatch.setattr("evenhand.readers.spill.SEGMENT_ROWS", 300)
    monkeypatch.setattr("evenhand.rows.spill_buffer.BATCH_ROWS", 300)
    monkeypatch.setattr("evenhand.readers.spill.MEMORY_BYTES", 8000)
    in_batches = run(tmp_path / "b", people(), settings, design)
    assert at_once.tables.keys() == in_batches.tables.keys()
    for name, table in at_once.tables.items():
        assert_frame_equal(in_batches.table(name), table, obj=name)
    assert verify_run(in_batches.run_dir).problems == []


@every_analysis
def test_verify_reproduces_each_table_or_says_that_it_cannot(its_run, analysis, tmp_path):
    whole = its_run
    notes = " ".join(verify_run(whole.run_dir).notes)
    folder, manifest = tmp_path / whole.folder.run_id, whole.folder.manifest
    for name in analysis.tables.keys() & whole.tables.keys():
        table = whole.table(name)
        if not len(table):
            continue
        files = {file: whole.folder.read(file) for file in manifest.outputs}
        files[f"{name}.parquet"] = to_parquet(pd.concat([table, table[:1]]))
        outputs = {file: sha256(content) for file, content in files.items()}
        files[MANIFEST] = seal(manifest.model_copy(update={"outputs": outputs}))
        for file, content in files.items():
            (folder / file).parent.mkdir(exist_ok=True, parents=True)
            (folder / file).write_bytes(content)
        is_caught = f"{name}.parquet does not follow" in " ".join(verify_run(str(folder)).problems)
        assert is_caught != bool(re.search(rf"\b{name}\b", notes)), name


def test_no_page_shows_a_small_group(tmp_path):
    rows = people()
    rows.loc[:1, "sex"] = "Rarity"
    result = run(tmp_path, rows)
    read = [name for name in result.manifest["outputs"] if name.endswith((".html", ".md"))]
    text = "".join(result.folder.read(name).decode() for name in read)
    assert "Rarity" not in text + str(result.manifest) + result.table("tests").to_csv()
    assert "Rarity" in set(result.table("parity")["group"])


def test_a_table_that_does_not_say_whom_it_rests_on_is_not_shown(whole):
    schemas = {
        name: s for each in ANALYSES for name, s in {**each.summaries, **each.tables}.items()
    }
    unsaid = {name for name in whole.tables if name not in schemas or not schemas[name].rests_on}
    assert {"counts", "sweep", "by_stratum"} < unsaid
    assert unsaid & whole.view.frames.keys() == {"tests", "validation"}


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """So few rows that most numbers are undefined and some tables empty."""
    rows = people(1, 60).assign(site=None, job="cook")
    return run(tmp_path_factory.mktemp("awkward"), rows)


@every_analysis
def test_its_tables_have_the_same_types_in_every_run(its_run, awkward, analysis):
    whole = its_run
    for name in tables_of(analysis, whole):
        if types := {**analysis.summaries, **analysis.tables}[name].columns:
            assert whole.table(name).dtypes.astype(str).to_dict() == types
        if (
            types
            and analysis.name in awkward.manifest["basis"]["analyses"]
            and name in awkward.tables
        ):
            ours, theirs = (pq.read_schema(f"{r.run_dir}/{name}.parquet") for r in (whole, awkward))
            assert ours.equals(theirs), name
