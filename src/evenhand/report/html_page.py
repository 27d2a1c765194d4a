"""A document as one HTML file that runs nothing and loads nothing."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from itertools import groupby

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from evenhand.plain_text import terminal_text
from evenhand.report.blocks import Chart, Document, Line, tone
from evenhand.report.wording import with_plain_quotes


def to_html(document: Document) -> str:
    return render_page("page.html", ("page.css",), page=document)


def render_page(template: str, stylesheets: tuple[str, ...], **values: object) -> str:
    # Control characters, and those that reverse the direction of text, could disguise a figure.
    return terminal_text(_template(template, stylesheets).render(values))


def _path(line: Line, chart: Chart) -> str:
    """A line as an SVG path, in percent of the chart. A lone point is drawn too."""
    strokes = (
        [f"{chart.x.at(x):g} {100 - chart.y.at(y):g}" for x, y in points if y is not None]
        for _, points in groupby(line.points, lambda point: point[1] is None)
    )
    return "".join(f"M{' '.join(stroke)}h0" for stroke in strokes if stroke)


@cache
def _template(name: str, stylesheets: tuple[str, ...]) -> Template:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.filters["tone"] = tone
    environment.filters["prose"] = with_plain_quotes
    environment.filters["path"] = _path
    folder = files(__package__) / "templates"
    style = "".join((folder / sheet).read_text(encoding="utf-8") for sheet in stylesheets)
    environment.globals["style"] = Markup(style)
    environment.globals["style_hash"] = Markup(
        base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    )
    return environment.get_template(name)
