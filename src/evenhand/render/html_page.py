"""A document as one HTML file that runs nothing and loads nothing."""

import base64
import hashlib
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from evenhand.document.blocks import Document, tone
from evenhand.plain_text import terminal_text


def to_html(document: Document) -> str:
    # Control characters, and those that reverse the direction of text, could disguise a figure.
    return terminal_text(_template().render(page=document))


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.filters["tone"] = tone
    style = (files(__package__) / "templates" / "page.css").read_text(encoding="utf-8")
    environment.globals["style"] = Markup(style)
    environment.globals["style_hash"] = Markup(
        base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    )
    return environment.get_template("page.html")
