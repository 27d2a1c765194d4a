"""Which runs share a history: those whose counts mean the same."""

import json
from typing import Any

from evenhand.audit_file.schema import Audit
from evenhand.labels import label_key
from evenhand.readers.headers import name_key
from evenhand.rows.protected import Protected
from evenhand.store.manifest import Manifest, sha256

_DEFINING: dict[str, Any] = {
    "columns": {"target", "prediction", "score", "amount", "time", "count", "weight"},
    "protected": {"__all__": {*Protected.model_fields} - {"privileged"}},
    **dict.fromkeys(
        ["positive", "negative", "unknown", "where", "scales", "model", "stages"], True
    ),
    "mitigation": {"sensitive"},
    "join": {"__all__": {"on", "latest", "columns", "otherwise"}},
}


def history_key(audit: Audit) -> str:
    """The threshold's value is no part of it: an edit of that is a change for drift to find."""
    return _key(audit, audit.cutoff.side if audit.cutoff else None)


def shares_history(earlier: Manifest, audit: Audit) -> bool:
    if earlier.history_key == history_key(audit):
        return True
    # A key may hold the threshold's value in place of its side, which then was "at least".
    is_at_least = audit.cutoff and audit.cutoff.side == "at least"
    return bool(is_at_least) and earlier.history_key == _key(audit, threshold_of(earlier, audit))


def threshold_of(earlier: Manifest, audit: Audit) -> float | None:
    """That of an earlier run, if the audit has one."""
    if audit.cutoff is None:
        return None
    then = earlier.run_parameters and earlier.run_parameters.cutoff
    return (then or audit.cutoff).value


def _key(audit: Audit, threshold: float | str | None) -> str:
    defining = audit.model_dump(mode="json", exclude_defaults=True, include=_DEFINING)
    defining["positive"] = "|".join(sorted(map(label_key, audit.positive)))
    if "exact" in (audit.id_case, *(join.id_case for join in audit.join)):
        defining["id_case"] = "exact"
    features = {*map(name_key, audit.model.features if audit.model else ())}
    for key in "categorical", "numeric":  # Only through a model do they bear on the counts.
        if declared := sorted(features.intersection(map(name_key, getattr(audit, key)))):
            defining[key] = declared
    if audit.shortlist:
        defining["threshold"] = audit.shortlist.model_dump()
    if threshold is not None:
        defining["threshold"] = threshold
    return sha256(json.dumps(defining, sort_keys=True).encode())[:16]
