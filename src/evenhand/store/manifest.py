"""manifest.json: what a run was, what it found, and the hash of everything it read and wrote."""

import datetime as dt
import hashlib
import re
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import ConfigDict, Field

from evenhand.audit_file.schedule import AlertKind
from evenhand.audit_file.schema import ParitySpec
from evenhand.policy.attributes import Attribute
from evenhand.policy.holes import Frozen, Hole
from evenhand.policy.judgement import Judgement, Verdict
from evenhand.policy.promotion import Change, Decision, Merit, Promotion
from evenhand.policy.settings import Policy
from evenhand.rows.cutoff import Cutoff
from evenhand.statistics.metrics import ALL_METRICS

FORMAT_VERSION = 3
MANIFEST = "manifest.json"

Kind = Literal["audit", "check"]

_SEAL = re.compile(rb'(?<=\n  "sha256": ")[0-9a-f]*(?=")')


class Alert(Frozen):
    kind: AlertKind
    message: str


class RowCounts(Frozen):
    """Rows, with `count` multiplied out: received = audited + excluded."""

    received: int
    audited: int
    people: int
    """Among the audited rows. Those with one id are one person."""
    excluded: dict[str, int]


class SplitSizes(Frozen):
    """How the audited people were divided. The counts and tests are of the measured ones."""

    trained: int
    fitted: int
    measured: int


class Conclusion(Frozen):
    """Whether a mitigation method helped. It holds no figure of a single group."""

    helped: bool
    sentence: str
    set_aside: tuple[str, ...] = ()


class RunParameters(Frozen):
    """All that the tests need beside the counts, so that they can be made again."""

    attributes: list[Attribute]
    policy: Policy
    prior: float
    judged_on: dt.date
    holes: list[Hole] = []
    """Missing data that the counts cannot show."""
    mask_below: int = 0
    positive_is: Literal["good", "bad"] | None = None
    cutoff: Cutoff | None = None
    """Where given scores became decisions."""
    ranked_within: str | None = None
    """The column of a shortlist's lists. It is the first of the strata."""
    analyses: dict[str, dict[str, Any]] = {}
    """The settings of each analysis that was run."""
    one_sided: tuple[Merit, Change] | None = None
    """In a check whose outcomes are one-sided, the measure that stands in for accuracy."""
    waived: frozenset[str] = frozenset()
    """What the run's release did not ask for: a scope of tests, `moved`, or `earned` passes."""

    @property
    def earns_passes(self) -> bool:
        """Whether a pass must survive its holes and the further tests, under today's limits."""
        return "earned" not in self.waived

    @classmethod
    def of(
        cls, audit: ParitySpec, attributes: list[Attribute], now: dt.datetime, **more: Any
    ) -> Self:
        return cls(
            attributes=attributes,
            policy=audit.policy.of_good_outcome(audit.positive_is),
            prior=audit.prior,
            judged_on=now.astimezone(ZoneInfo(audit.timezone)).date(),
            mask_below=audit.mask_below,
            positive_is=audit.positive_is or audit.more_is,
            ranked_within=audit.shortlist.within if audit.shortlist else None,
            **{"cutoff": audit.cutoff} | more,
        )


class Withheld(Frozen):
    """How many cells of people have no figures on the pages."""

    small: int
    """Of under `mask_below` people."""
    thin: int
    """With too few people in a margin of their confusion matrix. Their decisions may be shown."""
    further: int
    """From which one of those could be worked out."""


class Input(Frozen):
    path: str
    bytes: int | None
    sha256: str | None
    snapshot: str | None = None
    """Of a Delta or Iceberg table."""


class JoinMatches(Frozen):
    """How many of the data's rows, of the audited days and before `where`, found a match."""

    data: str
    on: list[str]
    rows: int
    matched: int
    match_rate: float | None
    """None where there are no rows."""


class Matured(Frozen):
    """Under `label_delay`: the days whose labels have come, and their rows."""

    first_day: dt.date
    last_day: dt.date
    rows: RowCounts

    @property
    def period(self) -> str:
        return _period(self.first_day, self.last_day)


def _period(first: dt.date | None, last: dt.date | None) -> str:
    return " to ".join(map(str, dict.fromkeys([first, last])))


class Manifest(Frozen):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    format_version: int = FORMAT_VERSION
    kind: Kind
    name: str
    run_id: str
    description: str | None = None
    tags: dict[str, str] = {}
    """What whoever asked for a check noted about it."""
    status: Literal["completed", "refused"]
    verdict: Verdict | None = None
    decision: Decision | None = None
    refusal: str | None = None
    alerts: list[Alert] = []
    rows: RowCounts
    joins: list[JoinMatches] = []
    split: SplitSizes | None = None
    date: dt.date | None = None
    """The day that was asked for."""
    first_day: dt.date | None = None
    last_day: dt.date | None = None
    matured: Matured | None = None
    positive: str | None = None
    negative: list[str] = []
    taken_as_unknown: dict[str, dict[str, int]] = {}
    """By attribute, the labels that were read as no answer, and their rows."""
    median_score: float | None = None
    """Where there is no threshold, those who scored above this count as selected."""
    warnings: list[str] = []
    """What puts the verdict in another light."""
    notes: list[str] = []
    mask_below: int
    withheld: Withheld | None = None
    run_parameters: RunParameters | None = Field(None, alias="basis")
    judgements: dict[str, Judgement] = {}
    holes: list[Hole] = []
    """Each kind of missing data, for the model that the verdict is about."""
    parameters: dict[str, Any] | None = None
    """What the grid search chose."""
    protected_features: list[str] = []
    judged_by: Merit = "accuracy"
    """What a study compared its models by, beside parity."""
    conclusions: dict[str, Conclusion] = {}
    promotion: Promotion | None = None
    champion: str | None = None
    """The run whose model a retrained one was compared with."""
    recorded: bool
    """Whether the run is part of the audit's history, alerts and status."""
    history_key: str
    overdue_after: dt.datetime | None = None
    audit: dict[str, Any]
    seed: int
    versions: dict[str, str]
    started_at: dt.datetime
    finished_at: dt.datetime
    inputs: list[Input] = []
    input_stamp: str | None = None
    """It changes when the files of the day's inputs do, and is known without reading them."""
    outputs: dict[str, str] = {}
    sha256: str = ""
    """The hash of this file with this value left empty."""

    def days_of(self, metric: str) -> str | None:
        """The days of the decisions behind a metric, where `label_delay` sets some apart."""
        if self.matured is None:
            return None
        if ALL_METRICS[metric].needs_labels:
            return self.matured.period
        return _period(self.first_day, self.last_day)


def seal(manifest: Manifest) -> bytes:
    """The manifest's file, which holds its own hash."""
    unsealed = manifest.model_copy(update={"sha256": ""}).model_dump_json(indent=2).encode() + b"\n"
    return _SEAL.sub(sha256(unsealed).encode(), unsealed)


def is_sealed(content: bytes) -> bool:
    return _SEAL.findall(content) == [sha256(_SEAL.sub(b"", content)).encode()]


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
