"""Walking the analyses: for the audit file's keys, for what is read, and for a run."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from pydantic import create_model

from evenhand.analyses import ANALYSES
from evenhand.analyses.analysis import Analysis
from evenhand.audit_file.schema import Audit
from evenhand.modeling.inputs import study_needs
from evenhand.rows.needs import Needs
from evenhand.store.manifest import Kind


class _WithAnalyses(Audit):
    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        for analysis in ANALYSES:
            yield from analysis.of(self).mistakes(self)


@cache
def audit_model() -> type[Audit]:
    """An audit file with every analysis's keys."""
    keys: dict[str, Any] = {
        key: (field.annotation, field)
        for analysis in ANALYSES
        for key, field in analysis.model_fields.items()
    }
    return create_model("Audit", __base__=_WithAnalyses, __doc__=Audit.__doc__, **keys)


def needs_of(audit: Audit, kind: Kind) -> Needs:
    always = Needs(count_by={"stratum": None}) + study_needs(audit)  # For one stored layout.
    return sum((each.needs(audit, kind) for each in analyses_for(audit, kind)), always)


def analyses_for(audit: Audit, kind: Kind) -> list[Analysis]:
    configured = (each.of(audit) for each in ANALYSES)
    return [analysis for analysis in configured if analysis.applies(audit, kind)]
