"""Each kind of audit gives its verdict, who is worst off, a picture and the next step at once."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import evenhand
from evenhand.pipeline.examine import examine
from evenhand.pipeline.job import make_job
from evenhand.pipeline.publish import publish_run
from evenhand.pipeline.stages import StageRunner
from support import designs
from support.borrowers import borrowers
from support.firefox import firefox_tab
from support.shared import ROOT

pytestmark = pytest.mark.slow

SCREENS = {"laptop": {"width": 1366, "height": 657}, "phone": {"width": 375, "height": 657}}
PARTS = """[".verdict", "figure", ".step"].map(name => {
    const part = document.querySelector(`header ${name}`), box = part.getBoundingClientRect();
    return {text: part.innerText, bottom: box.bottom, right: box.right};
})"""
WORST_OFF = {
    "compas": "African American",
    "pay": "women",
    "errors": "women",
    "probabilities": "Black",
    "controls": "Black",
    "stages": "Black",
    "shortlist": "Black",
    "pairs": "Black",
    "study": "“b”",
    "pass": "Black",
    "inconclusive": "Black",
    "holes": "Black",
    "check": "Black",
}


def people(size=20_000):
    random = np.random.default_rng(0)
    p_black, is_woman = random.beta(0.2, 0.4, size), random.random(size) < 0.5
    is_black, worth = random.random(size) < p_black, random.lognormal(3, 0.2, size)
    return pd.DataFrame(
        {
            "race": np.where(is_black, "Black", "White"),
            "sex": np.where(is_woman, "Female", "Male"),
            "p_black": p_black,
            "p_white": 1 - p_black,
            "zip": random.integers(50, size=size),
            "worth": worth,
            "pay": worth * random.normal(1 - 0.15 * is_woman, 0.02),
            "hired": np.where(random.random(size) < 0.6 - 0.25 * is_black, "yes", "no"),
            "fair": np.where(random.random(size) < 0.6 - 0.03 * is_black, "yes", "no"),
        }
    )


def results(folder):
    rows, common = people(), designs.COMMON
    hired, fair = ({"columns": {"prediction": name}} | common for name in ("hired", "fair"))
    pay = {"columns": {"amount": "pay"}, "more_is": "good", "protected": {"sex": "Male"}}
    chances = {"White": "p_white", "Black": "p_black"}
    proxy = {"race": {"privileged": "White", "probabilities": chances, "area": "zip"}}
    hidden = rows["race"].mask(
        (rows["race"] == "Black") & (rows["fair"] == "no") & (rows["zip"] < 15)
    )
    compas = ROOT / "examples/compas/audit.yaml"
    study = {
        "columns": {"target": "repaid"},
        "positive": 1,
        "positive_is": "good",
        "protected": {"group": "a"},
        "model": {"features": ["income", "district"], "estimator": "logistic_regression"},
        "mitigation": {"sensitive": "group", "repeats": 2, "alternatives": True},
    }
    (folder / "audit.yaml").write_text(
        "name: hiring\ndata: rows.csv\npositive: yes\npositive_is: good\n"
        "protected: {race: White}\ncolumns: {prediction: fair}\n"
    )
    return {
        "compas": publish_run(
            examine(make_job("audit", str(compas), out=str(folder)), StageRunner())
        ),
        "pay": evenhand.audit(rows, **pay, controls=["worth"]),
        "errors": evenhand.audit(rows, **pay | {"columns": {"amount": "pay", "target": "worth"}}),
        "probabilities": evenhand.audit(rows, **hired | {"protected": proxy}),
        "controls": evenhand.audit(rows, **hired, controls=["worth"]),
        "stages": evenhand.audit(designs.funnel(parities=(0.87,) * 3), **designs.FUNNEL),
        "shortlist": evenhand.audit(designs.ranked(shift=1), **designs.SHORTLIST),
        "pairs": evenhand.audit(designs.paired(against=202), **designs.PAIRS),
        "study": evenhand.audit(borrowers(), **study),
        "pass": evenhand.audit(rows, **fair),
        "inconclusive": evenhand.audit(rows[:150], **fair),
        "holes": evenhand.audit(rows.assign(race=hidden), **fair),
        "check": evenhand.check(folder / "audit.yaml", candidate="hired", data=rows, out=None),
    }


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    for name, result in results(folder).items():
        (folder / f"{name}.html").write_text(result.to_html(), encoding="utf-8")
    return folder


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("Firefox is not installed.")
    with firefox_tab(program, tmp_path_factory.mktemp("profile")) as tab:
        yield tab


@pytest.fixture(params=["chromium", "firefox"])
def opened(request):
    def in_firefox(url, screen):
        tab = request.getfixturevalue("firefox")
        tab.open(url, screen)
        return tab

    def in_chromium(url, screen):
        page = request.getfixturevalue("browser").new_page(viewport=screen)
        request.addfinalizer(page.close)
        page.goto(url)
        return page

    return in_firefox if request.param == "firefox" else in_chromium


@pytest.mark.parametrize("screen", SCREENS.values(), ids=SCREENS)
def test_the_answer_is_on_the_first_screen(opened, reports, screen):
    for kind, worst_off in WORST_OFF.items():
        page = opened((reports / f"{kind}.html").as_uri(), screen)
        verdict, picture, step = page.evaluate(PARTS)
        assert step["bottom"] <= screen["height"], kind
        assert page.evaluate("document.documentElement.scrollWidth") <= screen["width"], kind
        assert worst_off in verdict["text"], kind
        assert any(sign in picture["text"] for sign in "%."), kind
        assert not set("`_") & set(step["text"]), kind


def test_a_printed_summary_keeps_each_job_with_its_table(opened, made, counts, tmp_path):
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not installed.")
    groups = {f"team {n}": (50, 0, 0, 50) for n in range(7)}
    rows = pd.concat(counts(groups, job=f"post {n}") for n in range(12))
    summary = made(rows, strata="job", impact_table={"summary": {}}).files["summary.html"]
    (tmp_path / "summary.html").write_text(summary, encoding="utf-8")
    pdf = opened((tmp_path / "summary.html").as_uri(), SCREENS["laptop"]).pdf()
    printed = subprocess.check_output(["pdftotext", "-layout", "-", "-"], input=pdf).decode()
    sheets = printed.split("\f")[1:-1]
    assert len(sheets) > 2
    for sheet in sheets:
        assert sheet.strip().startswith("Job: post")
        assert sheet.count("Job: post") == sheet.count("Category")
