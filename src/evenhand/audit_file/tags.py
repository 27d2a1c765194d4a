"""Tags: what the caller of a check notes about it, such as the candidate's version."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import BeforeValidator, Field

from evenhand.errors import RefusedError
from evenhand.limits import MAX_TAG_CHARACTERS, MAX_TAGS
from evenhand.settings import parse_settings
from evenhand.urls import without_credentials


def _as_text(value: object) -> object:
    return without_credentials(str(value)) if isinstance(value, str | int | float) else value


_Text = Annotated[str, Field(max_length=MAX_TAG_CHARACTERS), BeforeValidator(_as_text)]
Tags = Annotated[dict[_Text, _Text], Field(max_length=MAX_TAGS)]


def parse_tags(flags: Iterable[str]) -> dict[str, str]:
    """From each KEY=VALUE."""
    tags: dict[str, str] = {}
    for flag in flags:
        key, equals, value = flag.partition("=")
        if not (key and equals) or key in tags:
            raise RefusedError("Write each --tag as KEY=VALUE, with a key of its own.")
        tags[key] = value
    return parse_settings(Tags, tags, "The tags")
