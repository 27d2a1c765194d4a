"""What is recorded of the settings and tags: never a credential, nor what a ``${NAME}`` holds."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from evenhand.errors import RefusedError
from evenhand.limits import MAX_TAG_CHARACTERS, MAX_TAGS
from evenhand.settings import parse_settings
from evenhand.urls import without_credentials

_VARIABLE = re.compile(r"\$\{(\w+)\}")
# Replacing a shorter value, such as 1, would garble unrelated text.
_SHORTEST_SECRET = 6


def expand_variables(document: Any) -> tuple[Any, dict[str, str]]:
    """The document with its variables filled in, and their values by name."""
    values: dict[str, str] = {}

    def look_up(variable: re.Match[str]) -> str:
        name = variable[1]
        if not os.environ.get(name):
            raise RefusedError(f"The audit file uses ${{{name}}}, which is not set. Export it.")
        return values.setdefault(name, os.environ[name])

    return map_text(document, lambda text: _VARIABLE.sub(look_up, text)), values


def conceal(text: str, variables: Mapping[str, str]) -> str:
    """The text with variables' values back as ``${NAME}``, and URLs without credentials."""
    text = without_credentials(text)
    for name, value in sorted(variables.items(), key=lambda item: -len(item[1])):
        if len(value) >= _SHORTEST_SECRET:
            text = text.replace(without_credentials(value), f"${{{name}}}")
    return text


def conceal_destination(entry: Any) -> Any:
    """A `notify` entry as it may be stored. Any part of a URL but the scheme can be its token."""
    if isinstance(entry, dict):
        return entry | {"url": conceal_destination(entry["url"])}
    url = str(entry)
    return url if _VARIABLE.fullmatch(url) else "".join(re.findall(r"^\w+://", url)) + "..."


def as_parameter(location: object) -> str:
    """A path or URL for a flow's parameters, which Prefect stores."""
    if without_credentials(str(location)) != str(location):
        raise RefusedError(
            "A URL with a password or token would be stored by Prefect. Put it in the environment, "
            "and write '${NAME}' for --data; --out takes its credentials as fsspec does."
        )
    return str(location)


def map_text(document: Any, change: Callable[[str], str]) -> Any:
    """A copy of nested lists and dicts with every text value changed."""
    if isinstance(document, dict):
        return {key: map_text(value, change) for key, value in document.items()}
    if isinstance(document, list):
        return [map_text(value, change) for value in document]
    return change(document) if isinstance(document, str) else document


def _as_text(value: object) -> object:
    return without_credentials(str(value)) if isinstance(value, str | int | float) else value


_Text = Annotated[str, Field(max_length=MAX_TAG_CHARACTERS), BeforeValidator(_as_text)]
Tags = Annotated[dict[_Text, _Text], Field(max_length=MAX_TAGS)]
"""What the caller of a check notes about it, such as the candidate's version."""


def parse_tags(flags: Iterable[str]) -> dict[str, str]:
    """From each KEY=VALUE."""
    tags: dict[str, str] = {}
    for flag in flags:
        key, equals, value = flag.partition("=")
        if not (key and equals) or key in tags:
            raise RefusedError("Write each --tag as KEY=VALUE, with a key of its own.")
        tags[key] = value
    return parse_settings(Tags, tags, "The tags")
