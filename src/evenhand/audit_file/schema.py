"""The keys of an audit file, and the rules between them."""

from collections.abc import Iterator
from typing import Literal, Self

from pydantic import Field, model_validator

from evenhand.audit_file.groups import Protected
from evenhand.audit_file.schedule import Days, Schedule
from evenhand.audit_file.study import MitigationSettings, ModelSettings, ScaleSettings
from evenhand.errors import listing, suggestion
from evenhand.labels import INTERSECTION_JOINER, find_label, label_key
from evenhand.limits import MAX_ATTRIBUTES
from evenhand.policy.settings import Policy
from evenhand.settings import Label, Settings, Several, Share

COUNT_TABLE_COLUMNS = ("model", "stratum", "day", "actual", "predicted", "candidate_predicted", "n")


class Columns(Settings):
    """Which column of the data plays which part."""

    target: str | None = None
    """What really happened. Without it, selection rates alone are tested."""
    prediction: str | None = None
    """The label that the model gave."""
    score: str | None = None
    """The number that the model gave; higher means more likely positive."""
    candidate: str | None = None
    """A retrained model's labels or scores, for `evenhand check`."""
    id: str | None = None
    """Who the row is about."""
    time: str | None = None
    """When the decision was made."""
    count: str | None = None
    """How many people the row stands for."""


class ImpactSettings(Settings):
    leave_out_below: Share = Field(0, le=0.02)
    """Categories below this share of people get no impact ratio."""


class Audit(Settings):
    """One fairness audit."""

    name: str = Field(pattern=r"^\w[\w .-]{0,99}$")
    """The name of the audit, and of the folder that holds its runs."""
    description: str | None = None
    """A line shown at the top of every report."""
    data: str = Field(min_length=1)
    """A file, folder, glob, fsspec URL or, with `query`, a database. It may hold {date}."""
    query: str | None = None
    """SQL that selects the rows. It may hold {date}."""
    encoding: str | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    """A strptime format, such as %d/%m/%Y."""
    sheet: str | None = None
    columns: Columns = Columns()
    positive: Label
    """The label that counts as the positive outcome."""
    negative: Several[Label] = ()
    """All the other labels, where there is more than one."""
    unknown: Several[Label] = ()
    """Values that mean "not known", in any column."""
    threshold: float | None = None
    """A row is predicted positive when its score is at least this."""
    protected: dict[str, Protected] = Field(min_length=1, max_length=MAX_ATTRIBUTES)
    intersections: tuple[tuple[str, ...], ...] = Field((), max_length=MAX_ATTRIBUTES)
    strata: str | None = None
    """A column to compare groups within, such as the department."""
    prior: float = Field(1, ge=1)
    """The prior concentration of the Bayes factors."""
    contract: Several[str] = ()
    """Contract files or saved Great Expectations suites."""
    policy: Policy = Policy()
    impact_table: bool | ImpactSettings = False
    """Add the Local Law 144 and four-fifths tables."""
    mask_below: int = Field(5, ge=0)
    """Reports and alerts hide the outcomes of groups with fewer people."""
    scales: dict[str, ScaleSettings] = {}
    model: ModelSettings | None = None
    mitigation: MitigationSettings | None = None
    seed: int = Field(0, ge=0, lt=2**32)
    window: Days | None = None
    """Audit the rows of this many days, ending on the audited day."""
    schedule: Schedule | None = None
    notify: Several[str] = ()
    """Apprise URLs that get the alerts."""
    check_on: Several[Literal["failure", "drift"]] = ()
    """Ask for a retraining check when the audit raises one of these alerts."""

    @property
    def timezone(self) -> str:
        return self.schedule.timezone if self.schedule else "UTC"

    @property
    def is_dated(self) -> bool:
        """Whether the data's location depends on the day."""
        return "{date}" in self.data + (self.query or "")

    @property
    def cuts_at_median(self) -> bool:
        return not (self.columns.prediction or self.model) and self.threshold is None

    @property
    def named_labels(self) -> tuple[str, ...]:
        return self.positive, *self.negative

    def column_of(self, attribute: str) -> str:
        return self.protected[attribute].column or attribute

    @model_validator(mode="after")
    def _check_across_keys(self) -> Self:
        mistakes = [
            *self._prediction_mistakes(),
            *self._attribute_mistakes(),
            *self._study_mistakes(),
            *self._other_mistakes(),
        ]
        if mistakes:
            raise ValueError("\n  ".join(mistakes))
        return self

    def _prediction_mistakes(self) -> Iterator[str]:
        columns = self.columns
        ways = [columns.prediction, self.threshold, self.model]
        given = sum(way is not None for way in ways)
        if given > 1 or (given == 0 and not (columns.score and self.impact_table)):
            yield "give exactly one of `columns.prediction`, `threshold` and `model`"
        if self.threshold is not None and not columns.score:
            yield "`threshold` needs `columns.score`"
        if columns.target and columns.target in (columns.prediction, columns.score):
            yield "`columns.target` is also the prediction. Leave it out if there is no true label"
        if find_label(self.positive, [*self.negative, *self.unknown]):
            yield "`positive` is also listed under `negative` or `unknown`"
        labelled = [metric for metric in self.policy.tested_metrics if metric != "pp"]
        if labelled and not columns.target:
            yield f"policy.metrics: {listing(labelled)} cannot be tested without `columns.target`"

    def _attribute_mistakes(self) -> Iterator[str]:
        for name in self.protected:
            if name.casefold() in COUNT_TABLE_COLUMNS or name.startswith("_"):
                yield (
                    f"protected: the name {name!r} is reserved. "
                    f"Choose another, and add `column: {name}` under it"
                )
        for parts in self.intersections:
            if len(set(parts)) < max(len(parts), 2):
                yield "intersections: each is a list of two or more attributes: [[race, sex]]"
        sensitive = self.mitigation.sensitive if self.mitigation else ()
        for name in dict.fromkeys([*sum(self.intersections, ()), *sensitive]):
            if name not in self.protected:
                yield f"{name!r} is not under `protected`. {suggestion(name, self.protected)}"
        names = [*self.protected, *map(INTERSECTION_JOINER.join, self.intersections)]
        if len(set(names)) < len(names):
            yield "intersections: one is listed twice, or is named like an attribute"
        for finding in self.policy.accept:
            if not find_label(finding.attribute, names):
                yield f"policy.accept: no such attribute. {suggestion(finding.attribute, names)}"

    def _study_mistakes(self) -> Iterator[str]:
        columns = self.columns
        if columns.count and (columns.id or self.model or self.mitigation or self.scales):
            yield "`columns.count` cannot go with `columns.id`, `scales`, `model` or `mitigation`"
        if (self.model or self.mitigation) and not columns.target:
            yield "`model` and `mitigation` need `columns.target`"
        if self.mitigation and not (self.model or columns.score):
            yield "`mitigation` needs scores: give `model` or `columns.score`"
        if self.mitigation and self.cuts_at_median:
            yield "`mitigation` needs a `threshold` to compare with"
        if self.model and columns.score:
            yield "`model` makes its own scores. Remove `columns.score`"
        if self.model and label_key(columns.target) in map(label_key, self.model.features):
            yield f"model.features: {columns.target!r} is the target, so it cannot be a feature"

    def _other_mistakes(self) -> Iterator[str]:
        if self.window and not (self.columns.time or self.is_dated):
            yield "`window` needs `columns.time`, or {date} in `data`"
        if self.check_on and not (self.model or self.columns.candidate):
            yield "`check_on` needs `model` or `columns.candidate`, for the check to judge"
        if self.model and self.columns.candidate:
            yield "an audit with `model` retrains its own candidate. Remove `columns.candidate`"
