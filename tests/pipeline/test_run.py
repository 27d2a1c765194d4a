import hashlib
import stat
from datetime import date, timedelta

import cloudpickle
import duckdb
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from prefect import get_client
from prefect.client.schemas.filters import ArtifactFilter, ArtifactFilterKey, FlowRunFilter

import evenhand
from evenhand.rows import reading
from support.audits import applicants, daily_counts, scored, write_audit
from support.services import wait_for
from support.shared import ROOT

DAILY = {"prediction": "hired", "time": "day", "count": "n"}


def test_the_compas_example(workspace):
    outcome = workspace.cli("run", ROOT / "examples/compas/audit.yaml", "--json")
    manifest, overall = outcome.manifest, outcome.table("overall")
    assert (outcome.code, manifest["verdict"], manifest["format_version"]) == (0, "fail", 3)
    assert manifest["rows"] == {"received": 6172, "audited": 6172, "people": 6172, "excluded": {}}
    assert (
        round(overall.query("attribute == 'Gender' and metric == 'sp'").statistic.item(), 2)
        == 121.26
    )
    assert round(outcome.test("Female", "sp").parity, 4) == 1.3203
    assert outcome.test("African_American & Female", "pp").privileged == "Caucasian & Male"
    data = (ROOT / "examples/compas/predictions.csv").read_bytes()
    assert manifest["inputs"][0]["sha256"] == hashlib.sha256(data).hexdigest()
    assert {stat.S_IMODE(path.stat().st_mode) for path in outcome.folder.glob("*.parquet")} == {
        0o600
    }
    assert workspace.cli("verify", outcome.folder).code == 0


def test_the_pilots_example_goes_through_every_stage_as_a_prefect_task(workspace):
    outcome = workspace.cli("run", ROOT / "examples/pilots/audit.yaml", "--json")
    assert outcome.manifest["rows"] == {
        "received": 69,
        "audited": 48,
        "people": 48,
        "excluded": {"skipped_scale": 21},
    }
    assert (len(outcome.table("scores")), len(outcome.table("grid"))) == (48, 416)
    assert (
        outcome.table("repeats").groupby(["protocol", "method"]).repeat.nunique().tolist()
        == [30] * 6
    )
    assert set(outcome.table("parity").model) == {
        "baseline",
        "demographic_parity",
        "equalized_odds",
        "common_threshold",
    }
    assert workspace.cli("verify", outcome.folder).code == 0
    with get_client(sync_client=True) as client:
        key = ArtifactFilterKey(any_=["evenhand-audit-pilots-synthetic"])
        artifact = client.read_artifacts(
            artifact_filter=ArtifactFilter(key=key), sort="CREATED_DESC"
        )[0]
        assert artifact.data == (outcome.folder / "report.md").read_text()
        assert "synthetic" in artifact.data
        this_run = FlowRunFilter(id={"any_": [artifact.flow_run_id]})
        stages = {
            "read",
            "validate",
            "score scales",
            "train",
            "mitigate",
            "count",
            "parity",
            "judge",
            "publish",
        }
        wait_for(
            lambda: stages <= {t.name for t in client.read_task_runs(flow_run_filter=this_run)},
            60,
        )


def test_python_gives_the_same_table_with_and_without_the_pipeline(workspace):
    result = evenhand.run(write_audit(workspace.path, applicants(0.3)))
    alone = evenhand.parity_table(
        applicants(0.3), {"sex": "Male"}, target="good", predictions="hired"
    )
    assert (result.verdict, result.manifest["verdict"]) == ("fail", "fail")
    assert_frame_equal(result.table("parity"), alone)
    with pytest.raises(evenhand.RefusedError, match="privileged") as refusal:
        evenhand.run(write_audit(workspace.path, protected={"sex": "Men"}))
    assert refusal.value.result.status == "refused"
    assert b"fsspec" not in cloudpickle.dumps(refusal.value), "Prefect stores a flow's error"


def test_exit_codes(workspace):
    assert workspace.run(applicants(0.5), "--strict").code == 0
    assert workspace.run(applicants(0.3), "--strict").code == 1
    assert workspace.run(applicants(0.5, each=40), "--strict").code == 1
    several = workspace.cli("run", "absent.yaml", "audit.yaml", "--json")
    assert (several.code, len(several.records)) == (2, 1)


def test_a_night_when_everyone_is_rejected_is_audited(workspace):
    outcome = workspace.run(applicants().assign(hired="no"), columns={"prediction": "hired"})
    assert (outcome.code, outcome.manifest["verdict"]) == (0, "inconclusive")
    assert set(outcome.table("parity").metric) == {"pp", "dp"}
    assert outcome.test("Female", "pp").verdict == "undefined"


def test_a_glob_of_gzip_and_parquet_equals_one_file(workspace):
    rows = applicants(0.4)
    rows[:700].to_csv("part-1.csv.gz", index=False)
    rows[700:].to_parquet("part-2.parquet")
    assert_frame_equal(
        workspace.run(data="part-*").table("counts"), workspace.run(rows).table("counts")
    )


def test_a_score_alone_is_cut_at_the_median(workspace):
    rows = pd.DataFrame(
        {"sex": ["Male", "Male", "Female", "Female"], "s": [9, 2, 5, 1], "n": [3, 1, 2, 2]}
    )
    outcome = workspace.run(rows, columns={"score": "s", "count": "n"}, impact_table=True)
    assert outcome.manifest["median_score"] == np.median(rows.s.repeat(rows.n))
    assert outcome.table("impact").set_index("group").selected.to_dict() == {"Male": 3, "Female": 0}


@pytest.mark.parametrize(
    ("flags", "window", "days"),
    [((), None, 10), (("--date", "2026-01-05"), None, 1), (("--date", "2026-01-05"), "3d", 3)],
)
def test_date_and_window_choose_the_rows(workspace, flags, window, days):
    outcome = workspace.run(daily_counts([0.3] * 10), *flags, columns=DAILY, window=window)
    rows = outcome.manifest["rows"]
    assert (rows["audited"], rows["excluded"].get("outside_window", 0)) == (
        2000 * days,
        2000 * (10 - days),
    )
    assert outcome.manifest["last_day"] == ("2026-01-05" if flags else "2026-01-10")


@pytest.mark.parametrize("cumulative", [False, True])
def test_a_window_over_daily_files_counts_each_day_once(workspace, cumulative):
    rows = daily_counts([0.3] * 5)
    for day in rows.day.unique():
        rows[rows.day <= day if cumulative else rows.day == day].to_csv(f"{day}.csv", index=False)
    outcome = workspace.run(
        None, "--date", "2026-01-04", data="{date}.csv", columns=DAILY, window="3d"
    )
    assert outcome.table("counts").groupby("day").n.sum().tolist() == [2000] * 3


def test_a_backfill_makes_a_run_a_day_and_all_read_as_one_dataset(workspace):
    for day, rate in (("2026-01-01", 0.5), ("2026-01-02", 0.25)):
        applicants(rate).to_csv(f"{day}.csv", index=False)
    outcome = workspace.run(None, "--date", "2026-01-01..2026-01-03", data="{date}.csv")
    assert [record["verdict"] for record in outcome.records] == ["pass", "fail", None]
    assert outcome.code == 2
    query = (
        "SELECT parity FROM 'runs/*/*/parity.parquet' WHERE \"group\" = 'Female' AND metric = 'pp'"
    )
    assert sorted(duckdb.sql(query).fetchall()) == [(0.5,), (1.0,)]
    for name in ("counts", "validation", "drift"):
        assert len(
            pd.read_parquet(sorted(map(str, workspace.path.glob(f"runs/*/*/{name}.parquet"))))
        )


def test_the_same_seed_gives_the_same_tables(workspace):
    settings = {
        "columns": {"target": "good", "id": "id"},
        "model": {"features": ["skill", "sex"], "grid": {"max_depth": [2, 3]}},
        "mitigation": {"sensitive": "sex", "repeats": 3},
    }
    first, again, other = (
        workspace.run(scored(0, shift=1), seed=seed, **settings) for seed in (1, 1, 2)
    )
    for name in ("parity", "repeats", "grid"):
        assert_frame_equal(first.table(name), again.table(name))
    assert not first.table("repeats").equals(other.table("repeats"))
    assert first.manifest["protected_features"] == ["sex"]


def test_data_that_changes_while_it_is_read_is_refused(workspace, monkeypatch):
    def label_and_rewrite(*arguments):
        applicants(0.3).to_csv(workspace.path / "data.csv", index=False)
        return reading.label_rows(*arguments)

    monkeypatch.setattr("evenhand.rows.scan.label_rows", label_and_rewrite)
    outcome = workspace.run(applicants())
    assert outcome.code == 2
    assert "changed while it was read" in outcome.err


def test_no_cell_or_secret_reaches_prefect_a_log_or_the_runs(
    workspace, prefect_server, webhook, monkeypatch
):
    monkeypatch.setenv("HOOK", webhook.url)
    monkeypatch.setenv("FOLDER", str(workspace.path / "vault-7731"))
    rows = applicants(0.3).assign(email="ann.smith@example.org")
    (workspace.path / "vault-7731").mkdir()
    rows.to_csv("vault-7731/data.csv", index=False)
    settings = {"data": "${FOLDER}/data.csv", "notify": "${HOOK}"}
    outcomes = [
        workspace.run(**settings),
        workspace.run(
            contract={"columns": {"email": {"type": "number", "unique": True}}}, **settings
        ),
        workspace.run(**settings | {"data": "${FOLDER}/absent.csv"}),
    ]
    monkeypatch.setattr("evenhand.rows.scan.label_rows", lambda *_: int(rows.email[0]))
    outcomes.append(workspace.run(**settings))
    assert [outcome.code for outcome in outcomes] == [0, 2, 2, 3]
    assert webhook.kinds == ["failure", "refusal", "crash"]
    with get_client(sync_client=True) as client:
        wait_for(
            lambda: any(
                "Unexpected ValueError" in log.message
                for log in client.read_logs(sort="TIMESTAMP_DESC", limit=20)
            ),
            60,
        )
    files = [*workspace.path.glob("runs/**/*"), *prefect_server.home.rglob("*")]
    everything = b"".join(path.read_bytes() for path in files if path.is_file())
    everything += repr([outcomes, webhook.alerts]).encode()
    for private in ("ann.smith", webhook.TOKEN, "vault-7731"):
        assert private.encode() not in everything


def test_a_url_with_a_password_is_not_handed_to_prefect(workspace):
    outcome = workspace.run(applicants(), "--data", "sftp://ann:hunter22@127.0.0.1/data.csv")
    assert outcome.code == 2
    assert "hunter22" not in outcome.err


@pytest.mark.parametrize("trains", [False, True])
def test_a_study_sees_a_gap_in_selection_when_only_the_selected_have_labels(workspace, trains):
    rows = scored(0, 8000, shift=1)
    rows["good"] = rows.good.where((rows.skill >= 0) | (rows.id % 20 == 0))
    settings = {"columns": {"target": "good", "score": "skill"}, "threshold": 0}
    if trains:
        model = {"features": ["skill"], "estimator": "logistic_regression"}
        settings = {"columns": {"target": "good"}, "model": model}
    outcome = workspace.run(rows, mitigation={"sensitive": "sex", "repeats": 2}, **settings)
    assert outcome.manifest["verdict"] == "fail"
    assert outcome.test("Female", "pp").parity == pytest.approx(0.3, abs=0.08)
    assert workspace.cli("verify", outcome.folder).code == 0


def test_a_group_without_predictions_cannot_vanish_from_a_pass(workspace):
    rows = pd.concat([applicants(), applicants(each=40).assign(sex="Nonbinary", hired=None)])
    outcome = workspace.run(rows)
    assert (outcome.manifest["verdict"], outcome.alerts) == ("inconclusive", ["data_change"])
    assert "100% of Nonbinary" in (outcome.folder / "report.md").read_text().replace("\\", "")
    assert workspace.cli("verify", outcome.folder).code == 0
    assert workspace.run(rows).alerts == []


def test_late_rows_in_daily_files_add_to_their_day_and_overlapping_files_are_refused(workspace):
    flags, settings = (
        ("--date", "2026-01-04"),
        {"data": "{date}.csv", "columns": DAILY, "window": "3d"},
    )

    def write(late_share):
        for day in (date(2026, 1, number) for number in (2, 3, 4)):
            late = daily_counts([0.3], day - timedelta(1), each=int(1000 * late_share))
            pd.concat([late, daily_counts([0.3], day)]).to_csv(f"{day}.csv", index=False)

    write(0.01)
    counts = workspace.run(None, *flags, **settings).table("counts")
    assert counts.groupby("day").n.sum().tolist() == [2020, 2020, 2000]
    write(1)
    assert "may be the same people" in workspace.run(None, *flags, **settings).err
    (workspace.path / "2026-01-02.csv").write_text("")
    assert "Wait until it is written" in workspace.run(None, *flags, **settings).err


def test_other_data_needs_neither_the_audits_database_nor_its_secrets(workspace):
    applicants().to_csv("other.csv", index=False)
    settings = {"data": "${UNSET_DATABASE}", "query": "select 1", "notify": "${UNSET_HOOK}"}
    assert workspace.run(None, "--data", "other.csv", **settings).manifest["verdict"] == "pass"


def test_corrected_data_can_stand_in_for_a_day(workspace):
    applicants().to_csv("fixed.csv", index=False)
    flags = "--data", "fixed.csv", "--record", "--date", "2026-01-04"
    assert set(workspace.run(None, *flags, data="{date}.csv").table("counts").day) == {
        date(2026, 1, 4)
    }


def test_a_threshold_on_another_scale_cannot_pass(workspace):
    workspace.run(scored(0), columns={"score": "skill"}, threshold=-50)
    outcome = workspace.cli("run", "audit.yaml", "--strict")
    assert outcome.code == 1
    assert "everyone is selected" in outcome.out


def test_the_summary_warns_of_several_negative_labels(workspace):
    rows = applicants().assign(hired=np.resize(["hired", "rejected", "unsuitable"], 2000))
    summary = workspace.run(rows, columns={"prediction": "hired"}, positive="hired").out
    assert "count as negative: 'rejected', 'unsuitable'" in summary


def test_a_study_of_given_scores_leaves_the_impact_table_whole(workspace):
    settings = {
        "columns": {"target": "good", "score": "skill"},
        "threshold": 0,
        "impact_table": True,
    }
    plain = workspace.run(scored(0, shift=0.5), **settings)
    studied = workspace.run(mitigation={"sensitive": "sex", "repeats": 2}, **settings)
    assert_frame_equal(studied.table("impact"), plain.table("impact"))
    assert "not in this table: 0" in (studied.folder / "report.md").read_text().replace("\\", "")
    assert workspace.cli("verify", plain.folder, studied.folder).code == 0


def test_a_date_is_refused_as_a_feature(workspace):
    rows = scored(0).assign(day=np.resize(["25/12/2026", "26/12/2026"], 2000))
    outcome = workspace.run(rows, columns={"target": "good"}, model={"features": ["skill", "day"]})
    assert "holds dates" in outcome.err


@pytest.mark.parametrize(("day", "alerts"), [("2026-01-18", []), ("2026-01-19", ["data_change"])])
def test_a_window_notices_that_its_feed_has_stopped_but_not_a_weekend(workspace, day, alerts):
    rows = daily_counts([0.3] * 16)
    weekdays = rows[pd.to_datetime(rows.day).dt.day_of_week < 5]
    outcome = workspace.run(weekdays, "--date", day, columns=DAILY, window="30d")
    assert (outcome.manifest["verdict"], outcome.alerts) == ("pass", alerts)


def test_a_study_does_not_give_away_a_small_group(workspace):
    rows = scored(0, 400).assign(sex=["Female"] * 4 + ["Male"] * 396)
    rows.loc[:3, "skill"] = -9
    settings = {"columns": {"target": "good", "score": "skill"}, "threshold": 0}
    outcome = workspace.run(rows, mitigation={"sensitive": "sex", "repeats": 4}, **settings)
    conclusions = outcome.manifest["conclusions"].values()
    assert all("could not be judged" in c["sentence"] for c in conclusions)
    gaps = outcome.table("improvement").query("measure == 'demographic_parity_difference'")
    assert gaps["before"].isna().all()
    assert "Female" not in (outcome.folder / "report.html").read_text()
