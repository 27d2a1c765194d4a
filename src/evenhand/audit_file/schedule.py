"""When an audit runs, which day each run is about, and where its alerts go."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Literal, TypeAlias, get_args
from urllib.parse import quote
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, Field, field_validator

from evenhand.errors import RefusedError
from evenhand.limits import MAX_DAYS
from evenhand.settings import Duration, Settings, Several

# Prefect reads a step from a field's last value as a step from its first, and ends a week earlier.
_UNCLEAR_STARTS = ("59", "23", "31", "12|DEC", r"\w+")

AlertKind: TypeAlias = Literal[
    "failure", "drift", "data_change", "refusal", "crash", "missed", "recovery", "edit"
]


def last_complete_day(moment: datetime, timezone: str) -> date:
    """The day that ended most recently before `moment`, in the time zone."""
    return moment.astimezone(ZoneInfo(timezone)).date() - timedelta(days=1)


def parse_day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise RefusedError(f"{text!r} is not a day. Write it as 2026-03-31.") from None


def parse_day_range(text: str) -> list[date]:
    """One day, or each of FIRST..LAST."""
    start, _, end = text.partition("..")
    first, last = parse_day(start), parse_day(end or start)
    if not 0 <= (last - first).days < MAX_DAYS:
        raise RefusedError(f"A range of days runs forwards, over at most {MAX_DAYS:,} of them.")
    return [first + timedelta(days=day) for day in range((last - first).days + 1)]


def _ambiguity(cron: str) -> str | None:
    """What to write instead, if Prefect's scheduler would not read the line as cron does."""
    fields = cron.upper().split()
    days, weekdays = fields[2], fields[4]
    both = "*" not in (days, weekdays)
    if re.search(r"LW|L/|\dL", f"{days} {weekdays}"):
        return "Write L for the last day of the month, or 5#4 for its fourth Friday"
    if "#" in weekdays and (both or not re.fullmatch(r"\w+#\d", weekdays)):
        return 'Give a weekday with # alone, as in "0 2 * * 5#2"'
    if both and "*" in days + weekdays:
        return "Put * in the day of the month or of the week, or list the days in both"
    if any("," in field and "*" in field for field in fields):
        return "Write * alone, or list the values"
    for field, start in zip(fields, _UNCLEAR_STARTS, strict=True):
        if re.search(rf"(^|,)({start})/|\b(\w+)-\3\b|[A-Z]-\d|\d-[A-Z]", field):
            return "List the values, as in 1,3,5"
    return None


class Schedule(Settings):
    """When `evenhand serve` runs the audit."""

    cron: str
    """A cron line, such as "0 2 * * *"."""
    timezone: str = "UTC"
    """The IANA time zone of the cron line, and of where one day ends."""
    retries: int = Field(6, ge=0, le=100)
    """How often a scheduled run tries again when its data is late."""
    retry_delay: Duration = Field("20m", validate_default=True)
    """The wait between tries."""
    grace: Duration = Field("3h", validate_default=True)
    """How long after its time a run counts as missed."""

    @field_validator("cron")
    @classmethod
    def _check_cron(cls, cron: str) -> str:
        try:
            CronSim(cron, datetime.now(UTC))
            # A day that no month has is a mistake, even if a weekday would still match.
            CronSim(" ".join([*cron.split()[:-1], "*"]), datetime.now(UTC))
        except CronSimError as error:
            raise ValueError(f'{error}. Write five fields, as in "0 2 * * *"') from None
        if len(cron.split()) != 5:
            raise ValueError('write five fields, as in "0 2 * * *"')
        if remedy := _ambiguity(cron):
            raise ValueError(f"schedulers read this line in different ways. {remedy}")
        return cron

    @field_validator("timezone")
    @classmethod
    def _check_timezone(cls, timezone: str) -> str:
        try:
            ZoneInfo(timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError("name an IANA time zone, such as UTC or America/New_York") from None
        return timezone

    def times_after(self, moment: datetime) -> Iterator[datetime]:
        """The scheduled times after `moment`, earliest first."""
        return CronSim(self.cron, moment.astimezone(ZoneInfo(self.timezone)))

    def time_before(self, moment: datetime) -> datetime:
        return next(CronSim(self.cron, moment.astimezone(ZoneInfo(self.timezone)), reverse=True))

    def overdue_after(self, last_run: datetime) -> datetime:
        """When the next run counts as missed."""
        return (next(self.times_after(last_run)) + self.grace).astimezone(UTC)

    def days_due(self, after: date, before: date) -> list[date]:
        """The days strictly between two others that the schedule asks a run for."""
        days: list[date] = []
        day = after
        while True:
            # Runs at any hour of one date are about the date before it.
            end = datetime.combine(day + timedelta(1), datetime.max.time(), ZoneInfo(self.timezone))
            day = last_complete_day(next(self.times_after(end)), self.timezone)
            if day >= before:
                return days
            days.append(day)


class Destination(Settings):
    """Somewhere to send alerts. A bare value stands for `url`."""

    bare_key = "url"

    url: str = Field(repr=False)
    """An Apprise URL."""
    on: Several[AlertKind] = Field(get_args(AlertKind), min_length=1)
    """The kinds of alert that it gets."""
    remind: Duration | None = None
    """How often it is told again of a problem that stays open."""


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
