"""The keys of a contract file."""

import re
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from evenhand.rows.guards import Severity
from evenhand.settings import Days, Label, Settings, Several, Share

_SUITE_KEYS = {"name", "id", "meta", "notes", "expectation_suite_name", "data_asset_type"}
_SEVERITIES = {"critical": "error", "info": "warning"}


class Graded(Settings):
    severity: Severity = "error"
    """An error refuses the run; a warning is reported and the run goes on."""


class ColumnRules(Graded):
    """What one column must hold."""

    type: Literal["text", "number", "integer", "date"] | None = None
    range: tuple[float | None, float | None] | None = None
    """The lowest and highest value allowed; null leaves a side open."""
    allowed: Several[Label] | None = None
    """The only values allowed, in any letter case."""
    matches: str | None = None
    """A regular expression that every value matches."""
    unique: bool = False
    max_missing: Share | None = None
    """The largest share of rows that may be empty. By default, anything short of all."""

    @model_validator(mode="after")
    def _check_rules(self) -> Self:
        low, high = self.range or (0, 0)
        if low is high is None or (low is not None and high is not None and low > high):
            raise ValueError("write `range` as [lowest, highest]")
        if self.range and self.type in ("text", "date"):
            raise ValueError(
                "`range` is for numbers. Bound dates with expect_column_values_to_be_between"
            )
        try:
            re.compile(self.matches or "")
        except re.error as error:
            raise ValueError(f"`matches` is not a regular expression: {error}") from None
        return self


class RowCount(Graded):
    """How many rows the audit must get."""

    min: int = Field(1, ge=0)
    max: int | None = Field(None, ge=0)


class Freshness(Graded):
    """How recent the newest row must be."""

    within: Days
    """1d asks for a row on the audited day or later, 2d allows the day before."""
    column: str | None = None
    """A column of dates; by default the audit's `columns.time`."""


class Expectation(Graded):
    """Any Great Expectations expectation, as a saved suite writes it."""

    type: str
    kwargs: dict[str, Any] = {}

    @property
    def condition(self) -> Any:
        return self.kwargs.get("row_condition")

    @model_validator(mode="before")
    @classmethod
    def _take_from_suite(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        notes = _SUITE_KEYS | {"description", "rendered_content"}
        kept = {key: value for key, value in given.items() if key not in notes}
        if "expectation_type" in kept:
            kept["type"] = kept.pop("expectation_type")
        return kept

    @field_validator("severity", mode="before")
    @classmethod
    def _translate_severity(cls, given: Any) -> Any:
        return _SEVERITIES.get(str(given), given)


class Contract(Settings):
    """What the data must be like. A saved Great Expectations suite is a contract too."""

    rows: RowCount | None = None
    freshness: Freshness | None = None
    columns: dict[str, Several[ColumnRules]] = {}
    """Rules by column. A list of blocks lets their severities differ."""
    expectations: tuple[Expectation, ...] = ()

    @property
    def has_row_conditions(self) -> bool:
        return any(given.condition for given in self.expectations)

    @model_validator(mode="before")
    @classmethod
    def _take_from_suite(cls, given: Any) -> Any:
        if isinstance(given, dict) and "expectations" in given:
            return {k: v for k, v in given.items() if k not in _SUITE_KEYS | {"ge_cloud_id"}}
        return given

    @model_validator(mode="after")
    def _refuse_empty(self) -> Self:
        if not (self.rows or self.freshness or self.columns or self.expectations):
            raise ValueError("it has no rules, so it would pass any data. Add some")
        return self
