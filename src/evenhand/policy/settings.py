"""The `policy:` block of an audit file: what is tested, and what counts as fair enough."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import AfterValidator, Field, PrivateAttr, field_validator

from evenhand.errors import suggestion
from evenhand.labels import INTERSECTION_JOINER, label_key
from evenhand.settings import Label, Settings, Several, Share
from evenhand.statistics.metrics import (
    ALL_METRICS,
    EQUALIZED_ODDS,
    SCORE_METRICS,
    Metric,
    PositiveIs,
    expand_metric,
)

if TYPE_CHECKING:
    from evenhand.policy.results import TestKey


def _testable_codes() -> list[str]:
    testable = (m for m in ALL_METRICS.values() if m.is_rate and (m.numerator or not m.view_of))
    return [*(metric.code for metric in testable), EQUALIZED_ODDS]


def _testable(given: str) -> str:
    code = given.strip().casefold()
    if code == "dp":
        raise ValueError("'dp' is a count, so it can have no verdict. Test selection with 'pp'.")
    if code not in _testable_codes():
        raise ValueError(f"unknown metric {given[:80]!r}. {suggestion(given, _testable_codes())}")
    return code


TestableMetric = Annotated[str, AfterValidator(_testable), Field(examples=_testable_codes())]


def _around_one(band: tuple[float, float]) -> tuple[float, float]:
    if not 0 < band[0] < 1 < band[1]:
        raise ValueError("give a ratio between 0 and 1, then one above 1, such as [0.8, 1.25]")
    return band


Band = Annotated[tuple[float, float], AfterValidator(_around_one)]


def _keys(name: str) -> list[str]:
    return [label_key(part) for part in name.split(INTERSECTION_JOINER.strip())]


class Acceptance(Settings):
    """A known finding that does not count against a run, for a stated reason and time."""

    attribute: Label
    group: Label
    metric: TestableMetric
    reason: Label
    until: date
    """The last day on which the finding is accepted."""
    down_to: Annotated[float, Field(gt=0)] | None = None
    """It stops holding when parity is shown to be less than this. With neither bound, 0.5."""
    up_to: Annotated[float, Field(gt=0)] | None = None
    """It stops holding when parity is shown to be more than this. With neither bound, 2."""

    @property
    def limits(self) -> tuple[float, float]:
        """One bound covers its own side of 1 alone."""
        if self.down_to is None and self.up_to is None:
            return 0.5, 2
        return self.down_to or 1, self.up_to or 1

    def names(self, attribute: str, group: str | None, metric: str) -> bool:
        return (
            not {metric, ALL_METRICS[metric].subject}.isdisjoint(expand_metric(self.metric))
            and _keys(group or "") == _keys(self.group)
            and _keys(attribute) == _keys(self.attribute)
        )

    def covers(self, test: "TestKey") -> bool:
        """Its group's tests, in any stratum and on either side; but not as the privileged group."""
        sides = [side for side in (test.group, test.against) if side != test.privileged]
        return any(self.names(test.attribute, side, test.metric) for side in sides or [test.group])


class Policy(Settings):
    """What is tested, and what counts as fair enough."""

    metrics: Several[TestableMetric] = ("pp",)
    """The metrics that get a verdict. `eo` stands for `tprp` and `fprp`."""
    band: Band = (0.8, 1.25)
    """The lowest and the highest parity that is acceptable."""
    bands: dict[Literal["mean", "bias", "mae"], Band] = {}
    """For amounts, the band of single metrics. Without `band`, that of `mean` and `bias` is 5%."""
    max_difference: Annotated[float, Field(gt=0)] | None = None
    """The largest acceptable gap in an amount's `mean`, in its own units, in place of the band."""
    compare: Literal["all", "privileged"] = "all"
    """Test every pair of large enough groups, or each group against the privileged one alone."""
    fail_when: Literal["likely", "shown"] = "likely"
    """`likely` fails a significant gap outside the band; `shown` needs its interval outside too."""
    conf_level: Annotated[float, Field(gt=0.5, le=0.999999)] = 0.95
    """The confidence level of intervals and verdicts."""
    min_group_size: Annotated[int, Field(ge=1)] = 30
    """A smaller group can fail, but does not hold up a pass."""
    max_unknown: Share = 0.2
    """No run passes with a larger share of unknown groups, or of labels that its metrics need."""
    max_flips: Annotated[float, Field(gt=0, lt=1)] = 0.01
    """The net share of matched pairs that may flip for or against a group."""
    max_accuracy_loss: Share = 0.01
    """The accuracy that a retrained model or a common threshold may give up. For amounts, the
    share by which the mean absolute error may grow."""
    max_parity_loss: Share | None = None
    """The parity that a retrained model may give up, even inside the band."""
    promote_if_fairer: bool = False
    """Promote a retrained model that still fails, if it is shown to be fairer and no worse."""
    accept: Several[Acceptance] = ()
    """Known findings, each with attribute, group, metric, reason and until."""

    _family_over_part: float = PrivateAttr(1)
    _share_of_alpha: float = PrivateAttr(1)

    @field_validator("metrics")
    @classmethod
    def _require_a_metric(cls, metrics: tuple[str, ...]) -> tuple[str, ...]:
        if not metrics:
            raise ValueError("name at least one metric, such as pp")
        return metrics

    def band_for(self, code: str) -> tuple[float, float]:
        """One that starts below 0 is of differences."""
        if self.max_difference and code == "mean":
            return -self.max_difference, self.max_difference
        return self.bands.get(code, self.band)  # type: ignore[call-overload,no-any-return]

    def metric(self, code: str) -> Metric:
        metric = ALL_METRICS[code]
        return replace(metric, by_difference=True) if self.band_for(code)[0] < 0 else metric

    @property
    def tested_metrics(self) -> tuple[str, ...]:
        """Those of the metrics that are of the decisions or amounts themselves."""
        metrics = (ALL_METRICS[code] for code in self.all_metrics)
        return tuple(each.code for each in metrics if each.is_of_decisions or each.is_of_amounts)

    @property
    def score_metrics(self) -> tuple[str, ...]:
        return tuple(code for code in self.all_metrics if code in SCORE_METRICS)

    @property
    def all_metrics(self) -> tuple[str, ...]:
        """The metrics with `eo` spelt out, each once."""
        return tuple(dict.fromkeys(code for given in self.metrics for code in expand_metric(given)))

    @property
    def distinct_metrics(self) -> tuple[str, ...]:
        """The rates of the decisions, less any that only shows another of them in a second way."""
        codes = self.tested_metrics
        return tuple(code for code in codes if ALL_METRICS[code].view_of not in codes)

    def of_good_outcome(self, positive_is: PositiveIs) -> "Policy":
        """Four-fifths is a rule about the good outcome, however that is coded."""
        if positive_is != "bad" or "pp" not in self.all_metrics or "rrp" in self.all_metrics:
            return self
        return self.model_copy(update={"metrics": (*self.metrics, "rrp")})

    def part(self, own: Sequence[str], of: Sequence[str]) -> "Policy":
        """Some metrics of a family that is judged in parts. They keep their share of it."""
        part = self.model_copy(update={"metrics": tuple(own)})
        part._family_over_part *= len(of) / len(own) if own else 1
        return part

    def shared(self, families: int) -> "Policy":
        """For one of several parts of a family, which share it equally."""
        part = self.model_copy()
        part._family_over_part *= families
        return part

    def halved(self) -> "Policy":
        """For a family that has half the policy's chance of a false failure."""
        half = self.model_copy()
        half._share_of_alpha = 0.5
        return half

    def family_size(self, tests: int) -> int:
        """Holm's K, where so many tests are of this policy's metrics."""
        return math.ceil(tests * self._family_over_part)

    @property
    def alpha(self) -> float:
        return 1 - self.conf_level

    @property
    def family_alpha(self) -> float:
        return self.alpha * self._share_of_alpha
