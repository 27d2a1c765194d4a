"""The analyses, in the order in which a report shows them. Each is one folder."""

from evenhand.analyses.analysis import Analysis
from evenhand.analyses.controls import Controls
from evenhand.analyses.drift import Drift
from evenhand.analyses.impact import Impact
from evenhand.analyses.parity import Parity
from evenhand.analyses.scores import Scores
from evenhand.analyses.strata import Strata
from evenhand.analyses.study import Study
from evenhand.analyses.subgroups import Subgroups
from evenhand.store.manifest import RunParameters

ANALYSES: tuple[type[Analysis], ...] = (
    Parity,
    Study,
    Impact,
    Strata,
    Subgroups,
    Controls,
    Scores,
    Drift,
)


def analyses_of(parameters: RunParameters) -> list[Analysis]:
    """The analyses that a run made, with their settings."""
    made = parameters.analyses
    return [each.model_validate(made[each.name]) for each in ANALYSES if each.name in made]
