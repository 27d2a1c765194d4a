"""The manual's snippets print what it shows, its settings load, and its links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evenhand.audit_file.contract import Contract
from evenhand.audit_file.yaml_file import read_yaml
from evenhand.cli.main import build_parser
from evenhand.pipeline.analyses import audit_model
from evenhand.settings import parse_settings
from support.audits import write_audit
from support.services import environment
from support.shared import ROOT, shared

ANALYSIS_EXAMPLE = ROOT / "docs" / "architecture.md"
ADULT = "adult.csv"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
AROUND_A_FRAGMENT = {
    "name": "manual",
    "data": "{date}.csv",
    "positive": "yes",
    "protected": {"sex": "Male", "race": "White"},
    "columns": {"target": "y", "score": "s"},
    "threshold": 0.5,
}


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [(language, code) for language, code in found if language in languages]


def pages_with(*languages):
    pages = [page for page in PAGES if blocks(page, *languages)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pages_with("sh", "python")
def test_snippets_run_in_order(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    options = {"cwd": tmp_path, "env": environment()}
    printed = ""
    for language, code in blocks(page, "sh", "python", "output"):
        if ADULT in code:
            continue
        if language == "output":  # What the snippet above printed, with [...] for cuts.
            for part in code.split("[...]"):
                assert " ".join(part.split()) in " ".join(printed.split())
            continue
        runner = ["bash", "-ec"] if language == "sh" else [sys.executable, "-c"]
        done = subprocess.run([*runner, code], capture_output=True, text=True, **options)
        assert done.returncode == 0, f"{code}\n{done.stderr}"
        assert done.stdout or page == ANALYSIS_EXAMPLE
        printed = done.stdout


def test_the_recipe_takes_a_lightgbm_pipeline_from_a_failure_to_a_promotion(tmp_path):
    pytest.importorskip("lightgbm")
    pd.read_csv(shared("data/adult_train.csv.gz")).to_csv(tmp_path / ADULT, index=False)
    (code,) = (code for _, code in blocks(ROOT / "docs/mitigation.md", "python") if ADULT in code)
    code += "print(result.manifest['judgements']['alternative']['verdict'])"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert printed.split()[-3:] == ["fail", "promote", "pass"]
    assert len(list(tmp_path.glob("runs/adult/*/alternative.skops"))) == 1


def test_the_example_of_an_analysis_takes_one_folder_and_one_line(tmp_path):
    analyses = shutil.copytree(ROOT / "src" / "evenhand", tmp_path / "evenhand") / "analyses"
    (analyses / "mean_score").mkdir()
    (analyses / "mean_score" / "__init__.py").write_text(blocks(ANALYSIS_EXAMPLE, "python")[0][1])
    listed = (analyses / "__init__.py").read_text()
    (analyses / "__init__.py").write_text(listed.replace('"drift",', '"drift",\n"mean_score",'))
    random, size = np.random.default_rng(0), 4000
    rows = pd.DataFrame({"sex": np.resize(["Male", "Female"], size), "s": random.random(size)})
    # Women's low scores weigh more, so that only the weighted means differ.
    rows["w"] = np.where((rows["sex"] == "Female") & (rows["s"] < 0.5), 5, 1)
    rows["hired"] = random.choice(["yes", "no"], size)
    columns = {"prediction": "hired", "score": "s", "weight": "w"}
    write_audit(tmp_path, rows, columns=columns, policy={"metrics": ["pp", "mean_score"]})
    script = (
        "from evenhand.pipeline import examine, job, publish, stages, verify\n"
        "asked = job.make_job('audit', 'audit.yaml', out='runs')\n"
        "run = publish.publish_run(examine.examine(asked, stages.StageRunner()))\n"
        "print(run.verdict, verify.verify_run(run.run_dir).problems, run.run_dir)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    verdict, problems, folder = printed.split()
    assert (verdict, problems) == ("fail", "[]")
    found = pd.read_parquet(f"{folder}/mean_score.parquet").set_index("group").loc["Female"]
    women = rows[rows["sex"] == "Female"]
    mean = np.average(women["s"], weights=women["w"])
    se = np.linalg.norm(women["w"] * (women["s"] - mean)) / women["w"].sum()
    assert (found.rate, found.rate_se) == pytest.approx((mean, se), rel=1e-3)
    report = Path(folder, "report.md").read_text()
    assert f"mean score is {mean:.2f} for women" in report


def test_commands_on_the_readers_own_files_are_well_formed():
    lines = [
        line for page in PAGES for _, code in blocks(page, "text") for line in code.splitlines()
    ]
    commands = [
        shlex.split(line, comments=True)[1:] for line in lines if line.startswith("evenhand ")
    ]
    assert commands
    for command in commands:
        assert build_parser().parse_args(command).execute.__module__.endswith(command[0])


@pages_with("yaml")
def test_settings_load(page, tmp_path):
    for _, code in blocks(page, "yaml"):
        (tmp_path / "block.yaml").write_text(code)
        given = read_yaml(tmp_path / "block.yaml")
        if "rows" in given:
            assert parse_settings(Contract, given, code).rows
            continue
        trained = (
            {"columns": {"target": "y"}, "threshold": None}
            if given.keys() & {"model", "stages"}
            else {}
        )
        whole = given if "name" in given else AROUND_A_FRAGMENT | trained | given
        assert parse_settings(audit_model(), whole, code).model_fields_set >= given.keys()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_every_key_of_the_audit_file_is_in_the_manual():
    page = (ROOT / "docs" / "audit-file.md").read_text()
    assert [key for key in audit_model().model_fields if not re.search(rf"`{key}[`.]", page)] == []
