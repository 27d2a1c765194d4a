"""The analyses. Each is one folder, whose `__init__.py` defines one `Analysis`."""

from importlib import import_module

from evenhand.analyses.analysis import Analysis
from evenhand.store.manifest import RunParameters

_FOLDERS = (  # In the order of a report.
    "flips",
    "parity",
    "probabilities",
    "amounts",
    "stages",
    "shortlists",
    "study",
    "impact",
    "strata",
    "subgroups",
    "controls",
    "scores",
    "drift",
)


def _analysis_in(folder: str) -> type[Analysis]:
    names = vars(import_module(f"{__name__}.{folder}")).values()
    classes = (each for each in names if isinstance(each, type) and issubclass(each, Analysis))
    return next(each for each in classes if getattr(each, "name", None) == folder)


ANALYSES = tuple(map(_analysis_in, _FOLDERS))


def analyses_of(parameters: RunParameters) -> list[Analysis]:
    """The analyses that a run made, with their settings."""
    made = parameters.analyses
    return [each.model_validate(made[each.name]) for each in ANALYSES if each.name in made]
