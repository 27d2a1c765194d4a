import re
import shutil
import subprocess

import pytest

pytestmark = pytest.mark.slow

PHONE = {"width": 375, "height": 740}
A4_TEXT_ENDS = 795  # In points, above the page number.


@pytest.fixture(scope="module")
def pages(tmp_path_factory, made, propublica, hostile, studied, refused):
    out = tmp_path_factory.mktemp("pages")
    many = {"A": (500, 0, 0, 500)} | {f"g{n}": (700 + n, 0, 0, 300 - n) for n in range(30)}
    runs = {"plain": propublica, "hostile": hostile, "studied": studied, "refused": refused}
    runs["many"] = made(many, impact_table=True)
    texts = {name: run.html for name, run in runs.items()}
    for name, text in (texts | {"summary": hostile.files["summary.html"]}).items():
        (out / f"{name}.html").write_text(text, encoding="utf-8")
    return {path.stem: path for path in out.iterdir()}


@pytest.fixture
def visit(browser, pages):
    """Open a page, and afterwards require that it fetched nothing and raised nothing."""
    page, events = browser.new_page(viewport=PHONE), []
    page.route(lambda url: not url.startswith("file:"), lambda route: route.abort())
    for kind in ("request", "dialog", "console", "pageerror"):
        page.on(kind, events.append)

    def opened(name):
        page.goto(pages[name].as_uri())
        return page

    yield opened
    assert [getattr(event, "url", event) for event in events] == [page.url.partition("#")[0]]
    page.close()


@pytest.mark.parametrize("name", ["plain", "hostile", "studied", "refused", "many", "summary"])
def test_every_answer_is_in_view_on_a_phone(visit, name):
    page = visit(name)
    page.locator("details").evaluate_all("folds => folds.forEach(fold => fold.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    edges = "cells => cells.map(cell => cell.getBoundingClientRect().right)"
    assert max(page.locator("td, .value").evaluate_all(edges)) <= PHONE["width"]


def test_the_browsers_search_opens_a_fold(visit, pages):
    """A link to some text is found in the way that a reader's search is."""
    page = visit("many")
    folded = page.get_by_text("29.0% of applicants whose team is “g10”")
    assert not folded.is_visible()
    page.goto(f"{pages['many'].as_uri()}#:~:text=29.0%25%20of%20applicants")
    folded.wait_for(state="visible", timeout=20_000)


@pytest.mark.parametrize("name", ["many", "studied"])
def test_printed_pages_are_full(visit, tmp_path, name):
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not installed.")
    visit(name).pdf(path=tmp_path / "report.pdf", format="A4")
    boxes = subprocess.check_output(["pdftotext", "-bbox", tmp_path / "report.pdf", "-"], text=True)
    for sheet in boxes.split("<page ")[1:-1]:
        lines = (float(y) for y in re.findall(r'yMax="([\d.]+)"', sheet))
        assert max(y for y in lines if y < A4_TEXT_ENDS) > 0.75 * A4_TEXT_ENDS


@pytest.mark.parametrize("name", ["hostile"])
def test_names_stay_text(visit, hostile_names, name):
    page = visit(name)
    shown = page.locator("main figure").first.inner_text()
    assert all(group in shown for group in hostile_names)
    assert page.locator("script, img, a[href*='invalid']").count() == 0


def test_a_failing_parity_is_drawn_beyond_the_band(visit):
    page = visit("plain")
    band, line, dot = (
        page.locator(f"main figure .{p}").bounding_box() for p in ("band", "range", "dot")
    )
    assert band["x"] + band["width"] < line["x"] < dot["x"] + dot["width"] / 2
    assert dot["x"] + dot["width"] / 2 < line["x"] + line["width"]


def test_folded_tables_open_and_print_while_closed(visit, tmp_path):
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not installed.")
    page, note = visit("plain"), "among those who were not flagged"
    assert not page.get_by_text(note).is_visible()
    page.pdf(path=tmp_path / "report.pdf", format="A4")
    printed = subprocess.check_output(["pdftotext", tmp_path / "report.pdf", "-"], text=True)
    assert note in printed
    assert "44.8% of African-American" in printed
    page.locator("summary", has_text="npvp").click()
    assert page.get_by_text(note).is_visible()
