"""A run as its caller gets it."""

import platform
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cache
from html import escape
from importlib.metadata import version
from itertools import chain
from typing import Any

import pandas as pd

from evenhand import __version__
from evenhand.disclosure.withholding import Disclosed
from evenhand.errors import RefusedError, suggestion
from evenhand.modeling.deployed import Classifier
from evenhand.monitoring.history_key import history_key
from evenhand.pipeline.counting import row_counts
from evenhand.pipeline.examine import Examined
from evenhand.policy.tables import Tables
from evenhand.readers.places import Places
from evenhand.report.view import View
from evenhand.rows.account import Account
from evenhand.store.manifest import JoinMatches, Manifest
from evenhand.store.run_folder import RunFolder, new_run_id

_LIBRARIES = (
    *("prefect", "great-expectations", "fairlearn", "scikit-learn"),
    *("scipy", "numpy", "pandas", "pyarrow"),
)


@dataclass(frozen=True, repr=False)
class AuditResult:
    """An audit's verdict, tables and report. A notebook shows the report."""

    view: View
    """What a reader may see of the run."""
    tables: Tables = field(compare=False)
    """Every table by name. Unlike the report, they count everyone."""
    alternative: Classifier | None = field(default=None, compare=False, kw_only=True)
    """The fitted model that `mitigation.alternatives` chose, if it chose one."""
    cause: RefusedError | None = field(default=None, compare=False, kw_only=True)
    """A refusal as it was raised, where the record withholds part of it."""

    @property
    def status(self) -> str:
        """`completed` or `refused`."""
        return self.view.manifest.status

    @property
    def verdict(self) -> str | None:
        """`pass`, `fail` or `inconclusive`; None if the data was refused."""
        return self.view.manifest.verdict

    @property
    def decision(self) -> str | None:
        """A check's `promote`, `block` or `inconclusive`; None for an audit."""
        return self.view.manifest.decision

    @property
    def manifest(self) -> dict[str, Any]:
        """The contents of manifest.json."""
        return self.view.manifest.model_dump(mode="json")

    def table(self, name: str) -> pd.DataFrame:
        """The table called `name`, such as "parity"."""
        if name not in self.tables:
            raise RefusedError(f"This run has no table {name!r}. {suggestion(name, self.tables)}")
        return self.tables[name].copy()

    def to_html(self, page: str = "report") -> str:
        """The report or the public `summary`, as one page that loads nothing else."""
        from evenhand.report.html_page import to_html
        from evenhand.report.pages import pages_of, respelled

        pages = {name.removesuffix(".html"): own for name, own in pages_of(self.view).items()}
        if page not in pages:
            raise RefusedError(f"This run has no page {page!r}. {suggestion(page, pages)}")
        return respelled(self.view, to_html(pages[page]))

    def _repr_html_(self) -> str:
        # In a frame of its own, so that the notebook's styles and the report's stay apart.
        style = "width: 100%; height: 45rem; border: 0; background: white"
        return f'<iframe sandbox style="{style}" srcdoc="{escape(self.to_html())}"></iframe>'

    def __repr__(self) -> str:
        outcome = self.decision or self.verdict or self.status
        return f"<{type(self).__name__} {self.view.manifest.name}: {outcome}>"


@dataclass(frozen=True, repr=False)
class RunResult(AuditResult):
    """A run that was kept in a folder."""

    folder: RunFolder

    @property
    def run_dir(self) -> str:
        """The folder's path or URL."""
        return self.folder.location


class RunRefusedError(RefusedError):
    """The data was refused. `result` is the run that says why."""

    result: AuditResult

    def __reduce__(self) -> tuple[Any, ...]:
        # Prefect writes a failed flow's error to disk, and a file system may hold credentials.
        return RefusedError, self.args


def require_completed(result: AuditResult) -> None:
    if refusal := result.view.manifest.refusal:
        refused = RunRefusedError(refusal)
        refused.result = result
        raise refused from result.cause


def result_of(examined: Examined) -> AuditResult:
    counted, tables = examined.counted, {"validation": examined.validation.table()}
    if not (counted and counted.disclosed):
        cause = examined.refusal if _discreet_refusal(examined) != str(examined.refusal) else None
        return AuditResult(View(_manifest(examined), Disclosed(tables)), tables, cause=cause)
    disclosed = replace(counted.disclosed, shown={**tables, **counted.disclosed.shown})
    tables |= counted.products.tables
    view = View(_manifest(examined), disclosed, counted.analyses, set(tables))
    return AuditResult(view, tables, alternative=counted.products.alternative)


def _discreet_refusal(examined: Examined) -> str:
    """Until the data has been read, any folder's value may be one person's."""
    said = str(examined.refusal)
    shown = said if examined.scan else Places(()).discreet(said)
    return said if shown == said else f"{shown} --debug shows the folders' names in full."


def _manifest(examined: Examined) -> Manifest:
    job, counted, now = examined.job, examined.counted, datetime.now(UTC)
    plan, scan = examined.plan, examined.scan
    audit, schedule = job.audit, job.audit.schedule
    account = Account(scan.received, scan.excluded, plan.remarks) if plan and scan else Account()
    account = counted.account if counted else account.excluding("refused", account.audited)
    day = counted.context.day if counted else job.day
    files, joins = chain(*scan.inputs.values()) if scan else (), plan.joins if plan else ()
    return Manifest(
        **(counted.products.entries if counted else {}),
        inputs=list({tuple(file.values()): file for file in files}.values()),
        joins=[JoinMatches.model_validate(match, from_attributes=True) for match in joins],
        input_stamp=examined.input_stamp,
        kind=job.kind,
        name=audit.name,
        run_id=new_run_id(now, job.kind, job.recorded, day),
        description=audit.description and job.conceal(audit.description),
        tags={key: job.conceal(value) for key, value in job.tags.items()},
        status="completed" if counted else "refused",
        refusal=examined.refusal and job.conceal(_discreet_refusal(examined)),
        rows=row_counts(account, counted.people if counted else 0),
        date=job.day,
        warnings=account.remarks.warnings,
        notes=account.remarks.notes,
        mask_below=audit.mask_below,
        recorded=job.recorded,
        history_key=history_key(audit),
        overdue_after=schedule and schedule.overdue_after(job.started_at),
        audit=job.settings_to_store(scan.shared_values if scan else ()),
        seed=audit.seed,
        versions=_versions(),
        started_at=job.started_at,
        finished_at=now,
    )


@cache
def _versions() -> dict[str, str]:
    own = {"evenhand": __version__, "python": platform.python_version()}
    return own | {library: version(library) for library in _LIBRARIES}
