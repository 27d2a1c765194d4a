"""evenhand: fairness audits of models and decisions.

Each public name loads on first use, so a parity test never pays for Prefect or scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from evenhand.errors import EvenhandError, RefusedError

if TYPE_CHECKING:
    from evenhand.fairness_test.model_fairness import model_fairness
    from evenhand.flows.launch import run
    from evenhand.pipeline.parity_table import parity_table
    from evenhand.rules.fitting import fit_rule
    from evenhand.scales.scoring import score_scales
    from evenhand.statistics.improvement import improvement

__all__ = [
    "EvenhandError",
    "RefusedError",
    "fit_rule",
    "improvement",
    "model_fairness",
    "parity_table",
    "run",
    "score_scales",
]
__version__ = "0.1.0"

_HOMES = {
    "fit_rule": "evenhand.rules.fitting",
    "improvement": "evenhand.statistics.improvement",
    "model_fairness": "evenhand.fairness_test.model_fairness",
    "parity_table": "evenhand.pipeline.parity_table",
    "run": "evenhand.flows.launch",
    "score_scales": "evenhand.scales.scoring",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'evenhand' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
