"""The audit's own words for its people, decisions and outcomes."""

from typing import Annotated

from pydantic import StringConstraints

from evenhand.settings import Settings

Phrase = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=120)]


class Wording(Settings):
    """What reports call things. It changes no number."""

    people: Phrase = "people"
    """A plural noun, such as `applicants`."""
    positive: Phrase | None = None
    """A positive decision, to follow "were": `hired`."""
    negative: Phrase | None = None
    """The other decision, likewise: `turned down`."""
    outcome: Phrase | None = None
    """A positive outcome, to follow "who" and "had not": `repaid`."""
    no_outcome: Phrase | None = None
    """The other outcome, to follow "who": `defaulted`."""
