"""An audit's scales, and the features that are not among them."""

from dataclasses import replace

from evenhand.audit_file.schema import Audit
from evenhand.rows.spec import unknown_in
from evenhand.scales.keys import Key, scoring_keys


def keys_of(audit: Audit) -> tuple[Key, ...]:
    """The scoring keys, for which the audit's `unknown` values mean no answer."""
    keys = scoring_keys(audit.scales)
    unknown = {k.name: [u for i in k.items for u in unknown_in(audit.unknown, i)] for k in keys}
    return tuple(
        replace(key, missing=(*key.missing, *dict.fromkeys(unknown[key.name]))) for key in keys
    )


def raw_features(audit: Audit) -> list[str]:
    """The model's features that are columns of the data."""
    scales = {name for key in keys_of(audit) for name in key.score_names}
    return [name for name in audit.model.features if name not in scales] if audit.model else []
