"""The keys that every audit file has, and the rules between them. Analyses add their own."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints, ValidationInfo, field_validator

from evenhand.audit_file.schedule import Destination, ReportUrl, Schedule
from evenhand.audit_file.study import MitigationSettings, ModelSettings, ScaleSettings
from evenhand.errors import listing, suggestion
from evenhand.labels import find_label, label_key
from evenhand.policy.attributes import UNKNOWN
from evenhand.policy.settings import Policy
from evenhand.rows.spec import Spec
from evenhand.settings import Days, Settings, Several
from evenhand.statistics.metrics import ALL_METRICS

_FIVE_PERCENT = 0.95, 1 / 0.95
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
    amount: Phrase | None = None
    """What an amount is: `hourly pay`."""
    unit: Phrase | None = None
    """Its unit: a sign such as `$` goes before the number, and a word after it."""


class ParitySpec(Spec):
    """How rows are read, and how their groups are compared."""

    prior: float = Field(1, ge=1)
    """The prior concentration of the Bayes factors."""
    policy: Policy = Field(Policy(), validate_default=True)
    mask_below: int = Field(5, ge=0)
    """The outcomes of fewer people are withheld, with any figure that would give them away."""

    @field_validator("policy")
    @classmethod
    def _defaults_for_amounts(cls, policy: Policy, info: ValidationInfo) -> Policy:
        """Pay has the 5% of Directive (EU) 2023/970. A price has no band that suits all."""
        if not getattr(info.data.get("columns"), "amount", None):
            return policy
        given = policy.model_fields_set
        codes = ["bias", "mean"] if info.data.get("more_is") == "good" else ["bias"]
        usual = {} if "band" in given else dict.fromkeys(codes, _FIVE_PERCENT)
        metrics = policy.metrics if "metrics" in given else ("mean",)
        return policy.model_copy(update={"metrics": metrics, "bands": usual | policy.bands})

    def _amount_mistakes(self) -> Iterator[str]:
        policy, is_amount = self.policy, bool(self.columns.amount)
        if wrong := [c for c in policy.tested_metrics if ALL_METRICS[c].is_of_amounts != is_amount]:
            fits = "an amount: choose from mean, bias and mae" if is_amount else "decisions"
            yield f"policy.metrics: {listing(wrong)} cannot be tested on {fits}"
        if not is_amount:
            if policy.max_difference or policy.bands:
                yield "policy: `max_difference` and `bands` need `columns.amount`"
            return
        if not self.more_is:
            yield "say with `more_is` whether a higher amount is good or bad for the person"
        elif "mean" in policy.metrics and not (
            policy.max_difference or "mean" in policy.bands or "band" in policy.model_fields_set
        ):
            yield (
                "an amount that people pay has no usual band. Set `policy.max_difference`, the "
                "largest acceptable gap in its own units, or `policy.band`"
            )
        if self.positive_is not in (None, self.more_is):
            yield "an amount takes `more_is` in place of `positive_is`"
        if any(
            entry.down_to is None and entry.up_to is None and entry.group != UNKNOWN
            for entry in policy.accept
        ):
            yield "policy.accept: for an amount, each entry needs `down_to` or `up_to`"

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        yield from self._amount_mistakes()
        columns, names = self.columns, self.attribute_names
        labelled = [
            metric for metric in self.policy.all_metrics if ALL_METRICS[metric].needs_labels
        ]
        if labelled and not columns.target:
            yield f"policy.metrics: {listing(labelled)} cannot be tested without `columns.target`"
        for finding in self.policy.accept:
            if not find_label(finding.attribute, names):
                yield f"policy.accept: no such attribute. {suggestion(finding.attribute, names)}"


class Audit(ParitySpec):
    """One fairness audit."""

    extends: str | None = None
    """A file of shared settings. Mappings merge, and this file wins."""
    name: str = Field(pattern=r"^\w[\w .-]{0,99}$")
    """The name of the audit, and of the folder that holds its runs."""
    description: str | None = None
    """A line shown at the top of every report."""
    data: str = Field(min_length=1)
    """A file, folder, glob, fsspec URL or, with `query`, a database. It may hold {date}."""
    contract: Several[str | dict[str, Any]] = ()
    """Contract files, saved Great Expectations suites, or a contract's keys in place."""
    wording: Wording = Wording()
    scales: dict[str, ScaleSettings] = {}
    model: ModelSettings | None = None
    mitigation: MitigationSettings | None = None
    seed: int = Field(0, ge=0, lt=2**32)
    window: Days | None = None
    """Audit the rows of this many days, ending on the audited day."""
    label_delay: Days | None = None
    """How long labels take to come. Metrics that need them are judged on days that much older."""
    schedule: Schedule | None = None
    notify: Several[Destination] = ()
    """Apprise URLs that get the alerts, each alone or with `on` and `remind`."""
    report_url: ReportUrl | None = None
    """Where a run's report can be read, for alerts to link to. It may hold {name} and {run}."""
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
    def has_dated_source(self) -> bool:
        """Whether the location of the data, or of a joined table, depends on the day."""
        return self.is_dated or any(join.is_dated for join in self.join)

    @property
    def trains_baseline(self) -> bool:
        """Whether the audited model is trained in the run, for lack of deployed decisions."""
        return not (self.columns.prediction or self.columns.score or self.columns.amount)

    @property
    def picks_days(self) -> bool:
        """Whether the day decides which rows are read."""
        return bool(self.columns.time) or self.has_dated_source

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        columns = self.columns
        if columns.amount and (
            columns.prediction or columns.score or self.model or self.mitigation
        ):
            yield (
                "`columns.amount` cannot go with a prediction, a score, `model` or `mitigation`: "
                "those are about yes-or-no decisions, and no threshold mends a gap in amounts"
            )
            return
        if not (self.model or columns.prediction or columns.score or columns.amount):
            yield "give `columns.prediction`, `columns.score`, `columns.amount` or `model`"
        if self.window and not (columns.time or self.is_dated):
            yield "`window` needs `columns.time`, or {date} in `data`"
        if self.label_delay and not (columns.target and (columns.time or self.is_dated)):
            yield "`label_delay` needs `columns.target`, and `columns.time` or {date} in `data`"
        if self.check_on and not (self.model or columns.candidate):
            yield "`check_on` needs `model` or `columns.candidate`, for the check to judge"
        yield from self._study_mistakes()
        if self.mitigation:
            yield from self._mitigation_mistakes(self.mitigation)

    def _study_mistakes(self) -> Iterator[str]:
        columns = self.columns
        for name in self.mitigation.sensitive if self.mitigation else ():
            if name not in self.protected:
                yield f"{name!r} is not under `protected`. {suggestion(name, self.protected)}"
        if (self.stages or columns.pair or self.shortlist) and (self.model or self.mitigation):
            yield "`model` and `mitigation` cannot go with `stages`, `columns.pair` or `top`"
        if columns.count and (self.model or self.mitigation or self.scales):
            yield "`columns.count` cannot go with `scales`, `model` or `mitigation`"
        if (self.model or self.mitigation) and not columns.target:
            yield "`model` and `mitigation` need `columns.target`"
        if self.model and label_key(columns.target) in map(label_key, self.model.features):
            yield f"model.features: {columns.target!r} is the target, so it cannot be a feature"
        if self.trains_baseline and columns.candidate:
            yield "an audit with `model` retrains its own candidate. Remove `columns.candidate`"
        if self.trains_baseline and self.candidate_threshold is not None:
            yield "an audit with `model` has its own cut-off. Remove `candidate_threshold`"

    def _mitigation_mistakes(self, mitigation: MitigationSettings) -> Iterator[str]:
        if not (self.model or self.columns.score):
            yield "`mitigation` needs scores: give `model` or `columns.score`"
        if self.cuts_at_median:
            yield "`mitigation` needs a `threshold` to compare with"
        if mitigation.alternatives and not self.model:
            yield "`mitigation.alternatives` trains models. Say how under `model`"
        if mitigation.alternatives and (untested := self.policy.score_metrics):
            yield f"`mitigation.alternatives` cannot test {listing(untested)}. Audit that apart"
        if not self.policy.tested_metrics:
            yield (
                "`mitigation` changes decisions, but `policy.metrics` tests only the scores. "
                "Add a rate to it, such as pp"
            )
