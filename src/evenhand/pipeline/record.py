"""What a run has found so far. Stages add to it, and all of it is published."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import pandas as pd

from evenhand.mitigation.conclusion import Conclusion
from evenhand.pipeline.job import Job
from evenhand.policy.judgement import Judgement, Verdict
from evenhand.policy.promotion import Decision, Promotion
from evenhand.store.manifest import Basis, Split


@dataclass
class Results:
    """The entries that only a completed run's manifest has. `Manifest` says what they mean."""

    positive: str | None = None
    negative: list[str] = field(default_factory=list)
    median_score: float | None = None
    parameters: dict[str, Any] | None = None
    protected_features: list[str] = field(default_factory=list)
    split: Split | None = None
    conclusions: dict[str, Conclusion] = field(default_factory=dict)
    champion: str | None = None
    first_day: date | None = None
    last_day: date | None = None
    basis: Basis | None = None
    judgements: dict[str, Judgement] = field(default_factory=dict)
    verdict: Verdict | None = None
    promotion: Promotion | None = None
    decision: Decision | None = None


@dataclass
class Record:
    job: Job
    inputs: list[dict[str, Any]] = field(default_factory=list)
    received: int = 0
    excluded: Counter[str] = field(default_factory=Counter)
    blind_spots: list[str] = field(default_factory=list)
    silence: str | None = None
    """Set when the window's last days have no rows, for longer than is usual in it."""
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    results: Results = field(default_factory=Results)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict, repr=False)
    files: dict[str, bytes] = field(default_factory=dict, repr=False)

    @property
    def basis(self) -> Basis:
        assert self.results.basis, "the people are counted first"
        return self.results.basis

    @property
    def day(self) -> date | None:
        """The day that the run is about. Today's rows, or a mistyped year, do not set it."""
        newest = self.results.last_day
        return self.job.day or (newest and min(newest, self.job.last_complete_day))
