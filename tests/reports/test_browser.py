import shutil
import subprocess

import pytest

pytestmark = pytest.mark.slow

PHONE = {"width": 375, "height": 740}


@pytest.fixture(scope="module")
def pages(tmp_path_factory, propublica, hostile, studied, refused):
    out = tmp_path_factory.mktemp("pages")
    runs = {"plain": propublica, "hostile": hostile, "studied": studied, "refused": refused()}
    for name, run in runs.items():
        (out / f"{name}.html").write_text(run.html, encoding="utf-8")
    return {name: out / f"{name}.html" for name in runs}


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
    assert [getattr(event, "url", event) for event in events] == [page.url]
    page.close()


@pytest.mark.parametrize("name", ["plain", "hostile", "studied", "refused"])
def test_a_phone_needs_no_sideways_scroll(visit, name):
    page = visit(name)
    for summary in page.locator("summary").all():
        summary.click()
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_the_verdict_and_first_finding_fit_a_phones_first_screen(visit):
    page = visit("plain")
    for part in (page.locator(".verdict"), page.get_by_text("Of 1,795 African-American")):
        box = part.bounding_box()
        assert box["y"] + box["height"] < PHONE["height"]


@pytest.mark.parametrize("name", ["hostile"])
def test_names_stay_text(visit, hostile_names, name):
    page = visit(name)
    shown = page.locator("figure").inner_text()
    assert all(group in shown for group in hostile_names)
    assert page.locator("script, img, a[href*='invalid']").count() == 0


def test_a_failing_parity_is_drawn_beyond_the_band(visit):
    page = visit("plain")
    band, line, dot = (
        page.locator(f"figure .{p}").bounding_box() for p in ("band", "range", "dot")
    )
    assert band["x"] + band["width"] < line["x"] < dot["x"] + dot["width"] / 2
    assert dot["x"] + dot["width"] / 2 < line["x"] + line["width"]


def test_folded_tables_open_and_print_while_closed(visit, tmp_path):
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not installed.")
    page, note = visit("plain"), "among people predicted negative"
    assert not page.get_by_text(note).is_visible()
    page.pdf(path=tmp_path / "report.pdf", format="A4")
    printed = subprocess.check_output(["pdftotext", tmp_path / "report.pdf", "-"], text=True)
    assert note in printed
    assert "Of 1,795 African-American" in printed
    page.locator("summary", has_text="npvp").click()
    assert page.get_by_text(note).is_visible()
