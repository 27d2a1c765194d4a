"""Where alerts go, and where their reports can be read."""

import re
from typing import Annotated, Any, Literal, TypeAlias, get_args
from urllib.parse import quote

from pydantic import AfterValidator, Field, model_validator

from evenhand.audit_file.schedule import Duration
from evenhand.settings import Settings, Several

AlertKind: TypeAlias = Literal[
    "failure", "drift", "data_change", "refusal", "crash", "missed", "recovery"
]


class Destination(Settings):
    """Somewhere to send alerts. A bare value stands for `url`."""

    url: str = Field(repr=False)
    """An Apprise URL."""
    on: Several[AlertKind] = Field(get_args(AlertKind), min_length=1)
    """The kinds of alert that it gets."""
    remind: Duration | None = None
    """How often it is told again of a problem that stays open."""

    @model_validator(mode="before")
    @classmethod
    def _expand_bare_value(cls, given: Any) -> Any:
        return given if isinstance(given, dict | Destination) else {"url": given}


def _check_report_url(url: str) -> str:
    # A run that sends no alerts leaves ${NAME} as it is written.
    if not re.fullmatch(r"(\w+://|(?=\$))([^\s{}]|\{name\}|\{run\}|\$\{\w+\})+", url):
        raise ValueError(
            "give a URL, in which {name} and {run} stand for the audit's name and the run's id"
        )
    return url


ReportUrl = Annotated[str, AfterValidator(_check_report_url)]


def report_link(report_url: str, name: str, run_id: str) -> str:
    return report_url.replace("{name}", quote(name)).replace("{run}", run_id)
